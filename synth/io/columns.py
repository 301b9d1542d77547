"""Checked access to parsed JSON whose lists are too long for a pydantic model."""

from __future__ import annotations

import sys
from itertools import chain
from typing import Any

import numpy as np

from synth.arrays import Floats, Ints, Ragged, offsets_of
from synth.errors import InputError

_LARGEST = sys.float_info.max


class Record:
    """A JSON object at `place` in the file `origin`. Each reader returns a field or says what is wrong with it."""

    def __init__(self, data: object, origin: str, place: str = "") -> None:
        if not isinstance(data, dict):
            raise InputError(f"{origin}: {place or 'the top level'} must be a JSON object")
        self.data: dict[str, Any] = data
        self.origin = origin
        self._prefix = f"{place}." if place else ""

    def error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.origin}: {self._prefix}{key} {problem}")

    def has(self, key: str) -> bool:
        return self.data.get(key) is not None

    def field(self, key: str) -> Any:
        if not self.has(key):
            raise self.error(key, "is missing")
        return self.data[key]

    def record(self, key: str) -> Record:
        return Record(self.field(key), self.origin, self._prefix + key)

    def records(self, key: str) -> list[Record]:
        return [
            Record(item, self.origin, f"{self._prefix}{key}[{place}]") for place, item in enumerate(self.items(key))
        ]

    def text(self, key: str) -> str:
        value = self.field(key)
        if not isinstance(value, str):
            raise self.error(key, "must be a string")
        return value

    def integer(self, key: str, least: int, most: int) -> int:
        value = self.field(key)
        if type(value) is not int or not least <= value <= most:
            raise self.error(key, f"must be a whole number from {least} to {most}, not {value!r:.40}")
        return value

    def flag(self, key: str) -> bool:
        """False if it is left out."""
        if self.has(key) and not isinstance(self.data[key], bool):
            raise self.error(key, "must be true or false")
        return bool(self.data.get(key))

    def seconds(self, key: str) -> float:
        return float(self.as_seconds(key, [self.field(key)])[0])

    def items(self, key: str, length: int | None = None) -> list[Any]:
        value = self.field(key)
        if not isinstance(value, list):
            raise self.error(key, "must be a list")
        if length is not None and len(value) != length:
            raise self.error(key, f"must have {length} entries, not {len(value)}")
        return value

    def integers(self, key: str, least: int, most: int, length: int | None = None) -> Ints:
        return self.as_integers(key, self.items(key, length), least, most)

    def rows(self, key: str, least: int, most: int) -> Ragged:
        """A list of lists of whole numbers."""
        rows = self.items(key)
        if not set(map(type, rows)) <= {list}:
            raise self.error(key, "must be a list of lists")
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        return Ragged(offsets_of(lengths), self.as_integers(key, list(chain.from_iterable(rows)), least, most))

    def as_integers(self, key: str, values: list[Any], least: int, most: int) -> Ints:
        if values and not (set(map(type, values)) == {int} and least <= min(values) and max(values) <= most):
            wrong = next(value for value in values if type(value) is not int or not least <= value <= most)
            raise self.error(key, f"must hold whole numbers from {least} to {most}, not {wrong!r:.40}")
        return np.array(values, np.int64)

    def as_seconds(self, key: str, values: list[Any]) -> Floats:
        for value in values:
            if not is_seconds(value):
                raise self.error(key, f"must be in seconds, finite and not negative, not {value!r:.40}")
        return np.array(values, np.float64)


def is_seconds(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= _LARGEST
