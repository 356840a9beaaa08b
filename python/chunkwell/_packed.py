"""The general forms of keys and values for packed arrays, which are read and written by rows."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from chunkwell import _dtypes, _native
from chunkwell._access import all_or_nothing, steady, writing
from chunkwell._casts import Caster, infer
from chunkwell._errors import IndexingError, InvalidError, UnsupportedError, WrongTypeError
from chunkwell._indexing import row_numbers
from chunkwell._lazy import is_sliceable, row_spans
from chunkwell._native import Array, Source
from chunkwell._ragged import Ragged, RowShape, cast_row
from chunkwell._rows import Encoder, listed

# Rows that come from an iterator, or from an array that is not in memory, are taken in such steps.
_STEP_ROWS = 256


def get(array: Array, key: Any) -> Any:
    """`array[key]`, where the array's source does not change."""
    rows, rest = _split(array, key)
    found = array[rows]
    if not rest or found is None:
        return found
    return found[rest if isinstance(rows, int) else (slice(None), *rest)]


def copy_of_view(array: Array, key: Any) -> Any:
    """What `array.view[key]` gives in a transaction, and its refusals anywhere."""
    rows, rest = _split(array, key)
    layout = array._layout()
    if not isinstance(rows, int) or layout["codec"] or layout["dtype"] in ("text", "json"):
        raise UnsupportedError(
            "a packed array has a view of one uncompressed row of numbers or bytes; read a copy"
        )
    row = array[rows] if array._source.is_transaction else array.view[rows]
    if isinstance(row, np.ndarray):
        row.flags.writeable = False
        return row[rest]
    return memoryview(row) if isinstance(row, bytes) else row


def assign(source: Source, path: str, key: Any, value: Any) -> None:
    """`array[key] = value`. A row may change its length, unless only a part of it is selected."""
    if isinstance(value, Array):
        value = value[:]
    with writing(source) as txn:
        array = Array(txn, path)
        (rows, rest), encoder = _split(array, key), Encoder(array)
        at = np.arange(*rows.indices(len(array))) if isinstance(rows, slice) else np.ravel(rows)
        if rest:
            value = _with_part(array, rows, rest, value)
        elif isinstance(rows, int) or encoder.is_one_row(value) or _is_filler(array, value):
            value = [_spread(array, value)] * len(at)
        elif len(value := listed(value)) != len(at):
            raise InvalidError(f"cannot assign {len(value)} rows to {len(at)}")
        array._put_rows(at, encoder.encode(value))


def append(source: Source, path: str, rows: Any) -> None:
    """Adds all of `rows` or none."""
    if isinstance(rows, Array):
        rows = type(rows)(steady(rows._source), rows.name)
    with writing(source) as txn:
        array = Array(txn, path)
        encoder, length, done = Encoder(array), len(array), 0
        try:
            for piece in [[rows]] if encoder.is_one_row(rows) else _pieces(rows):
                array._put_rows(None, encoder.encode(piece, done))
                done += len(piece)
        except BaseException:
            if done and not txn.closed:
                with all_or_nothing(txn):
                    array._resize([length], is_bare=True)
            raise


def describe(data: Any, dtype: Any) -> tuple[Any, RowShape, str, bool]:
    """For a new array: its rows, their shape and type, and whether any may be null."""
    name = None if dtype is None else _dtypes.to_name(dtype, nullable=True)
    if isinstance(data, Array):
        return data, data.shape[1:], name or data._layout()["dtype"], data.nullable
    if isinstance(data, Ragged):
        has_nulls = data.nulls is not None and bool(data.nulls.any())
        return data, data.row_shape, name or _dtypes.to_name(data.dtype), has_nulls
    rows = data if is_sliceable(data) else listed(data)
    if not isinstance(rows, list) and rows.dtype.kind not in "OT":
        if not rows.shape:
            raise InvalidError("an array without axes has no rows to pack")
        name = (
            name or {"U": "text", "S": "bytes"}.get(rows.dtype.kind) or _dtypes.to_name(rows.dtype)
        )
        return rows, rows.shape[1:], name, bool(np.ma.is_masked(rows))
    rows = list(rows)
    present = [row for row in rows if row is not None]
    has_nulls = len(present) < len(rows)
    if name is None and not present:
        raise WrongTypeError("the data has no value to tell its type by; give a dtype")
    if name in ("text", "bytes", "json"):
        return rows, (), name, has_nulls
    if name is None and isinstance(present[0], str | bytes):
        return rows, (), "text" if isinstance(present[0], str) else "bytes", has_nulls
    if not any(hasattr(row, "__len__") for row in present):
        return rows, (), name or infer(present)[1], has_nulls
    batch = Ragged.from_rows(rows, name)
    is_fixed = len({row.shape for row in batch if row is not None}) == 1
    row_shape = np.shape(present[0]) if is_fixed else batch.row_shape
    return batch, row_shape, _dtypes.to_name(batch.dtype), has_nulls


def _pieces(rows: Any) -> Iterator[Any]:
    """Cuts rows into batches, so that casting and copying them takes little memory."""
    if isinstance(rows, Array):
        yield from (rows[span] for span in row_spans(rows, _native.SLAB_BYTES))
    elif isinstance(rows, Iterator):
        # A generator may reuse the array that it yields.
        copies = (row.copy() if isinstance(row, np.ndarray | list) else row for row in rows)
        yield from iter(lambda: list(itertools.islice(copies, _STEP_ROWS)), [])
    else:
        rows = rows if is_sliceable(rows) else listed(rows)
        step = _STEP_ROWS
        if isinstance(rows, np.ndarray | Ragged):
            size = (rows.values if isinstance(rows, Ragged) else rows).nbytes
            step = max(_native.SLAB_BYTES * len(rows) // max(size, 1), 1)
        yield from (listed(rows[start : start + step]) for start in range(0, len(rows), step))


def _split(array: Array, key: Any) -> tuple[Any, tuple[Any, ...]]:
    """The rows that `key` selects, and what it selects within each."""
    parts = key if isinstance(key, tuple) else (key,)
    if not parts or parts[0] is ...:
        parts = (slice(None), *parts)
    rows, rest = row_numbers(parts[0], len(array)), parts[1:]
    rank = len(array.shape)
    if sum(part is not ... and part is not None for part in rest) >= rank:
        raise IndexingError(f"too many indices for an array of {rank} dimensions")
    if all(part is ... or (isinstance(part, slice) and part == slice(None)) for part in rest):
        return rows, ()
    if isinstance(rows, int) and rank > 1:
        return rows, rest
    is_basic = all(part is ... or isinstance(part, slice | int | np.integer) for part in rest)
    if None in array.shape or rank == 1 or not is_basic:
        raise IndexingError("select rows of a packed array first, and then index each of them")
    return rows, rest


def _is_filler(array: Array, value: Any) -> bool:
    """Whether `value` is one number for every element of rows of a fixed shape."""
    return len(array.shape) > 1 and None not in array.shape and np.isscalar(value)


def _spread(array: Array, value: Any) -> Any:
    if not _is_filler(array, value):
        return value
    number = cast_row(value, Caster(array.dtype, array.name, strict=True), 0)
    return np.full(array.shape[1:], number)


def _with_part(array: Array, rows: Any, rest: tuple[Any, ...], value: Any) -> Any:
    """The selected rows, with `value` in the part that `rest` selects of each."""
    old = array[rows]
    if old is None or np.ma.is_masked(old):
        raise InvalidError("a null has no parts; assign the whole row")
    part = cast_row(value, Caster(array.dtype, array.name, strict=True), 0)
    if part is None:
        raise InvalidError("only a whole row can be null")
    new = np.asarray(old)
    try:
        new[rest if isinstance(rows, int) else (slice(None), *rest)] = part
    except ValueError as error:
        raise InvalidError(str(error)) from None
    return [new] if isinstance(rows, int) else new
