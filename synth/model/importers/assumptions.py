"""The figures that a source does not state. Each has a name, by which the user can set it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from synth.errors import InputError
from synth.io.documents import brief, suggestion
from synth.io.units import parse_bandwidth, parse_time
from synth.model.hardware.flat import LEAST_BANDWIDTH, MOST_SECONDS

T = TypeVar("T")


class Figure(NamedTuple):
    value: float
    assumed: frozenset[str] = frozenset()  # the names of the assumptions in it

    def times(self, factor: float) -> Figure:
        return Figure(self.value * factor, self.assumed)


class Assumptions:
    def __init__(self, settings: Mapping[str, str]) -> None:
        self._settings = {name.lower().replace("_", "-"): str(value) for name, value in settings.items()}
        self._asked: dict[str, None] = {}
        self.made: dict[str, None] = {}  # a sentence each, in order

    def rate(self, name: str, default: str, why: str) -> Figure:
        return self._figure(name, default, why, _rate)

    def time(self, name: str, default: str, why: str) -> Figure:
        return self._figure(name, default, why, _time)

    def number(self, name: str, default: float, why: str, least: float = 0) -> Figure:
        return self._figure(name, f"{default:g}", why, lambda text: _number(text, least))

    def count(self, name: str, default: int, why: str, least: int = 0) -> int:
        return self.word(name, str(default), why, lambda text: whole(text, least))

    def flag(self, name: str, default: bool, why: str) -> bool:
        return self.word(name, "yes" if default else "no", why, _flag)

    def stated(self, name: str, rate: float) -> Figure:
        """A rate that the source gives, unless the user sets another."""
        return self.rate(name, "", "") if self.is_set(name) else Figure(rate)

    def is_set(self, name: str) -> bool:
        self._asked[name] = None
        return name in self._settings

    def word(self, name: str, default: str, why: str, parse: Callable[[str], T]) -> T:
        if not self.is_set(name):
            self.made[f"{name}={default}: {why}"] = None
            return parse(default)
        try:
            return parse(self._settings[name])
        except InputError as error:
            raise InputError(f"--set {name}: {error}") from None

    def note(self, sentence: str) -> None:
        self.made[sentence] = None

    def check_all_used(self) -> None:
        for name in self._settings.keys() - self._asked.keys():
            raise InputError(f"--set {name}: this import has no such figure: {suggestion(name, self._asked)}")

    def _figure(self, name: str, default: str, why: str, parse: Callable[[str], float]) -> Figure:
        return Figure(self.word(name, default, why, parse), frozenset(() if self.is_set(name) else (name,)))


def _rate(text: str) -> float:
    if (rate := parse_bandwidth(text)) < LEAST_BANDWIDTH:
        raise InputError(f"{brief(text)} has no unit: add GB/s or Gb/s")
    return rate


def _time(text: str) -> float:
    if (seconds := parse_time(text)) >= MOST_SECONDS:
        raise InputError(f"{brief(text)} has no unit: add one, such as us")
    return seconds


def _number(text: str, least: float) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not least <= value <= 10_000:
        raise InputError(f"expected a number from {least:g} to 10,000, not {brief(text)}")
    return value


def whole(text: str, least: int) -> int:
    if not (value := _number(text, least)).is_integer():
        raise InputError(f"expected a whole number, not {brief(text)}")
    return int(value)


def _flag(text: str) -> bool:
    if text.lower() not in ("yes", "no", "true", "false"):
        raise InputError(f"expected yes or no, not {brief(text)}")
    return text.lower() in ("yes", "true")
