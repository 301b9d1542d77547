"""Sizes, bandwidths and times: from text with a unit to bytes and seconds, and back."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from numbers import Real

from synth.errors import InputError
from synth.io.documents import brief

MAX_SIZE = 1 << 50
BANDWIDTH_RANGE = (1e-3, 1e21)
MAX_SECONDS = 1e6

_QUANTITY = re.compile(r"\s*([-+]?(?:\d{1,40}(?:\.\d{0,40})?|\.\d{1,40})(?:[eE][-+]?\d{1,3})?)\s*([^\W\d]\S*)?\s*")
_SIZE_UNIT = re.compile(r"(?:([kmgtp])(i?))?(b|bytes?)?", re.IGNORECASE)
_RATE_UNIT = re.compile(r"(?:([kKmMgGtT])(i?))?(B|b|[bB]its?|[bB]ytes?)(?:/s|/sec|ps)")
_POWERS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4, "p": 5}
_TIME_EXPONENTS = {"": 0, "s": 0, "ms": -3, "us": -6, "\u03bcs": -6, "ns": -9}


class QuantityError(InputError, ValueError):
    """Also a ValueError, so that pydantic reports it with its place in the file."""


def _split(value: object, what: str, example: str) -> tuple[Decimal, str]:
    match = _QUANTITY.fullmatch(str(value)) if isinstance(value, str | Real) else None
    if not match:
        raise QuantityError(f"{brief(value)} is not a {what}: write a number and a unit, such as {example}")
    return Decimal(match[1]), match[2] or ""


def parse_size(value: object) -> int:
    """Bytes. `1G` and `1GiB` are 2^30, as in nccl-tests; `1GB` is 10^9."""
    number, unit = _split(value, "size", "64KiB, 1G (2^30) or 1GB (10^9)")
    match = _SIZE_UNIT.fullmatch(unit)
    if not match:
        raise QuantityError(f"the size {brief(value)} has an unknown unit: use B, KiB, MiB, GiB, K, M, G, kB, MB or GB")
    if re.fullmatch("[KMGTP]i?b", unit):
        raise QuantityError(f"the size {brief(value)} reads as bits: for bytes write {unit[:-1]}B")
    prefix, binary, byte = match.groups("")
    size: Decimal = number * (1000 if byte and not binary else 1024) ** _POWERS[prefix.lower()]
    if not 1 <= size <= MAX_SIZE:
        raise QuantityError(f"the size {brief(value)} is out of range: use 1 byte to {format_size(MAX_SIZE)}")
    if not prefix and size != int(size):
        raise QuantityError(f"the size {brief(value)} is not a whole number of bytes: add a unit, such as MiB")
    return round(size)


def parse_bandwidth(value: object) -> float:
    """Bytes per second. `B` is bytes and `b` is bits."""
    rate = _rate_of(value) if isinstance(value, str) else float(_split(value, "bandwidth", "25 GB/s")[0])
    if not BANDWIDTH_RANGE[0] <= rate <= BANDWIDTH_RANGE[1]:
        raise QuantityError(f"the bandwidth {brief(value)} is out of range: use 0.001 to 1e21 bytes per second")
    return rate


@lru_cache(maxsize=1024)
def _rate_of(text: str) -> float:
    number, unit = _split(text, "bandwidth", "25 GB/s or 200 Gb/s")
    if not unit:
        return float(number)
    match = _RATE_UNIT.fullmatch(unit)
    if not match:
        raise QuantityError(f"the bandwidth {brief(text)} has an unknown unit: use GB/s or GiB/s, or Gb/s for bits")
    prefix, binary, base = match.groups("")
    if base == "b" and prefix in ("m", "g", "t"):  # typed all in lower case, so the b says nothing
        upper = prefix.upper() + binary
        raise QuantityError(f"the bandwidth {brief(text)} is ambiguous: write {upper}B/s (bytes) or {upper}b/s (bits)")
    bits = base == "b" or base.lower().startswith("bit")
    return float(number * (1024 if binary else 1000) ** _POWERS[prefix.lower()] / (8 if bits else 1))


def parse_time(value: object) -> float:
    """Seconds."""
    seconds = _seconds_of(value) if isinstance(value, str) else float(_split(value, "time", "0.7 us")[0])
    if not 0 <= seconds <= MAX_SECONDS:
        raise QuantityError(f"the time {brief(value)} is out of range: use 0 to {MAX_SECONDS:,.0f} seconds")
    return seconds


@lru_cache(maxsize=1024)
def _seconds_of(text: str) -> float:
    number, unit = _split(text, "time", "0.7 us")
    exponent = _TIME_EXPONENTS.get(unit.casefold().removesuffix("ec"))
    if exponent is None:
        raise QuantityError(f"the time {brief(text)} has an unknown unit: use s, ms, us or ns")
    return float(number.scaleb(exponent))


def _scaled(value: float, step: int, units: Sequence[str]) -> str:
    """Four significant digits, in the largest of `units` that leaves at least 1."""
    for unit in units:
        if abs(float(f"{value:.4g}")) < step or unit == units[-1]:
            break
        value /= step
    return f"{float(f'{value:.4g}'):g} {unit}"


def format_size(size: float) -> str:
    if size >= 1000 and size % 1000 == 0 and size % (1 << 20) != 0:
        return _scaled(size, 1000, ("B", "kB", "MB", "GB", "TB", "PB"))
    return _scaled(size, 1024, ("B", "KiB", "MiB", "GiB", "TiB", "PiB"))


def format_time(seconds: float) -> str:
    return _scaled(seconds * 1e9, 1000, ("ns", "us", "ms", "s")) if seconds else "0 s"


def format_rate(rate: float) -> str:
    if math.isinf(rate):
        return "unlimited"
    return _scaled(rate, 1000, ("B/s", "kB/s", "MB/s", "GB/s"))


def size_ladder(smallest: int, largest: int, step: int) -> list[int]:
    """Each size is `step` times the last, except the largest."""
    if smallest > largest:
        raise InputError(
            f"--min-size ({format_size(smallest)}) is above --max-size ({format_size(largest)}): give the smaller first"
        )
    return [*(size for power in range(64) if (size := smallest * step**power) < largest), largest]
