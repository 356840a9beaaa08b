"""Writes any value into an array of a write transaction, a slab at a time if it is large."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chunkwell import _native
from chunkwell._access import all_or_nothing, steady
from chunkwell._casts import Caster, infer
from chunkwell._errors import InvalidError
from chunkwell._indexing import Plan, narrow, slabs, stored_axes
from chunkwell._layout import to_layout
from chunkwell._lazy import Lazy, is_dask, is_sliceable
from chunkwell._native import Array, Source, Tree


def readable(value: Any, source: Source, path: str) -> AbstractContextManager[Any]:
    """`value` in a form that can be read while `source` writes to the array at `path`."""
    if isinstance(value, Array):
        value = type(value)(steady(value._source), value.name)
    if not is_sliceable(value):
        return nullcontext(np.asarray(value) if is_dask(value) else value)
    lazy = Lazy(value)
    if lazy.is_small():
        return nullcontext(lazy.whole())
    # A transaction reads its own writes, so a value that comes from the array would change as it
    # is written. Dask's tasks may read anything, from threads that would wait for this one.
    is_itself = isinstance(value, Array) and (value._source, value.name) == (
        source,
        path.strip("/"),
    )
    if source.is_transaction and (is_itself or is_dask(value)):
        return _set_aside(lazy, path)
    return nullcontext(lazy)


@contextmanager
def _set_aside(value: Lazy, path: str) -> Iterator[Lazy]:
    """A copy of `value` in a temporary file."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="chunkwell-"))
        store = Source(os.path.join(folder, "values.cw"), "x", "once", False)
        stack.callback(store.close)
        txn = store.begin(None, False)
        stack.callback(txn.close)
        Tree(txn).create_array(path, to_layout(path, infer(value)[1], value.shape, codec="lz4"))
        copy = Array(txn, path)
        assign(copy, Plan((), value.shape), value, Caster(copy.dtype, path))
        yield Lazy(copy)


def assign(array: Array, plan: Plan, values: NDArray[Any] | Lazy, caster: Caster) -> None:
    """Writes what `caster` has prepared to the elements that `plan` selects."""
    stored = array._selection_shape(plan.key)
    if isinstance(values, Lazy) and not plan.is_arranged_as(values.shape, stored):
        values = caster.prepare(values.whole())
    if isinstance(values, np.ndarray):
        if values.size == 1:
            array._write(plan.key, caster.contiguous(values).reshape(()))
            return
        values = plan.from_value(values, stored)
        if _is_one_write(values, array.dtype):
            array._write(plan.key, caster.contiguous(values))
            return
    # Slabs thinner than a block would each change every block that they cross.
    shape, blocks = array.shape, array._layout()["blocks"]
    grains = [blocks[i] if isinstance(plan.key[i], slice) else 1 for i in stored_axes(plan.key)]
    size = array.dtype.itemsize
    boxes = values.boxes(grains, size) if isinstance(values, Lazy) else slabs(stored, grains, size)
    with all_or_nothing(array._source):
        for box in boxes:
            array._write(narrow(plan.key, shape, box), caster.contiguous(values[box]))


def append(array: Array, axis: int, rows: NDArray[Any] | Lazy, caster: Caster) -> None:
    """Adds what `caster` has prepared at the end of `axis`: many rows, or one."""
    shape = array.shape
    others = shape[:axis] + shape[axis + 1 :]
    is_one_row = rows.shape == others
    added = (*others[:axis], 1, *others[axis:]) if is_one_row else rows.shape
    if added == (0,):
        return
    if len(added) != len(shape) or added[:axis] + added[axis + 1 :] != others:
        raise InvalidError(f"cannot append shape {added} to shape {shape} along axis {axis}")
    if isinstance(rows, np.ndarray) and _is_one_write(rows, array.dtype):
        array._append(caster.contiguous(rows).reshape(added), axis)
        return
    grown = (*others[:axis], shape[axis] + added[axis], *others[axis:])
    key = (*[slice(None)] * axis, shape[axis] if is_one_row else slice(shape[axis], None))
    with all_or_nothing(array._source):
        array._resize(grown)
        assign(array, Plan(key, grown), rows, caster)


def _is_one_write(values: NDArray[Any], dtype: np.dtype[Any]) -> bool:
    return values.size * dtype.itemsize <= _native.SLAB_BYTES
