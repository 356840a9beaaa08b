"""An array in a store. Its hot calls are native; the general forms of keys and values are here."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from chunkwell import _dtypes, _native
from chunkwell._access import all_or_nothing, natural, steady, writing
from chunkwell._attributes import Attributes
from chunkwell._errors import Error, IndexingError, InvalidError, WrongTypeError
from chunkwell._indexing import Plan, index_array, rows_per_slab, slabs

Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex]

_ITERATION_BYTES = 512 << 10


def to_shape(name: str, shape: Any) -> tuple[int, ...]:
    """A length, or a sequence of lengths, as a tuple."""
    if type(shape) is tuple:
        for length in shape:
            if type(length) is not int or not 0 <= length < 2**63:
                break
        else:
            return shape
    lengths = shape if np.iterable(shape) else (shape,)
    return tuple(natural(f"each length in {name}", length) for length in lengths)


class Array(_native.Array):
    """A chunked N-dimensional array that is indexed and assigned to as NumPy's are.

    A read gives a fresh, writable `numpy.ndarray`. The array shows what its store, snapshot or
    transaction sees now, so it follows appends and resizes. Each write is atomic.
    """

    __slots__ = ("__weakref__",)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._source, self.name)

    def __repr__(self) -> str:
        try:
            state = f"shape={self.shape} dtype={self.dtype} chunks={self.chunks} codec={self.codec}"
        except Error:
            state = "closed or dropped"
        return f"<chunkwell.Array {self.name!r} {state}>"

    def __bool__(self) -> bool:
        if self.size != 1:
            raise InvalidError("only an array of one element is true or false; use len() or size")
        return bool(self[...])

    def __iter__(self) -> Iterator[Any]:
        array = self._steady()
        length = len(array)
        row_bytes = array.nbytes // max(length, 1)
        # A transaction may change between any two rows, so it is never read ahead.
        step = 1 if self._source.is_transaction else max(_ITERATION_BYTES // (row_bytes + 8), 1)
        return (row for start in range(0, length, step) for row in array[start : start + step])

    def __reversed__(self) -> Iterator[Any]:
        array = self._steady()
        return (array[i] for i in reversed(range(len(array))))

    def __contains__(self, value: Any) -> bool:
        return any(np.any(row == value) for row in (self if self.ndim else [self[()]]))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise InvalidError("reading an array copies it; use its `view` to avoid that")
        return np.asarray(self._read(()), dtype=dtype)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size of the whole array in NumPy."""
        return self.size * self.dtype.itemsize

    @property
    def nbytes_stored(self) -> int:
        """The size of the stored blocks, after compression. It walks their keys."""
        return self._stored_bytes()

    @property
    def chunks(self) -> tuple[int, ...]:
        """The logical chunk shape, which Zarr and Dask go by."""
        return self._layout()["chunks"]

    @property
    def blocks(self) -> tuple[int, ...]:
        """The shape of the pieces that are stored and compressed."""
        return self._layout()["blocks"]

    @property
    def codec(self) -> str | None:
        """The compression, or None."""
        return self._layout()["codec"]

    @property
    def shuffle(self) -> bool:
        """Whether the elements' bytes are grouped before compression."""
        return self._layout()["shuffle"]

    @property
    def fill_value(self) -> Any:
        """What elements read as until they are written."""
        return _dtypes.fill_value(self._layout()["fill"], self.dtype)

    @property
    def dimension_names(self) -> tuple[str | None, ...] | None:
        """The names of the axes, if they were given."""
        return self._layout()["dimension_names"] or None

    @property
    def attrs(self) -> Attributes:
        """The array's attributes."""
        return Attributes(self._source, self.name)

    def take(
        self, indices: ArrayLike, *, axis: int = 0, out: NDArray[Any] | None = None
    ) -> NDArray[Any]:
        """The rows at `indices`, in that order, as one batched read.

        `out` receives them, and must have exactly their shape and type.
        """
        rows = index_array(indices)
        if rows.dtype.kind == "b":
            raise IndexingError("take needs integers; index the array itself with a mask")
        if out is not None and not isinstance(out, np.ndarray):
            raise WrongTypeError(f"out must be a NumPy array, not {type(out).__name__}")
        direct = out is not None and out.flags.c_contiguous and not out.dtype.hasobject
        if out is not None and direct and axis == 0 and rows.ndim == 1:
            self._take_into(np.ascontiguousarray(rows, np.int64), out)
            return out
        taken: NDArray[Any] = self[
            rows if axis == 0 else (slice(None),) * self._axis(axis) + (rows,)
        ]
        if out is None:
            return taken
        if (out.shape, out.dtype) != (np.shape(taken), self.dtype) or not out.flags.writeable:
            raise InvalidError(f"out must be writable, of shape {np.shape(taken)} and {self.dtype}")
        out[...] = taken
        return out

    def resize(self, shape: Shape, *more: SupportsIndex) -> None:
        """Give the array a new shape with as many axes. Elements keep their positions.

        New elements read as the fill value, and elements that are cut off are gone for good.
        """
        self._resize(to_shape("shape", (shape, *more) if more else shape))

    def _steady(self) -> "Array":
        return Array(steady(self._source), self.name)

    def _axis(self, axis: int) -> int:
        ndim = self.ndim
        if not -ndim <= axis < ndim:
            raise InvalidError(f"an array of {ndim} dimensions has no axis {axis}")
        return axis % ndim

    def _get(self, key: Any) -> Any:
        if key is ...:
            return self._read(())
        array = self._steady()
        plan = Plan(key, array.shape)
        return plan.to_result(array._read(plan.key))

    def _view(self, key: Any) -> Any:
        array = self._steady()
        plan = Plan(key, array.shape)
        view = array._lend(plan.key)
        view.flags.writeable = False
        return plan.to_result(view)

    def _set(self, key: Any, value: Any) -> None:
        with writing(self._source) as txn:
            array = Array(txn, self.name)
            shape, dtype = array.shape, array.dtype
            plan = Plan(key, shape)
            stored = array._selection_shape(plan.key)
            value = _dtypes.castable(value, dtype)
            if value.size == 1:
                array._write(plan.key, value.astype(dtype).reshape(()))
                return
            value = plan.from_value(value, stored)
            if value.size * dtype.itemsize <= _native.SLAB_BYTES:
                array._write(plan.key, np.asarray(value, dtype, order="C"))
                return
            with all_or_nothing(txn):
                for part, slab in slabs(plan.key, value, shape, array.blocks, dtype.itemsize):
                    array._write(part, np.asarray(slab, dtype, order="C"))

    def _append_any(self, rows: Any, axis: int) -> None:
        with writing(self._source) as txn:
            array = Array(txn, self.name)
            shape, dtype, axis = array.shape, array.dtype, array._axis(axis)
            rows = _dtypes.castable(rows, dtype)
            others = shape[:axis] + shape[axis + 1 :]
            if rows.shape == others:
                rows = np.expand_dims(rows, axis)
            elif rows.shape == (0,):
                return
            if rows.ndim != len(shape) or rows.shape[:axis] + rows.shape[axis + 1 :] != others:
                raise InvalidError(
                    f"cannot append shape {rows.shape} to shape {shape} along axis {axis}"
                )
            if rows.size * dtype.itemsize <= _native.SLAB_BYTES:
                array._append(np.asarray(rows, dtype, order="C"), axis)
                return
            step = rows_per_slab(math.prod(others) * dtype.itemsize, array.blocks[axis])
            with all_or_nothing(txn):
                for start in range(0, rows.shape[axis], step):
                    slab = rows[(slice(None),) * axis + (slice(start, start + step),)]
                    array._append(np.asarray(slab, dtype, order="C"), axis)
