"""Arrays that are not in memory, such as those of h5py, Zarr and Dask, and are read by slicing."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from chunkwell import _native
from chunkwell._errors import InvalidError
from chunkwell._indexing import slabs

# A guess at the size of an element of any length, which only sizes the pieces.
_ELEMENT_BYTES = 4 << 10
# The largest piece that is read so that it holds both whole chunks and whole blocks.
_PIECE_BYTES = 128 << 20


def is_sliceable(value: Any) -> bool:
    """Whether `value` has a NumPy type and a known shape, and is sliced by position."""
    kind = type(value)
    if isinstance(value, np.ndarray | np.generic) or not hasattr(kind, "__getitem__"):
        return False
    if hasattr(kind, "iloc") or not isinstance(getattr(value, "dtype", None), np.dtype):
        return False
    shape = getattr(value, "shape", None)
    return isinstance(shape, tuple) and all(isinstance(n, int | np.integer) for n in shape)


def is_dask(value: Any) -> bool:
    """Whether reading `value` runs Dask's tasks, as it also may for a variable of xarray."""
    return hasattr(type(value), "__dask_graph__") and value.__dask_graph__() is not None


def row_spans(array: _native.Array, size: int) -> Iterator[slice]:
    """Cuts the first axis into runs of about `size` bytes, or of one row."""
    start, length = 0, len(array)
    while start < length:
        end = max(array._end_within(start, size), start + 1)
        yield slice(start, end)
        start = end


class Lazy:
    """A sliceable array, of which only a piece at a time is in memory."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self.shape: tuple[int, ...] = tuple(map(int, array.shape))
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.itemsize: int = _ELEMENT_BYTES if array.dtype.kind in "OT" else array.dtype.itemsize

    def __getitem__(self, box: tuple[slice, ...]) -> Any:
        piece = self._array[box[0] if len(box) == 1 else box]
        # A masked array keeps its mask.
        piece = piece if hasattr(type(piece), "__dlpack__") else np.asanyarray(piece)
        shape = tuple(len(range(n)[part]) for n, part in zip(self.shape, box, strict=True))
        if tuple(piece.shape) != shape:
            kind = type(self._array).__name__
            raise InvalidError(f"a piece of this {kind} has shape {piece.shape}, not {shape}")
        return piece

    def first(self) -> Any:
        """The first element, as an array. Its type may differ from the one that was declared."""
        return self[(slice(1),) * self.ndim]

    def whole(self) -> Any:
        """All the elements."""
        if isinstance(self._array, _native.Array):
            return self._array[:] if self._array.packed else self._array._read(())
        if hasattr(self._array, "__array__") and not hasattr(type(self._array), "__dlpack__"):
            return np.asanyarray(self._array)
        return self[(slice(None),) * self.ndim]

    def is_small(self) -> bool:
        """Whether one slab holds it all."""
        if self.ndim == 0 or self.size == 0:
            return True
        if isinstance(self._array, _native.Array):
            return self._array._end_within(0, _native.SLAB_BYTES) == self.shape[0] > 1
        return self.size * self.itemsize <= _native.SLAB_BYTES

    def boxes(self, blocks: Sequence[int], size: int) -> Iterator[tuple[slice, ...]]:
        """The pieces to copy to an array of `blocks`, whose elements have `size` bytes."""
        array = self._array
        if not isinstance(array, _native.Array) or array.dtype.kind not in "OT":
            return slabs(self.shape, self._grains(blocks), max(size, self.itemsize))
        rest = (slice(None),) * (self.ndim - 1)
        return ((rows, *rest) for rows in row_spans(array, _native.SLAB_BYTES))

    def _grains(self, blocks: Sequence[int]) -> Sequence[int]:
        """The smallest piece that is worth reading."""
        native = isinstance(self._array, _native.Array)
        chunks: Any = getattr(self._array, "blocks" if native else "chunks", None)
        if not isinstance(chunks, tuple) or len(chunks) != self.ndim:
            return blocks
        # Dask lists the length of every chunk.
        own = [max(*n, 1) if isinstance(n, tuple) else int(n) for n in chunks]
        both = [math.ceil(block / n) * n for block, n in zip(blocks, own, strict=True)]
        size = math.prod(map(min, both, self.shape)) * self.itemsize
        return both if size <= _PIECE_BYTES else own
