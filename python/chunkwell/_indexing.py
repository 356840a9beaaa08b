"""Reduces any key that NumPy takes to integers, slices and flat arrays of points.

The native code walks all arrays of points together and puts their one axis where the first of them
stands. An array in a tuple of one acts on its own axis instead, as those of `np.ix_` do.
A `Plan` also knows how to get from that arrangement to NumPy's, and back.
"""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from chunkwell._errors import (
    IndexingError,
    InvalidError,
    LossyCastWarning,
    OutOfMemoryError,
    WrongTypeError,
    warn,
)
from chunkwell._native import SLAB_BYTES, Slabs
from chunkwell._tensors import from_tensor, is_tensor

Part: TypeAlias = int | slice | NDArray[np.int64] | tuple[NDArray[np.int64]]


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
        if together and _is_mesh([reduced[i] for i in arrays]):
            lengths[place:place] = [reduced[i].size for i in arrays]
            for i in arrays:
                reduced[i] = (_flat(reduced[i]),)
        elif arrays:
            points = _broadcast([reduced[i] for i in arrays])
            for i, array in zip(arrays, points, strict=True):
                reduced[i] = _flat(array)
            if not together:
                place = 0
                self._moved = sum(isinstance(part, slice) for part in reduced[: arrays[0]])
            lengths[place:place] = points[0].shape
        self.key, self.shape = tuple(reduced), tuple(lengths)

    def is_arranged_as(self, shape: Sequence[int], stored: Sequence[int]) -> bool:
        """Whether a value of `shape` needs nothing of `from_value`."""
        return not self._moved and tuple(shape) == self.shape == tuple(stored)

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


def stored_axes(key: tuple[Part, ...]) -> list[int]:
    """For each axis of what the native code reads, the array's axis that it runs along."""
    points = [i for i, part in enumerate(key) if isinstance(part, np.ndarray)]
    return [i for i, part in enumerate(key) if isinstance(part, slice | tuple) or i in points[:1]]


def slabs(lengths: Sequence[int], grains: Sequence[int], size: int) -> Iterator[tuple[slice, ...]]:
    """Cuts a box of elements of `size` bytes into slabs, which are whole numbers of `grains`."""
    return Slabs(lengths, grains, size, SLAB_BYTES)


def narrow(key: tuple[Part, ...], shape: Sequence[int], box: Sequence[slice]) -> tuple[Part, ...]:
    """The key for a box within what `key` selects from an array of `shape`."""
    parts = list(key)
    for axis, cut in zip(stored_axes(key), box, strict=True):
        part = key[axis]
        if isinstance(part, slice):
            span = _range(part, shape[axis])[cut]
            parts[axis] = slice(span.start, span.stop if span.stop >= 0 else None, span.step)
        elif isinstance(part, tuple):
            parts[axis] = (part[0][cut],)
        else:
            parts = [it[cut] if isinstance(it, np.ndarray) else it for it in parts]
    return tuple(parts)


def index_array(indices: Any) -> NDArray[Any]:
    """`indices` as an array of integers or booleans."""
    is_subclass = type(indices) is not np.ndarray and isinstance(indices, np.ndarray)
    if is_subclass and np.ma.is_masked(indices):
        message = "the mask of an index was ignored; use its filled() or compressed() first"
        warn(LossyCastWarning, message)
    try:
        array = from_tensor(indices) if is_tensor(indices) else np.asarray(indices)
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


def row_numbers(key: Any, length: int) -> int | slice | NDArray[np.int64]:
    """What `key` selects of `length` rows: one, a slice within them, or their numbers."""
    if isinstance(key, slice):
        rows = range(length)[key]
        if rows.step == 1:
            return slice(rows.start, max(rows.start, rows.stop), 1)
        return np.arange(rows.start, rows.stop, rows.step)
    indices = index_array(key)
    if indices.dtype.kind == "b":
        if indices.shape != (length,):
            raise IndexingError(f"a mask of shape {indices.shape} does not fit {length} rows")
        return np.flatnonzero(indices)
    if indices.ndim > 1:
        raise IndexingError(f"rows are selected by a flat list, not one of shape {indices.shape}")
    numbers = from_start(indices, length)
    return numbers if numbers.ndim else int(numbers)


def from_start(indices: NDArray[Any], length: int) -> NDArray[np.int64]:
    """A copy of `indices` with no negative one. One outside `length` is refused."""
    indices = indices.astype(np.int64)
    if (outside := (indices < -length) | (indices >= length)).any():
        raise IndexingError(f"index {indices[outside][0]} is out of bounds for length {length}")
    indices[indices < 0] += length
    return indices


def rows_key(rows: Any) -> slice | NDArray[np.int64] | bytes:
    """A choice of whole rows as the native code takes it for a deletion. A mask is its bytes."""
    if isinstance(rows, slice):
        return rows
    if isinstance(rows, tuple | str) or rows is ... or rows is None:
        forms = "an index, a slice, a list or a mask"
        raise WrongTypeError(f"only whole rows can be deleted, by {forms}, not {rows!r:.60}")
    if np.ma.is_masked(rows):
        raise IndexingError("the rows to delete have missing values; use filled() or compressed()")
    array = index_array(rows)
    is_mask = array.dtype.kind == "b"
    if array.ndim > 1 or (is_mask and array.ndim == 0):
        raise IndexingError(f"the rows to delete need one axis, and have the shape {array.shape}")
    return array.tobytes() if is_mask else _flat(array)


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


def _is_mesh(arrays: list[NDArray[Any]]) -> bool:
    """Whether several arrays each run along an axis of their own, in order, as from `np.ix_`."""
    return len(arrays) > 1 and all(
        array.ndim == len(arrays) and array.shape[axis] == array.size > 0
        for axis, array in enumerate(arrays)
    )


def _flat(indices: NDArray[Any]) -> NDArray[np.int64]:
    return np.require(indices, np.int64, ["C", "A"]).reshape(-1)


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
