"""Reduces any key that NumPy takes to integers, slices and flat arrays of points.

The native code walks all arrays of points together and puts their one axis where the first of them
stands. A `Plan` also knows how to get from that arrangement to NumPy's, and back.
"""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from chunkwell._errors import IndexingError, InvalidError, OutOfMemoryError
from chunkwell._native import SLAB_BYTES

Part: TypeAlias = int | slice | NDArray[np.int64]


class Plan:
    """How to serve one key on an array of one shape."""

    key: tuple[Part, ...]
    """One part for each axis."""
    shape: tuple[int, ...]
    """The shape of NumPy's result."""
    scalar: bool
    """Whether NumPy would give a scalar."""

    def __init__(self, key: Any, shape: tuple[int, ...]) -> None:
        parts = [_part(part) for part in (key if isinstance(key, tuple) else (key,))]
        self.scalar = len(parts) == len(shape) and all(isinstance(p, int) for p in parts)
        picks = [i for i, part in enumerate(parts) if isinstance(part, int | np.ndarray)]
        together = not picks or picks[-1] - picks[0] + 1 == len(picks)

        reduced: list[Any] = []
        lengths: list[int] = []
        place = None
        for part in _spread(parts, shape):
            if part is None:
                lengths.append(1)
                continue
            if isinstance(part, slice):
                lengths.append(len(_range(part, shape[len(reduced)])))
            elif place is None:
                place = len(lengths)
            reduced.append(part)

        # NumPy puts the axes of index arrays in their place if they stand together, else first.
        self._moved = 0
        arrays = [i for i, part in enumerate(reduced) if isinstance(part, np.ndarray)]
        if arrays:
            points = _broadcast([reduced[i] for i in arrays])
            for i, array in zip(arrays, points, strict=True):
                reduced[i] = np.require(array, np.int64, ["C", "A"]).reshape(-1)
            if not together:
                place = 0
                self._moved = sum(isinstance(part, slice) for part in reduced[: arrays[0]])
            lengths[place:place] = points[0].shape
        self.key, self.shape = tuple(reduced), tuple(lengths)

    def to_result(self, read: NDArray[Any]) -> Any:
        """NumPy's result, from what the native code read."""
        if self._moved:
            read = np.ascontiguousarray(np.moveaxis(read, self._moved, 0))
        return read[()] if self.scalar else read.reshape(self.shape)

    def from_value(self, value: NDArray[Any], stored: Sequence[int]) -> NDArray[Any]:
        """An assigned value, broadcast and arranged in the shape `stored` of the native code."""
        value = broadcast(value, self.shape)
        if not self._moved:
            return value.reshape(stored)
        order = [stored[self._moved], *stored[: self._moved], *stored[self._moved + 1 :]]
        return np.moveaxis(value.reshape(order), 0, self._moved)


def broadcast(value: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """`value` stretched to `shape` by the rules of assignment, without a copy."""
    extra = max(value.ndim - len(shape), 0)
    try:
        return np.broadcast_to(value.reshape(value.shape[extra:]), shape)
    except ValueError:
        raise InvalidError(f"cannot broadcast shape {value.shape} to shape {shape}") from None


def slabs(
    key: tuple[Part, ...],
    value: NDArray[Any],
    shape: Sequence[int],
    blocks: Sequence[int],
    size: int,
) -> Iterator[tuple[tuple[Part, ...], NDArray[Any]]]:
    """Cuts a write of elements of `size` bytes into small ones, along blocks where it can."""
    points = [i for i, part in enumerate(key) if isinstance(part, np.ndarray)]
    kept = [i for i, part in enumerate(key) if isinstance(part, slice) or i in points[:1]]
    # Slabs thinner than a block would each change every block that they cross.
    grains = [1 if axis in points else blocks[axis] for axis in kept]
    cut = next((cut for cut, grain in enumerate(grains) if value.shape[cut] > grain), None)
    if cut is None or value.size * size <= SLAB_BYTES:
        yield key, value
        return
    axis = kept[cut]
    part, length = key[axis], value.shape[cut]
    step = rows_per_slab(value.size // length * size, grains[cut])
    for start in range(0, length, step):
        piece, rows = list(key), slice(start, start + step)
        if isinstance(part, slice):
            span = _range(part, shape[axis])[rows]
            piece[axis] = slice(span.start, span.stop if span.stop >= 0 else None, span.step)
        else:
            for i in points:
                piece[i] = np.asarray(key[i])[rows]
        yield from slabs(tuple(piece), value[(slice(None),) * cut + (rows,)], shape, blocks, size)


def rows_per_slab(row_bytes: int, block_rows: int) -> int:
    """The whole blocks' worth of rows that make about one slab."""
    return max(SLAB_BYTES // max(row_bytes * block_rows, 1), 1) * block_rows


def index_array(indices: Any) -> NDArray[Any]:
    """`indices` as an array of integers or booleans."""
    try:
        array = np.asarray(indices)
    except ValueError as error:
        raise IndexingError(f"bad index: {error}") from None
    if array.size == 0 and not isinstance(indices, np.ndarray) and array.dtype.kind == "f":
        return array.astype(np.int64)
    if array.dtype.kind not in "biu":
        raise IndexingError(
            "an index must be an integer of at most 64 bits, a slice, ..., None, "
            f"or an array of integers or booleans, not {type(indices).__name__} of {array.dtype}"
        )
    if array.dtype.kind == "u" and array.size and int(array.max()) >= 1 << 63:
        raise IndexingError(f"index {array.max()} is out of bounds")
    return array


def _part(part: Any) -> Any:
    if part is None or part is ... or isinstance(part, slice):
        return part
    if not isinstance(part, bool) and hasattr(part, "__index__") and not hasattr(part, "shape"):
        return operator.index(part)
    array = index_array(part)
    if array.ndim > 0:
        return array
    if array.dtype.kind == "b":
        raise IndexingError(
            "a lone True or False is not supported as an index; use None for an axis"
        )
    return int(array)


def _spread(parts: list[Any], shape: tuple[int, ...]) -> Iterator[Any]:
    """`parts` with masks as points and `...` as slices: one for each axis, besides any None."""
    named = sum(_axes(part) for part in parts)
    ellipses = sum(part is ... for part in parts)
    if named > len(shape):
        raise IndexingError(f"too many indices: {named} for an array of {len(shape)} dimensions")
    if ellipses > 1:
        raise IndexingError("an index can have only one ellipsis")
    axis = 0
    for part in parts if ellipses else [*parts, ...]:
        count = len(shape) - named if part is ... else _axes(part)
        if part is ...:
            yield from [slice(None)] * count
        elif _is_mask(part):
            if part.shape != shape[axis : axis + count]:
                wanted = shape[axis : axis + count]
                raise IndexingError(f"a mask of shape {part.shape} cannot index axes of {wanted}")
            yield from part.nonzero()
        else:
            yield part
        axis += count


def _is_mask(part: Any) -> bool:
    return isinstance(part, np.ndarray) and part.dtype.kind == "b"


def _axes(part: Any) -> int:
    if part is None or part is ...:
        return 0
    return int(part.ndim) if _is_mask(part) else 1


def _range(part: slice, length: int) -> range:
    return range(*part.indices(length))


def _broadcast(arrays: list[NDArray[Any]]) -> Sequence[NDArray[Any]]:
    try:
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
    except ValueError:
        shapes = ", ".join(str(array.shape) for array in arrays)
        raise IndexingError(f"index arrays of shapes {shapes} do not broadcast together") from None
    try:
        return [np.ascontiguousarray(np.broadcast_to(array, shape)) for array in arrays]
    except MemoryError:
        raise OutOfMemoryError(f"cannot allocate {math.prod(shape):,} indices") from None
