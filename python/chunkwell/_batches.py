"""Cuts what records are made from into batches of bounded size, each a column for every field."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from chunkwell import _native
from chunkwell._access import steady
from chunkwell._casts import _has_missing
from chunkwell._columns import Column, Struct, Values, field_names, to_struct
from chunkwell._errors import InvalidError, WrongTypeError
from chunkwell._exact import MisfitError
from chunkwell._json import MAX_DEPTH
from chunkwell._lazy import is_sliceable
from chunkwell._native import MAX_COLUMNS, MAX_FIELD_DEPTH
from chunkwell._ragged import Ragged
from chunkwell._rows import listed, null_rows
from chunkwell._tensors import from_tensor, is_tensor

MAX_KEYS = 1024
"""Dicts with more keys than this among them are a map, which is kept as JSON, and no struct."""
MAX_SPARSITY = 1000
"""Rows with more fields than that among them must fill at least one in so many."""

_BATCH_BYTES = 8 << 20
_BATCH_ROWS = 1024
"""Of Python objects. Arrays are cut by their bytes alone."""
_OBJECT_BYTES = 32
_UNCHANGING = frozenset({type(None), bool, int, float})


def batches(data: Any) -> Iterator[tuple[int, Struct]]:
    """The length and the columns of each batch of a dict of columns, or of an iterable of dicts."""
    if isinstance(data, Mapping) or _is_compound(data):
        return _of_columns(data)
    if isinstance(data, str | bytes) or not (
        isinstance(data, Iterable) or hasattr(type(data), "__getitem__")
    ):
        raise WrongTypeError(
            "records are made from a dict of columns, an iterable of dicts or an Arrow stream, "
            f"not {type(data).__name__}"
        )
    return _of_rows(data)


def _is_compound(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.void) and value.dtype.names is not None


def _of_rows(data: Iterable[Any]) -> Iterator[tuple[int, Struct]]:
    seen: set[str] = set()
    length = values = 0
    for rows in _runs(data):
        try:
            names = field_names(rows)
        except MisfitError as misfit:
            raise WrongTypeError(
                f"row {length + misfit.row} is {misfit.reason}; the name of a column must be text"
            ) from None
        seen.update(names)
        length, values = length + len(rows), values + sum(map(len, rows))
        if len(seen) > MAX_COLUMNS:
            raise InvalidError(f"records may have at most {MAX_COLUMNS} columns")
        # Rows whose keys are ever new would be filled with nulls for long before that limit.
        if len(seen) > MAX_KEYS and length * len(seen) > MAX_SPARSITY * values:
            raise InvalidError(
                f"the first {length:,} rows have {len(seen):,} fields among them, and fill under "
                f"one in {MAX_SPARSITY:,}; keep such keys in a dict under one field"
            )
        yield len(rows), to_struct(rows, names)


def _runs(data: Iterable[Any]) -> Iterator[list[Any]]:
    rows: list[Any] = []
    copier = _Copier()
    for number, row in enumerate(data):
        if not isinstance(row, dict | Mapping):
            raise WrongTypeError(f"row {number} must be a dict of fields, not {type(row).__name__}")
        rows.append(copier.copy(row, MAX_DEPTH + MAX_FIELD_DEPTH))
        if len(rows) == _BATCH_ROWS or copier.size >= _BATCH_BYTES:
            yield rows
            rows, copier = [], _Copier()
    if rows:
        yield rows


class _Copier:
    """Copies what a generator might change before its batch is full, and counts the bytes."""

    def __init__(self) -> None:
        self.size = 0

    def copy(self, value: Any, depth: int) -> Any:
        self.size += _OBJECT_BYTES
        if type(value) in _UNCHANGING:
            return value
        if isinstance(value, str | bytes):
            self.size += len(value)
            return value
        if isinstance(value, dict | list | tuple | Mapping):
            return self._container(value, depth)
        if isinstance(value, bytearray | memoryview):
            return self.copy(bytes(value), depth)
        if _is_compound(value):
            return self._container({name: value[name] for name in value.dtype.names}, depth)
        if is_tensor(value):
            value = from_tensor(value)
        if not isinstance(value, np.ndarray):
            return value
        if np.ma.is_masked(value) and value.mask.all():  # type: ignore[attr-defined]
            return None
        self.size += value.nbytes
        return self.copy(value.tolist(), depth) if value.dtype.kind in "OT" else value.copy()

    def _container(self, value: Any, depth: int) -> Any:
        if depth == 0:
            raise InvalidError(f"a value contains itself, or is nested more than {MAX_DEPTH} deep")
        if not isinstance(value, list | tuple):
            return {key: self.copy(item, depth - 1) for key, item in value.items()}
        if _UNCHANGING.issuperset(map(type, value)):
            self.size += _OBJECT_BYTES * len(value)
            items = list(value)
        else:
            items = [self.copy(item, depth - 1) for item in value]
        return items if isinstance(value, list) else tuple(items)


def _of_columns(data: Any) -> Iterator[tuple[int, Struct]]:
    lengths: dict[str, int] = {}
    columns = _opened(data, (), lengths)
    first, length = next(iter(lengths.items()), ("", 0))
    for name, other in lengths.items():
        if other != length:
            raise InvalidError(
                f"the columns must be equally long, but {first!r} has {length} rows "
                f"and {name!r} has {other}"
            )
    # The first batch is one row, which tells how large the next may be.
    start, step = 0, 1 if length > _BATCH_ROWS or _has_large_rows(columns) else length
    while True:
        stop, copier = min(start + step, length), _Copier()
        batch = _piece(columns, start, stop, copier)
        yield stop - start, batch  # type: ignore[misc]
        if stop == length:
            return
        start, step = stop, max(min(_BATCH_BYTES * step // (copier.size + 1), 16 * step), 1)


def _has_large_rows(column: Any) -> bool:
    if isinstance(column, Struct):
        return any(map(_has_large_rows, column.values()))
    return not isinstance(column, np.ndarray) or column.nbytes > _BATCH_BYTES


def _opened(column: Any, names: tuple[str, ...], lengths: dict[str, int]) -> Any:
    """`column` in a form that can be sliced. Its length goes into `lengths`."""
    label = "/".join(names)
    if _is_compound(column) and column.ndim:
        column = {name: column[name] for name in column.dtype.names}
    if isinstance(column, Mapping):
        if len(names) >= MAX_FIELD_DEPTH:
            raise InvalidError(f"structs may be nested at most {MAX_FIELD_DEPTH} deep: {label!r}")
        try:
            field_names([column])
        except MisfitError as misfit:
            raise WrongTypeError(f"the name of a column must be text, in {misfit.reason}") from None
        fields = {name: _opened(it, (*names, name), lengths) for name, it in column.items()}
        if (nulls := column.nulls if isinstance(column, Struct) else None) is not None:
            lengths[label] = len(nulls)
        return Struct(fields, nulls)
    if isinstance(column, set | frozenset):
        raise WrongTypeError(f"the column {label!r} is a set, which has no order; give a list")
    if isinstance(column, _native.Array):
        column = type(column)(steady(column._source), column.name)
    elif not (isinstance(column, np.ndarray | Ragged | Sequence) or is_sliceable(column)):
        column = _in_memory(column)
    is_scalar = isinstance(column, str | bytes | bytearray) or getattr(column, "shape", 1) == ()
    if is_scalar or not hasattr(type(column), "__len__"):
        raise WrongTypeError(
            f"the column {label!r} must have a value for each row, not be one "
            f"{type(column).__name__}; put a single row in a list"
        )
    lengths[label] = len(column)
    return column


def _in_memory(column: Any) -> Any:
    """A tensor, a column of pandas, Polars or Arrow, or any other iterable, as an array or list."""
    if hasattr(type(column), "to_pylist") or hasattr(type(column), "to_list"):
        # NumPy keeps the type, but would turn integers with nulls into floats, and drop a zone.
        form = getattr(column, "type", None) or column.dtype
        has_zone = getattr(form, "tz", None) or getattr(form, "time_zone", None)
        if not (has_zone or _has_missing(column)):
            array = np.asarray(column)
            if array.dtype.kind in "biufcmM":
                return array
    return listed(column) if isinstance(column, Iterable) or is_tensor(column) else column


def _piece(column: Any, start: int, stop: int, copier: _Copier) -> Values | Column:
    """Some rows of what `_opened` gave. Text without rows is a `Column`, to keep its type."""
    if isinstance(column, Struct):
        fields = {name: _piece(it, start, stop, copier) for name, it in column.items()}
        return Struct(fields, None if column.nulls is None else column.nulls[start:stop])
    if isinstance(column, Sequence) and not isinstance(column, list | tuple | Ragged):
        rows = [column[row] for row in range(start, stop)]
    else:
        rows = column[start:stop]
    if isinstance(rows, Ragged):
        copier.size += rows.values.nbytes + _OBJECT_BYTES * len(rows)
        return rows
    if not isinstance(rows, list | tuple):
        rows = np.asanyarray(rows)
        if _is_compound(rows):
            return _piece(_opened(rows, (), {}), 0, len(rows), copier)
        if _is_plain(rows):
            is_masked = np.ma.is_masked(rows)
            copier.size += rows.nbytes + is_masked * _OBJECT_BYTES * len(rows)
            return rows if is_masked else np.asarray(rows)
        if not len(rows) and rows.dtype.kind != "O":
            return Column("bytes" if rows.dtype.kind == "S" else "text", (), [])
        rows = rows.tolist() if rows.dtype.kind in "OTUS" else list(rows)
    return copier.copy(list(rows), MAX_DEPTH + MAX_FIELD_DEPTH)  # type: ignore[no-any-return]


def _is_plain(rows: Any) -> bool:
    """Whether an array holds plain data, and has no row that is only partly masked."""
    if rows.dtype.kind in ("OTUS" if rows.ndim == 1 else "OT"):
        return False
    if not np.ma.is_masked(rows):
        return True
    return bool(rows.mask.sum() == null_rows(rows).sum() * math.prod(rows.shape[1:]))
