"""A kernel that parses lines of plain decimal numbers, to the same bits as Python's `float`.

Up to 2^53 and 10^22, the digits and the power of ten are exact, so one division rounds correctly
(Clinger, "How to Read Floating Point Numbers Accurately", 1990). Up to 19 digits, an exact
remainder corrects the quotient. Any other cell is left to the caller.
"""

import math
from typing import NamedTuple

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import exact_kernel, inline

_NEWLINE, _SPACE, _TAB, _PLUS, _MINUS, _ZERO, _NINE, _LOWER_E, _UPPER_E = b"\n \t+-09eE"
_BLANKS = -1  # as a delimiter
_MOST_DIGITS, _EXACT_POWERS = 19, 22
_TENS = np.array([float(10**power) for power in range(27)])
_FIVES = 5 ** np.arange(27, dtype=np.int64)  # a few times the last still fit
_BITS = 53  # of a float64's significand
_LONGEST_EXPONENT = 4  # digits


class Parsed(NamedTuple):
    columns: Array  # [width, lines]
    ends: Array  # [lines]: where each line's ending is in the text
    others: Array  # [m, 4]: the column, line, start and stop of each cell that is not parsed


def parsed(text: bytes, width: int, delimiter: str | None, decimal: str) -> Parsed | None:
    """`text` ends in a newline. None if a line has another width, or many cells are not plain."""
    data = np.frombuffer(text, np.uint8)
    count = np.count_nonzero(data == _NEWLINE)
    if count * width > len(text):
        return None
    arrays = Parsed(np.empty((width, count)), np.empty(count, int), np.empty((count // 2, 4), int))
    others = _parse(data, ord(delimiter) if delimiter else _BLANKS, ord(decimal), *arrays)
    return None if others < 0 else arrays._replace(others=arrays.others[:others])


@exact_kernel
def _parse(
    data: Array, delimiter: int, point: int, columns: Array, ends: Array, others: Array
) -> int:
    """Fill the arrays of `Parsed`. Returns the number of `others`, or -1 if it gives up."""
    at, other, width = 0, 0, len(columns)
    for line in range(len(ends)):
        for column in range(width):
            start = _after_blanks(data, at, delimiter)
            value, stop = _number(data, start, point)
            at = _after_blanks(data, stop, delimiter)
            ended = data[at] == delimiter or data[at] == _NEWLINE
            if value != value or not (ended or (delimiter == _BLANKS and at > stop)):  # noqa: PLR0124
                stop = _end_of_cell(data, start, delimiter)
                if other == len(others) or stop == start:
                    return -1
                others[other, 0], others[other, 1] = column, line
                others[other, 2], others[other, 3] = start, stop
                at, other = _after_blanks(data, stop, delimiter), other + 1
            columns[column, line] = value
            if (data[at] == _NEWLINE) != (column == width - 1):
                return -1
            at += data[at] == delimiter
        ends[line] = at
        at += 1
    return other


@inline
def _after_blanks(data: Array, at: int, delimiter: int) -> int:
    while data[at] == _SPACE or (data[at] == _TAB and delimiter == _BLANKS):
        at += 1
    return at


@inline
def _end_of_cell(data: Array, at: int, delimiter: int) -> int:
    while data[at] != _NEWLINE and data[at] != delimiter:
        if delimiter == _BLANKS and (data[at] == _SPACE or data[at] == _TAB):
            break
        at += 1
    return at


@inline
def _digits(data: Array, at: int, number: np.uint64) -> tuple[np.uint64, int]:
    """`number` with the digits from `at` on appended, modulo 2^64, and their end."""
    while _ZERO <= data[at] <= _NINE:
        number, at = number * np.uint64(10) + np.uint64(data[at] - _ZERO), at + 1
    return number, at


@inline
def _number(data: Array, at: int, point: int) -> tuple[float, int]:
    """The number that starts at `at`, or else NaN, and its end."""
    sign = -1.0 if data[at] == _MINUS else 1.0
    start = at + (data[at] == _MINUS or data[at] == _PLUS)
    digits, at = _digits(data, start, np.uint64(0))
    count, places, zeros = at - start, 0, 0
    if data[at] == point:
        start = at = at + 1
        if digits == 0 and count <= _MOST_DIGITS:  # leading zeros take no room
            while data[at] == _ZERO:
                at += 1
            zeros = count + at - start
        digits, at = _digits(data, at, digits)
        count, places = count + at - start, at - start
    if data[at] == _LOWER_E or data[at] == _UPPER_E:
        start = at + 1 + (data[at + 1] == _MINUS or data[at + 1] == _PLUS)
        exponent, stop = _digits(data, start, np.uint64(0))
        if not 0 < stop - start <= _LONGEST_EXPONENT:
            return np.nan, at
        places += int(exponent) if data[at + 1] == _MINUS else -int(exponent)
        at = stop
    if not 0 < count <= _MOST_DIGITS + zeros:
        return np.nan, at
    if digits <= np.uint64(1 << _BITS) and abs(places) <= _EXACT_POWERS:
        return sign * (digits / _TENS[places] if places >= 0 else digits * _TENS[-places]), at
    return sign * _quotient(digits, places) if 0 <= places < len(_TENS) else np.nan, at


@inline
def _quotient(digits: np.uint64, places: int) -> float:
    """`digits` / 10^`places`, rounded to the nearest float64. NaN where that is hard to tell.

    The estimate is m 2^e, and errs by r / 5^places in m, with r = digits 2^(-e - places) -
    m 5^places. Since r is small, it can be worked out modulo 2^64.
    """
    fraction, exponent = math.frexp(digits / _TENS[places])
    significand, shift = int(fraction * 2.0**_BITS), _BITS - exponent - places
    if not 0 <= shift < 64 or digits == 0:
        return np.nan
    fives = _FIVES[places]
    product = np.uint64(significand) * np.uint64(fives)
    remainder = np.int64((digits << np.uint64(shift)) - product)
    steps = (remainder + fives // 2) // fives  # 5^places is odd, so there is no tie
    significand, remainder = significand + steps, remainder - steps * fives
    # Beyond these, floats lie closer together or farther apart.
    if not 1 << (_BITS - 1) <= significand - (remainder < 0) < 1 << _BITS:
        return np.nan
    return math.ldexp(float(significand), exponent - _BITS)
