"""The rows of packed arrays: the batches that reads give, and the form that writes take."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chunkwell import _dtypes, _json, _native
from chunkwell._casts import Caster
from chunkwell._errors import InvalidError, WrongTypeError
from chunkwell._ragged import Ragged, RowShape, masked
from chunkwell._tensors import from_tensor, is_tensor

_NOTHING = np.empty(0, np.int64)


def of_numbers(values: Any, offsets: Any, shapes: Any, nulls: Any, row_shape: RowShape) -> Any:
    """The batch for what the native code has read."""
    if None in row_shape:
        return Ragged._of(values, offsets, shapes, nulls, row_shape)
    shape: Any = (len(offsets) - 1, *row_shape)
    if nulls is None:
        return values.reshape(shape)
    rows = np.zeros(shape, values.dtype)
    rows[~nulls] = values.reshape((len(nulls) - np.count_nonzero(nulls), *row_shape))
    return masked(rows, nulls)


def of_objects(objects: list[Any]) -> NDArray[Any]:
    """The same for bytes and values of JSON."""
    return np.fromiter(objects, object, len(objects))


def items(batch: Any) -> list[Any]:
    """The rows of a batch, each as reading it alone would give it, but in the batch's memory."""
    if type(batch) is np.ndarray or isinstance(batch, Ragged):
        return list(batch)
    nulls = null_rows(batch)
    return [None if null else row for row, null in zip(batch.data, nulls, strict=True)]


def null_rows(batch: NDArray[Any]) -> NDArray[np.bool_]:
    """Which rows of a masked array are masked whole."""
    mask = np.ma.getmaskarray(batch)
    return np.asarray(mask.all(tuple(range(1, mask.ndim))) & bool(mask.size))


def listed(rows: Any) -> Any:
    """Any collection of rows as a list, an array or a `Ragged`, with its nulls."""
    if isinstance(rows, np.ndarray | Ragged | list):
        return rows
    kind = type(rows)
    if hasattr(kind, "isna") and hasattr(kind, "to_list"):
        return [None if null else it for it, null in zip(rows.to_list(), rows.isna(), strict=True)]
    for name in ("to_pylist", "to_list"):
        if hasattr(kind, name):
            return getattr(rows, name)()
    if is_tensor(rows):
        return from_tensor(rows)
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise WrongTypeError(f"expected a list of rows, not {kind.__name__}; put one row in a list")
    return list(rows)


class Encoder:
    """Checks and casts rows for one packed array. A value that would change is refused."""

    def __init__(self, array: _native.Array) -> None:
        self._name, self._row_shape = array._layout()["dtype"], array.shape[1:]
        self._is_nullable, self._path = array.nullable, array.name
        self._caster = Caster(_dtypes.to_numpy(self._name), array.name, strict=True)

    def is_one_row(self, value: Any) -> bool:
        """Whether `value` can only be a single row, and not a list of them."""
        if self._name == "json" or None in self._row_shape:
            return value is None
        if value is None or isinstance(value, str | bytes | bytearray | memoryview):
            return True
        if self._name in ("text", "bytes") or isinstance(value, Ragged | Iterator):
            return False
        if isinstance(value, list | tuple):
            # NumPy cannot tell the shape of a list with nulls.
            rank = 1 + np.ndim(value[0]) if value and value[0] is not None else None
            return rank == len(self._row_shape)
        return np.ndim(value) == len(self._row_shape)

    def encode(self, rows: Any, first: int = 0) -> Any:
        """What `Array._put_rows` takes. Errors count rows from `first`."""
        if isinstance(rows, np.ndarray) and rows.ndim == 0:
            raise WrongTypeError("expected a list of rows, not a scalar; put one row in a list")
        if self._name in ("text", "bytes", "json"):
            rows = rows.tolist() if isinstance(rows, np.ndarray) else rows
            return [self._object(row, number) for number, row in enumerate(rows, first)]
        batch = self._numbers(rows, first)
        nulls = _NOTHING if batch.nulls is None else np.flatnonzero(batch.nulls)
        if nulls.size:
            self._object(None, first + int(nulls[0]))
        ragged = [axis for axis, length in enumerate(self._row_shape) if length is None]
        lengths = batch.shapes[:, ragged] if batch.shapes is not None and ragged[1:] else _NOTHING
        return np.ascontiguousarray(batch.values), batch.offsets, lengths.ravel(), nulls

    def _object(self, row: Any, number: int) -> str | bytes | None:
        if row is None:
            if self._is_nullable:
                return None
            problem = "is None, and the array has no nulls; create it with packed=True"
        elif self._name == "json":
            return _json.dumps(row)
        elif self._name == "text" and isinstance(row, str):
            try:
                return row if row.isascii() else row.encode()
            except UnicodeEncodeError as error:
                raise InvalidError(f"row {number} is not valid text: {error}") from None
        elif self._name == "bytes" and isinstance(row, bytes | bytearray | memoryview):
            return bytes(row)
        else:
            problem = f"is {type(row).__name__}, and the array holds {self._name}"
        raise WrongTypeError(f"array {self._path!r}: row {number} {problem}")

    def _numbers(self, rows: Any, first: int) -> Ragged:
        try:
            if (batch := self._at_once(rows)) is not None:
                return batch
        except (InvalidError, WrongTypeError, OverflowError):
            pass  # The slow way names the row.
        one_by_one = list(rows)
        return Ragged._joined(one_by_one, self._caster, self._row_shape, first)

    def _at_once(self, rows: Any) -> Ragged | None:
        """Rows that are already one array, or scalars, with a single cast."""
        wanted = self._row_shape
        if isinstance(rows, Ragged):
            if rows.row_shape != wanted:
                return None
            values = self._caster.cast(rows.values)
            return Ragged._of(values, rows.offsets, rows.shapes, rows.nulls, wanted)
        if None in wanted:
            return None
        if isinstance(rows, np.ndarray) and rows.dtype.kind != "O":
            nulls = null_rows(rows)
            present = self._caster.cast(rows[~nulls] if nulls.any() else rows)
        else:
            nulls = np.array([row is None for row in rows], bool)
            present = self._caster.cast([row for row in rows if row is not None])
        if present.shape[1:] != wanted:
            return None
        offsets = np.concatenate([[0], np.cumsum(~nulls) * (present.size // max(len(present), 1))])
        return Ragged._of(present.reshape(-1), offsets, None, nulls, wanted)
