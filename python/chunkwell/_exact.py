"""Python values as NumPy arrays, and casts between those, where no value changes."""

from collections.abc import Collection, Sequence
from datetime import date, datetime, timedelta
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chunkwell._dtypes import is_extended, to_name
from chunkwell._tensors import from_tensor, is_tensor

_MOST_AXES = 31
_BY_KIND = {bool: np.bool_, int: np.int64, float: np.float64, complex: np.complex128}
# What each family of types can become: an integer may be a float, but never a bool or a time.
_WIDER = {"integer": ("float", "complex"), "float": ("complex",)}
_FAMILIES = {"i": "integer", "u": "integer", "f": "float", "c": "complex"}


class MisfitError(Exception):
    """A value has no exact form in some type. `row` counts along the first axis."""

    def __init__(self, reason: str, row: int = 0) -> None:
        self.reason, self.row = reason, row


def is_untyped(array: NDArray[Any]) -> bool:
    """Whether `exact_array` made it of empty lists, which fit any type."""
    return array.dtype.kind == "O"


def exact_array(value: Any, *, strings: bool = False, depth: int = _MOST_AXES) -> NDArray[Any]:
    """`value` as an array of plain data. With `strings`, text and bytes get a fixed width."""
    if isinstance(value, list | tuple):
        return _of_list(value, strings, depth)
    if isinstance(value, str | bytes):
        if not strings or value[-1:] in ("\0", b"\0"):
            raise MisfitError(type(value).__name__)
        return np.array(value)
    array = from_tensor(value) if is_tensor(value) else value
    if not isinstance(array, np.ndarray | np.generic):
        return _of_scalar(value)
    if type(array) is not np.ndarray and np.ma.is_masked(array):
        raise MisfitError("an array with masked elements")
    dtype = array.dtype
    if dtype.kind in "OT" or dtype.names is not None or is_extended(dtype):
        raise MisfitError(f"an array of {dtype}")
    return np.asarray(array, dtype.newbyteorder("=") if dtype.byteorder == ">" else None)


def _of_scalar(value: Any) -> NDArray[Any]:
    if isinstance(value, bool | int | float | complex):
        if (array := np.array(value)).dtype.kind == "O":
            raise MisfitError("an integer of more than 64 bits")
        return array
    if not isinstance(value, date | timedelta):
        raise MisfitError(type(value).__name__)
    if getattr(value, "tzinfo", None) is not None:
        raise MisfitError("a time with a zone")
    if hasattr(value, "to_numpy"):  # Those of pandas have nanoseconds.
        return np.asarray(value.to_numpy())
    if isinstance(value, date):
        return np.array(value, "M8[us]" if isinstance(value, datetime) else "M8[D]")
    if abs(ticks := value // timedelta(microseconds=1)) >= 1 << 63:
        raise MisfitError("so long a timedelta")
    return np.array(ticks, "m8[us]")


def uniform_array(items: Sequence[Any], *, mixes: bool = True) -> NDArray[Any] | None:
    """The array of numbers of one type, which is quick to make. Otherwise None.

    If it `mixes`, small integers among floats count as floats.
    """
    if (kinds := set(map(type, items))) == {int, float} and mixes:
        is_exact = all(-(2**53) <= item <= 2**53 for item in items if type(item) is int)
        return np.array(items, np.float64) if is_exact else None
    if len(kinds) != 1:
        return None
    kind: Any = _BY_KIND.get(given := kinds.pop(), given)
    if not issubclass(kind, np.bool_ | np.integer | np.half | np.single | np.double | np.cdouble):
        return None
    try:
        return None if given is np.timedelta64 else np.array(items, kind)
    except OverflowError:
        return None


def _of_list(items: Sequence[Any], strings: bool, depth: int) -> NDArray[Any]:
    if not items:
        return np.empty(0, object)
    if (array := uniform_array(items)) is not None:
        return array
    if depth == 0:
        raise MisfitError("lists that are nested so deep")
    if set(map(type, items)) == {list} and len(set(map(len, items))) == 1 and items[0]:
        inner = _of_list(list(chain.from_iterable(items)), strings, depth - 1)
        return inner.reshape(len(items), len(items[0]), *inner.shape[1:])
    parts = [exact_array(item, strings=strings, depth=depth - 1) for item in items]
    if len({part.shape for part in parts}) > 1:
        raise MisfitError("lists of different lengths")
    if all(map(is_untyped, parts)):
        return np.array(parts)
    for dtype in common_types({part.dtype for part in parts if not is_untyped(part)}):
        try:
            return np.array([exact_cast(part, dtype) for part in parts], dtype)
        except MisfitError:
            continue
    raise MisfitError("a list of values that no one type holds")


def _family(dtype: np.dtype[Any]) -> str:
    if dtype.kind == "V":
        return "float" if dtype.name == "bfloat16" else dtype.name
    if dtype.kind == "M":
        return "date" if np.datetime_data(dtype)[0] in ("Y", "M", "W", "D") else "M"
    return _FAMILIES.get(dtype.kind, dtype.kind)


def common_types(dtypes: Collection[np.dtype[Any]]) -> list[np.dtype[Any]]:
    """The types that might hold values of all of `dtypes`, the best first."""
    if len(dtypes) < 2:
        return list(dtypes)
    families = set(map(_family, dtypes))
    if len(families) > 1 and not families <= set(_FAMILIES.values()):
        return []
    try:
        promoted = np.result_type(*dtypes)
    except (TypeError, OverflowError):
        return []
    # NumPy would make floats of int64 and uint64.
    if families == {"integer"} and promoted.kind == "f":
        return [np.dtype(np.int64), np.dtype(np.uint64)]
    return [promoted]


def exact_cast(array: NDArray[Any], dtype: np.dtype[Any], *, rounds: bool = False) -> NDArray[Any]:
    """`array` as `dtype`, if every element stays what it is.

    With `rounds`, a float may become the nearest of a narrower type, but not zero or infinite.
    """
    if array.dtype == dtype:
        return array
    if is_untyped(array):
        return np.empty(array.shape, dtype)
    family = _family(array.dtype)
    if _family(dtype) not in (family, *_WIDER.get(family, ())):
        raise MisfitError(to_name(array.dtype))
    with np.errstate(all="ignore"):
        try:
            cast = array.astype(dtype)
            back = (cast if family == "complex" or dtype.kind != "c" else cast.real).astype(
                array.dtype
            )
        except (TypeError, OverflowError):
            raise MisfitError(to_name(array.dtype)) from None
        changed = (back != array) & ((array == array) | (back == back))
        if rounds and family in ("float", "complex"):
            changed &= np.isinf(back) | (back == 0)
        elif family == "integer":
            # A cast there and back may wrap or saturate both ways.
            real = cast.real.astype(np.float64)
            changed |= (real < 0) != (array < 0)
            if dtype.kind not in "iu":
                changed |= real >= float(np.iinfo(array.dtype).max + 1)
    if np.any(changed):
        first = np.argwhere(np.atleast_1d(changed))[0]
        raise MisfitError(f"the value {np.atleast_1d(array)[tuple(first)]}", int(first[0]))
    return cast
