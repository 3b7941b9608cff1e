"""Exact conversion of JSON numbers to integer columns."""

import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from decimal import ROUND_HALF_EVEN, Decimal

import msgspec
import numpy as np

from tb_kernel_plugin.columnar.arrays import MISSING, Ints
from tb_kernel_plugin.readers.kineto.events import Scalar

SEPARATOR = b"\0"
"""Ends each number in the text that ``nanoseconds`` takes. No JSON value holds it."""

LATEST = 1 << 62
"""A start plus a duration still fits 64 bits."""
_MOST_DIGITS = 19
_SCALES = np.array([1000, 100, 10, 1])
_TO_SPACES = bytes.maketrans(SEPARATOR, b" ")
_TRACK_NUMBER = re.compile(r"(?:[A-Za-z]+ )?(\d{1,18})")


def nanoseconds(text: bytes) -> Ints:
    """Convert microseconds. What is negative, too large or not a number becomes MISSING."""
    if not text or text.translate(None, b"0123456789.-" + SEPARATOR):
        return np.array([_exact(number) for number in text.split(SEPARATOR)[:-1]], np.int64)
    characters = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(characters == SEPARATOR[0])
    points = np.flatnonzero(characters == ord("."))
    rows = slice(None) if len(points) == len(ends) else np.searchsorted(ends, points)
    decimals = np.zeros(len(ends), np.int64)
    decimals[rows] = ends[rows] - points - 1
    digits = np.fromstring(text.translate(_TO_SPACES, b"."), np.int64, sep=" ")
    scales = _SCALES[decimals.clip(max=3)]
    values = np.where((digits < 0) | (digits >= LATEST // scales), MISSING, digits * scales)
    lengths = np.diff(ends, prepend=-1) - 1
    for row in np.flatnonzero((decimals > 3) | (lengths - (decimals > 0) > _MOST_DIGITS)):
        values[row] = _exact(text[ends[row] - lengths[row] : ends[row]])
    return values


def _exact(number: bytes) -> int:
    with suppress(ArithmeticError, ValueError):
        value = Decimal(number.strip(b'"').decode()).scaleb(3)
        if 0 <= value < LATEST:
            return int(value.to_integral_value(ROUND_HALF_EVEN))
    return MISSING


def integers(values: Sequence[Scalar]) -> Ints:
    """Convert ids, which some writers quote. What is negative or no integer becomes MISSING."""
    try:
        column = np.frombuffer(struct.pack(f"{len(values)}q", *values), np.int64)  # Beats np.array.
    except struct.error:
        column = np.array([integer(value) for value in values], np.int64)
    return column.clip(MISSING)


def signed_integers(values: list[Scalar]) -> Ints:
    """What needs all 64 bits wraps round, as a pointer does. What is no integer becomes 0."""
    try:
        return np.frombuffer(struct.pack(f"{len(values)}q", *values), np.int64)
    except struct.error:
        return np.array([_wrapped(value) for value in values], np.int64)


def _wrapped(value: object) -> int:
    with suppress(ValueError):
        number = int(value, 16) if isinstance(value, str) and "x" in value else as_number(value)
        if isinstance(number, int) and -(1 << 63) <= number < 1 << 64:
            return number - (1 << 64) if number >= 1 << 63 else number
    return 0


def integer(value: object) -> int:
    """Also reads ``"0x1f"``, and the 7 of a track named ``"stream 7"``."""
    with suppress(OverflowError, TypeError, ValueError):
        if isinstance(value, str):
            track = _TRACK_NUMBER.fullmatch(value)
            value = int(track[1]) if track else int(value, 0)
        if isinstance(value, int | float) and 0 <= value < 1 << 63:
            return int(value)
    return MISSING


def as_number(value: object) -> object:
    """Undo what a tool that rewrote the file did to numbers: ``"8"`` and ``8.0`` are 8."""
    if isinstance(value, list):
        return [item if type(item) is int else as_number(item) for item in value]
    if isinstance(value, str):
        with suppress(msgspec.DecodeError):
            value = msgspec.json.decode(value, type=int | float)
    return int(value) if isinstance(value, float) and value.is_integer() else value
