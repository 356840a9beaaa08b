"""Finds what a cast has lost, by comparing what was given with what it became.

Rounding a floating-point number to a shorter one is no loss, unless it becomes infinite or zero.
"""

import cmath
from numbers import Integral, Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

MISSING = "a missing value became an ordinary one"
_RANGE = "a number was outside the type's range"
_FRACTION = "a number lost its fraction"
_DIGITS = "an integer was rounded"
_IMAGINARY = "a number lost its imaginary part"
_CUT = "a string was cut short"
_TIME = "a time was rounded, or was outside the type's range"
_KIND = "a value was converted from another kind of type"


def is_number(dtype: np.dtype[Any]) -> bool:
    """Whether `dtype` is a type of numbers or booleans."""
    return dtype.kind in "biufc" or _is_extension(dtype)


def _is_extension(dtype: np.dtype[Any]) -> bool:
    """Whether `dtype` is one of the short types of ml_dtypes, all of which float32 holds."""
    return dtype.isbuiltin == 2


def loss(given: NDArray[Any], cast: NDArray[Any]) -> str | None:
    """What was lost when `given` became `cast`, in words."""
    if given.size == 0 or given.dtype == cast.dtype or cast.dtype.kind == "O":
        return None
    given, cast = (a.astype("f4") if _is_extension(a.dtype) else a for a in (given, cast))
    if given.dtype.kind == "O" or hasattr(given.dtype, "na_object"):
        given = given.astype(object, copy=False)
        if any(item is None for item in given.flat):
            return MISSING
    if cast.dtype.kind in "SUT":
        return _of_strings(given, cast)
    if cast.dtype.kind == "V":
        return _of_records(given, cast.itemsize)
    if cast.dtype.kind in "mM":
        return _of_times(given, cast)
    return _of_numbers(given, cast)


def _of_strings(given: NDArray[Any], cast: NDArray[Any]) -> str | None:
    if given.dtype.kind in "SU":
        if cast.dtype.kind == "T":
            return None
        width = cast.itemsize // (4 if cast.dtype.kind == "U" else 1)
        return _CUT if np.strings.str_len(given).max() > width else None
    if given.dtype.kind not in "OT":
        return _KIND
    for old, new in zip(given.flat, cast.flat, strict=True):
        if not isinstance(old, str | bytes):
            return _KIND
        # NumPy converts between text and bytes as ASCII or UTF-8, and drops zeros at the end.
        size = len(new.encode() if isinstance(old, bytes) and isinstance(new, str) else new)
        if size != len(old):
            return _CUT if size < len(old) else _KIND
    return None


def _of_records(given: NDArray[Any], size: int) -> str | None:
    if given.dtype.kind == "O":
        fits = all(isinstance(item, bytes) and len(item) == size for item in given.flat)
    else:
        fits = given.itemsize == size
    return None if fits else "a record was cut or padded"


def _of_times(given: NDArray[Any], cast: NDArray[Any]) -> str | None:
    kind = cast.dtype.kind
    if given.dtype.kind in "OSUT":
        is_time = ~np.isnat(cast)
        given, cast = given[is_time].astype(object), cast[is_time]
        if all(isinstance(item, int | float) for item in given.flat):
            return _of_numbers(given, cast.astype("i8"))
        # NumPy reads the times of pandas as Python's, which end at microseconds.
        nanoseconds = "nanosecond" if kind == "M" else "nanoseconds"
        if any(getattr(item, nanoseconds, 0) for item in given.flat):
            return _TIME
        if _has_wrapped(given, cast):
            return _TIME
        try:
            # Without a unit, NumPy takes the finest that the values have.
            given = given.astype(f"{kind}8")
        except (TypeError, ValueError, OverflowError):
            return _KIND
    if given.dtype.kind in "biuf":
        return _of_numbers(given, cast.astype("i8"))
    if given.dtype.kind != kind:
        return _KIND
    if np.datetime_data(given.dtype)[0] == "generic":
        return None
    return None if np.array_equal(cast.astype(given.dtype), given, equal_nan=True) else _TIME


def _has_wrapped(given: NDArray[Any], cast: NDArray[Any]) -> bool:
    """Compares in days, whose range holds the times that overflow a finer unit."""
    days = f"{cast.dtype.kind}8[D]"
    try:
        return not np.array_equal(given.astype(days), cast.astype(days))
    except (TypeError, ValueError, OverflowError):
        return False


def _of_numbers(given: NDArray[Any], cast: NDArray[Any]) -> str | None:
    old, new = given.dtype.kind, cast.dtype.kind
    if old == "O":
        return next(filter(None, map(_of_object, given.flat, cast.flat)), None)
    if old in "mM":
        return MISSING if np.isnat(given).any() else _of_numbers(given.astype("i8"), cast)
    if old not in "biufc":
        return _KIND
    if old == "c" and new == "c":
        return _of_numbers(given.real, cast.real) or _of_numbers(given.imag, cast.imag)
    if old == "c" and given.imag.any():
        return _IMAGINARY
    if "c" in (old, new):
        return _of_numbers(given.real, cast.real)
    if new == "f" and old in "iu":
        exact = 2 ** (np.finfo(cast.dtype).nmant + 1)
        if cast.itemsize > 4 and _lies_within(given, -exact, exact):
            return None
        back = _lies_within(cast, *_limits(given.dtype)) and (cast.astype(given.dtype) == given)
        return None if np.all(back) else _DIGITS
    if np.can_cast(given.dtype, cast.dtype):
        return None
    if new == "f":
        vanished = (cast == 0) | np.isinf(cast)
        return _RANGE if (given[vanished] != cast[vanished]).any() else None
    if not _lies_within(given, *_limits(cast.dtype)):
        return _RANGE
    return _FRACTION if old == "f" and (given != cast).any() else None


def _limits(dtype: np.dtype[Any]) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _lies_within(numbers: NDArray[Any], least: int, most: int) -> bool:
    """Compares in Python, which is exact between integers and floats. NaN lies nowhere."""
    return bool(least <= numbers.min().item() and numbers.max().item() <= most)


def _of_object(given: Any, cast: Any) -> str | None:
    if not isinstance(given, Number | np.bool_):
        return _KIND
    old: Any = given.item() if isinstance(given, np.generic) else given
    new = cast.item()
    if old == new:
        return None
    if isinstance(new, int):
        return _FRACTION if cmath.isfinite(old) and int(old.real) == new else _RANGE
    if isinstance(old, Integral):
        return _DIGITS
    if old.imag and not isinstance(new, complex):
        return _IMAGINARY
    return _RANGE if new == 0 or cmath.isinf(new) else None
