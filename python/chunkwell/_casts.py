"""Turns what a caller gives into an array's elements, as NumPy would, and warns of any loss."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chunkwell import _native
from chunkwell._dtypes import to_name
from chunkwell._errors import InvalidError, LossyCastWarning, WrongTypeError, warn
from chunkwell._lazy import Lazy
from chunkwell._losses import MISSING, is_number, loss
from chunkwell._tensors import from_tensor, is_tensor

_SCALARS = (int, float, complex, str, bytes, np.generic, type(None))
# NumPy's own limit, which also ends the walk of a list that contains itself.
_MOST_AXES = 64


class Caster:
    """Casts the values of one call, whole or piece by piece, and warns at most once.

    A `strict` one refuses what would change.
    """

    def __init__(self, dtype: np.dtype[Any], path: str, *, strict: bool = False) -> None:
        self._dtype, self._path, self._has_warned, self._is_strict = dtype, path, False, strict

    def prepare(self, value: Any) -> NDArray[Any] | Lazy:
        """`value` cast, unless it is large and either cannot be refused or is not in memory."""
        if isinstance(value, Lazy):
            return value
        if is_tensor(value) and not _has_missing(value):
            value = from_tensor(value)
        if (
            isinstance(value, np.ndarray)
            and value.size * self._dtype.itemsize > _native.SLAB_BYTES
            and (
                isinstance(value, np.memmap) or (is_number(value.dtype) and is_number(self._dtype))
            )
        ):
            self._report(MISSING if _has_missing(value) else None)
            return np.asarray(value)
        return self.cast(value)

    def cast(self, value: Any) -> NDArray[Any]:
        """`value` as an array of the type."""
        dtype = self._dtype
        if type(value) is np.ndarray and value.dtype == dtype and dtype.kind != "O":
            return value
        given = _examine(value)
        cast, may_differ = _convert(given, dtype)
        if dtype.kind == "O":
            for item in cast.flat:
                if not isinstance(item, bytes):
                    raise WrongTypeError(f"an array of bytes cannot hold {type(item).__name__}")
        if given.has_missing:
            self._report(MISSING)
        elif may_differ and not self._has_warned:
            with np.errstate(all="ignore"):
                self._report(loss(given.exact, cast))
        return cast

    def contiguous(self, value: Any) -> NDArray[Any]:
        """`value` as the native code takes it."""
        return np.asarray(self.cast(value), order="C")

    def _report(self, lost: str | None) -> None:
        if lost is not None and self._is_strict:
            where = f"the array {self._path!r} of " if self._path else ""
            raise InvalidError(f"the values do not fit {where}{to_name(self._dtype)}: {lost}")
        if lost is not None and not self._has_warned:
            self._has_warned = True
            # It quotes no value, so that Python shows it once for a line and not for every call.
            warn(
                LossyCastWarning,
                f"values were changed to fit the array {self._path!r} of {to_name(self._dtype)}: "
                f"{lost}. Use a type that holds them, or convert them yourself first",
            )


def infer(data: Any) -> tuple[Any, str]:
    """`data`, perhaps as an array, and the type to store it as.

    Python strings and bytes get a type of any length, so that longer ones can follow.
    """
    if isinstance(data, Lazy):
        return data, infer(data.first())[1]
    try:
        given = _examine(data)
    except InvalidError as error:
        error.add_note("rows that differ in length need None in `shape`, or packed=True")
        raise
    name = to_name(given.dtype)
    if given.dtype.kind == "O" and given.exact.size:
        kinds = set(map(type, given.exact.flat))
        if all(issubclass(kind, str) for kind in kinds):
            name = "text"
        elif any(issubclass(kind, list | tuple) for kind in kinds) and data is not given.exact:
            raise InvalidError("the rows of an array must be equally long")
        elif any(issubclass(kind, str) for kind in kinds):
            other = min(kind.__name__ for kind in kinds if not issubclass(kind, str))
            hint = ", or keep None with packed=True" * (other == "NoneType")
            raise WrongTypeError(f"the data mixes str with {other}; make every element a str{hint}")
    # A subclass, such as `np.memmap`, says how to read the data.
    return data if given.has_missing or isinstance(data, np.ndarray) else given.exact, name


def fill_bytes(value: Any, dtype: np.dtype[Any], path: str) -> bytes:
    """The stored form of one element."""
    item = Caster(dtype, path).cast(value)
    if item.ndim != 0:
        raise InvalidError(f"fill_value must be one element, not shape {item.shape}")
    if dtype.kind in "TO":
        element = item[()]
        return element.encode() if isinstance(element, str) else bytes(element)
    return item.tobytes()


class _Given(NamedTuple):
    value: Any
    """What the caller gave, with its tensors as arrays."""
    exact: NDArray[Any]
    """An array of the same values, which holds Python objects if no other type keeps them all."""
    dtype: np.dtype[Any]
    """The type that suits them best."""
    has_missing: bool
    """Whether some were marked as missing in a way that `exact` does not show."""


def _examine(value: Any) -> _Given:
    kinds, has_missing = _leaf_types(value, _MOST_AXES), False
    if not all(kind is np.ndarray or issubclass(kind, _SCALARS) for kind in kinds):
        value, has_missing = _unwrap(value)
    is_typed = hasattr(value, "dtype")
    # NumPy would make every string as wide as the longest.
    has_strings = not is_typed and any(issubclass(kind, str | bytes) for kind in kinds)
    exact = _as_array(value, object if has_strings else None)
    if exact.dtype.kind in "SU" and not is_typed:
        exact = _as_array(value, object)
    dtype = exact.dtype
    if not is_typed and _may_have_changed(value, exact, kinds):
        columns = [np.asarray(column).astype(object) for column in _columns(value)]
        exact = np.stack(columns, 1) if columns else _as_array(value, object)
    return _Given(value, exact, dtype, has_missing)


def _may_have_changed(value: Any, array: NDArray[Any], kinds: set[type]) -> bool:
    """Whether giving the parts of `value` one type, as `array` has, may have changed some."""
    if array.dtype.kind in "mM" and kinds <= {np.datetime64, np.timedelta64}:
        # The finest unit among them has the shortest range.
        return len({item.dtype for item in _as_array(value, object).flat}) > 1
    if array.dtype.kind not in "fc" or array.real.itemsize != 8 or kinds <= {float, complex}:
        return False
    # Integers among floats, or of both signs and 64 bits, become floats.
    sizes = np.abs(array.real)
    return bool(((sizes >= 2**53) & (sizes <= 2**64)).any())


def _columns(value: Any) -> list[Any]:
    """The columns of a table of pandas, Polars or Arrow. Anything else has none."""
    kind = type(value)
    if hasattr(kind, "iloc") and value.ndim == 2:
        return [column for _, column in value.items()]
    if hasattr(kind, "get_columns"):
        return list(value.get_columns())
    return list(value.columns) if hasattr(kind, "itercolumns") else []


def _leaf_types(value: Any, depth: int) -> set[type]:
    """The types of the things in nested lists and tuples."""
    if not isinstance(value, list | tuple):
        return {type(value)}
    if depth == 0:
        raise InvalidError(f"the value is nested more than {_MOST_AXES} deep")
    kinds = set(map(type, value))
    if any(issubclass(kind, list | tuple) for kind in kinds):
        return set().union(*(_leaf_types(item, depth - 1) for item in value))
    return kinds


def _unwrap(value: Any) -> tuple[Any, bool]:
    """`value` with its tensors as arrays, and whether any element is marked as missing."""
    if isinstance(value, list | tuple):
        items = [_unwrap(item) for item in value]
        return [item for item, _ in items], any(missing for _, missing in items)
    return from_tensor(value) if is_tensor(value) else value, _has_missing(value)


def _has_missing(value: Any) -> bool:
    """Whether `value` has masked elements, or the nulls of Arrow, Polars or pandas."""
    if isinstance(value, np.ndarray):
        return type(value) is not np.ndarray and bool(np.ma.is_masked(value))
    if columns := _columns(value):
        return any(map(_has_missing, columns))
    if hasattr(type(value), "null_count"):
        return bool(np.any(value.null_count() if callable(value.null_count) else value.null_count))
    # In a column of one of NumPy's own types, a NaN or None stays what it is.
    is_nullable = not isinstance(getattr(value, "dtype", np.dtype(object)), np.dtype)
    return is_nullable and hasattr(type(value), "isna") and bool(value.isna().any())


def _convert(given: _Given, dtype: np.dtype[Any]) -> tuple[NDArray[Any], bool]:
    """The values as NumPy casts them, and whether they need to be compared with the originals."""
    if given.exact.dtype == dtype:
        return given.exact, False
    if given.value is given.exact and given.exact.dtype == np.float64 and dtype == np.float32:
        # The commonest cast needs no second pass, as the processor flags what it would find.
        try:
            with np.errstate(all="raise"):
                return given.exact.astype(dtype), False
        except FloatingPointError:
            pass
    with np.errstate(all="ignore"):
        return _as_array(given.value, dtype), True


def _as_array(value: Any, dtype: Any) -> NDArray[Any]:
    try:
        return np.asarray(value, dtype=dtype)
    except TypeError as error:
        raise WrongTypeError(str(error)) from error
    except ValueError as error:
        raise InvalidError(str(error)) from error
