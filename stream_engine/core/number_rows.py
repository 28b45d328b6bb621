"""Rows of rounded numbers as JSON, several times as fast as a library that writes any float."""

import math

import numpy as np

from stream_engine.core.arrays import Bytes, Floats, Ints, Keys
from stream_engine.core.kernel import kernel, signed

_MAX_DIGITS = 15
"""A float keeps so many. A number that needs more is `null`, as are NaN and infinity."""
_MAX_NUMBER_BYTES = _MAX_DIGITS + len("-.")
_POWERS = 10.0 ** np.arange(_MAX_DIGITS + 1)
_MINUS, _POINT, _ZERO = b"-.0"


def json_rows(form: bytes, numbers: Floats, decimals: list[int]) -> list[bytes]:
    """For each row, the one-line form with a number in place of each `%`.

    A column has 1 to 6 decimals. The text is what orjson gives for `np.round` of the number.
    """
    numbers = np.ascontiguousarray(numbers, np.float64)
    pieces = (form + b"\n").split(b"%", len(decimals))
    text = np.empty(len(numbers) * (len(form) + 1 + _MAX_NUMBER_BYTES * len(decimals)), np.uint8)
    glue = np.frombuffer(bytearray().join(pieces), np.uint8)
    glue_ends = np.cumsum(list(map(len, pieces)), dtype=np.uint64)
    size = _write_rows(text, numbers, np.array(decimals), glue, glue_ends)
    return text[:size].tobytes().split(b"\n")[:-1]


@kernel
def _write_rows(text: Bytes, numbers: Floats, decimals: Ints, glue: Bytes, glue_ends: Keys) -> int:
    """Gives the size of the text. Its places are unsigned, which numba indexes faster."""
    end, one, ten = np.uint64(0), np.uint64(1), np.uint64(10)
    for row in range(len(numbers)):
        start = np.uint64(0)
        for column in range(len(glue_ends)):
            while start < glue_ends[column]:
                text[end], end, start = glue[start], end + one, start + one
            if column == len(decimals):
                break
            places = decimals[column]
            scaled = np.rint(numbers[row, column] * _POWERS[places])
            if not abs(scaled) < _POWERS[_MAX_DIGITS]:
                for letter in b"null":
                    text[end], end = letter, end + one
                continue
            if math.copysign(1.0, scaled) < 0:
                text[end], end = _MINUS, end + one
            rest = np.uint64(abs(scaled))
            if places == 6 and 0 < rest < 10:
                text[end], end = _ZERO + signed(rest), end + one
                for letter in b"e-6":
                    text[end], end = letter, end + one
                continue
            digits = places + 1
            while abs(scaled) >= _POWERS[digits]:
                digits += 1
            end = place = end + np.uint64(digits + 1)
            for digit in range(digits):
                if digit == places:
                    place -= one
                    text[place] = _POINT
                place -= one
                text[place], rest = _ZERO + signed(rest % ten), rest // ten
            while text[end - one] == _ZERO and text[end - one - one] != _POINT:
                end -= one
    return signed(end)
