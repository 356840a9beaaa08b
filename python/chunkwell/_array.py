"""An array in a store. Its hot calls are native; the general forms of keys and values are here."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import date, timedelta
from numbers import Number
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from chunkwell import _display, _dtypes, _native, _packed, _rows
from chunkwell._access import natural, steady, writing
from chunkwell._attributes import Attributes
from chunkwell._casts import Caster
from chunkwell._contents import array_rows, array_text, title_of
from chunkwell._errors import IndexingError, InvalidError, Warning, WrongTypeError, warn
from chunkwell._indexing import Plan, index_array, rows_key
from chunkwell._layout import Shape
from chunkwell._lazy import row_spans
from chunkwell._tensors import CPU, from_tensor, is_tensor, to_capsule
from chunkwell._writes import append, assign, readable

_ITERATION_BYTES = 512 << 10
_SCALARS = (Number, str, bytes, date, timedelta, np.generic)


class Array(_native.Array):
    """A chunked N-dimensional array that is indexed and assigned to as NumPy's are.

    A read gives a fresh, writable `numpy.ndarray`. The array shows what its store, snapshot or
    transaction sees now, so it follows appends and resizes. Each write is atomic.
    A value that does not fit the type is cast as NumPy would, with a `LossyCastWarning`.

    A packed array is read and written by rows, and refuses such a value. A batch of ragged rows is
    a `Ragged`, a null is None, and a batch of numbers that may be null is a masked array.
    """

    __slots__ = ("__weakref__",)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._source, self.name)

    def __repr__(self) -> str:
        title = f"chunkwell.Array {_display.quoted(self.name)}"
        return _display.line(title, lambda: f" {array_text(self)}")

    def _repr_html_(self) -> str:
        return _display.table(title_of("Array", self), array_rows(self))

    def __bool__(self) -> bool:
        if self.size != 1:
            raise InvalidError("only an array of one element is true or false; use len() or size")
        return bool(self[...])

    def __iter__(self) -> Iterator[Any]:
        array = self._steady()
        length = len(array)
        # A transaction may change between any two rows, so it is never read ahead.
        if self._source.is_transaction:
            return (array[i] for i in range(length))
        batches = (array[rows] for rows in row_spans(array, _ITERATION_BYTES))
        if array.packed:
            rows = (row for batch in batches for row in _rows.items(batch))
            return (row.copy() if isinstance(row, np.ndarray) else row for row in rows)
        if array.ndim == 1:
            return (element for batch in batches for element in batch)
        # A row that is kept must not keep its whole batch in memory.
        return (row.copy() if len(batch) > 1 else row for batch in batches for row in batch)

    def __reversed__(self) -> Iterator[Any]:
        array = self._steady()
        return (array[i] for i in reversed(range(len(array))))

    def __contains__(self, value: Any) -> bool:
        return any(np.any(row == value) for row in (self if self.ndim else [self[()]]))

    def __eq__(self, other: object) -> Any:
        return self._compare(operator.eq, other)

    def __ne__(self, other: object) -> Any:
        return self._compare(operator.ne, other)

    __hash__ = object.__hash__

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise InvalidError("reading an array copies it; use its `view` to avoid that")
        return np.asarray(self._dense(), dtype=dtype)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A copy of the whole array, for `torch.from_dlpack` and its like."""
        if copy is False:
            raise BufferError("reading an array copies it")
        options = {"stream": stream, "max_version": max_version, "dl_device": dl_device}
        return to_capsule(self._dense(), **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements. For a ragged array it reads them all."""
        if None not in self.shape:
            return math.prod(self.shape)
        array = self._steady()
        return sum(len(array[rows].values) for rows in row_spans(array, _native.SLAB_BYTES))

    @property
    def nbytes(self) -> int:
        """The size of the whole array in NumPy."""
        return self.size * self.dtype.itemsize

    @property
    def nbytes_stored(self) -> int:
        """The size of the stored blocks, after compression. It walks their keys."""
        return self._stored_bytes()

    @property
    def chunks(self) -> tuple[Any, ...]:
        """The logical chunk shape, which Zarr and Dask go by."""
        return self._ragged_as_none(self._layout()["chunks"])

    @property
    def blocks(self) -> tuple[Any, ...]:
        """The shape of the pieces that are stored and compressed. Packed blocks differ in rows."""
        blocks = self._layout()["blocks"]
        return (None, *self.shape[1:]) if self.packed else blocks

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
        layout = self._layout()
        if layout["dtype"] == "json":
            return None
        return _dtypes.fill_value(layout["fill"], _dtypes.to_numpy(layout["dtype"]))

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
        if out is not None and self.packed and self.dtype.kind not in "OT":
            raise InvalidError("out cannot hold ragged rows or nulls; leave it out")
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

    def delete(self, rows: SupportsIndex | slice | ArrayLike) -> int:
        """Delete rows, as `del array[rows]` does, and return how many. Later rows move up.

        `rows` is an index, a slice, indices in any order, or a mask.
        """
        return self._delete(rows_key(rows))

    def resize(self, shape: Shape, *more: SupportsIndex) -> None:
        """Give the array a new shape with as many axes. Elements keep their positions.

        New elements read as the fill value, and elements that are cut off are gone for good.
        A packed array changes only its number of rows, and new ragged rows are empty.
        """
        is_sequence = not more and np.iterable(shape)
        given: Any = shape if is_sequence else (shape, *more)
        lengths = [n if n is None else natural("each length in shape", n) for n in given]
        self._resize(lengths, not (is_sequence or more))

    def _ragged_as_none(self, lengths: tuple[int, ...]) -> tuple[int | None, ...]:
        return tuple(None if n is None else it for it, n in zip(lengths, self.shape, strict=True))

    def _dense(self) -> NDArray[Any]:
        """The whole array as a plain one."""
        if not self.packed:
            return self._read(())
        if None in self.shape:
            raise WrongTypeError("ragged rows are not one array; use x[:].padded()")
        if np.ma.is_masked(whole := self[:]):
            raise InvalidError("a plain array cannot hold nulls; use x[:], which is a masked one")
        return np.asarray(whole)

    def _steady(self) -> "Array":
        return Array(steady(self._source), self.name)

    def _axis(self, axis: int) -> int:
        ndim = self.ndim
        if not -ndim <= axis < ndim:
            raise InvalidError(f"an array of {ndim} dimensions has no axis {axis}")
        return axis % ndim

    def _still(self) -> AbstractContextManager[_native.Source]:
        """A source that stays as it is for a call of several steps, whatever other threads do."""
        source = self._source
        return writing(source) if source.is_transaction else nullcontext(source.pin())

    def _compare(self, compare: Callable[[Any, Any], Any], other: Any) -> Any:
        if isinstance(other, Array):
            # Lists and weak references find an array by `==`, and need a plain answer.
            if other is not self:
                warn(Warning, "two stored arrays are compared by identity; use a[...] == b")
            return NotImplemented
        if isinstance(other, str | bytes) and self.dtype.kind not in "SUTOV":
            return NotImplemented
        if not isinstance(other, _SCALARS):
            other = from_tensor(other) if is_tensor(other) else other
            is_array = isinstance(other, Sequence) or hasattr(other, "__array__")
            return compare(self[...], other) if is_array else NotImplemented
        with self._still() as source:
            array = Array(source, self.name)
            if array.ndim == 0 or array.packed:
                return compare(array[...], other)
            result = np.empty(array.shape, bool)
            for rows in row_spans(array, _native.SLAB_BYTES):
                result[rows] = compare(array[rows], other)
            return result

    def _get(self, key: Any) -> Any:
        if key is ... and not self.packed:
            return self._read(())
        with self._still() as source:
            array = Array(source, self.name)
            if array.packed:
                return _packed.get(array, key)
            plan = Plan(key, array.shape)
            return plan.to_result(array._read(plan.key))

    def _view(self, key: Any) -> Any:
        with self._still() as source:
            array = Array(source, self.name)
            if array.packed:
                return _packed.copy_of_view(array, key)
            plan = Plan(key, array.shape)
            view = array._borrow(plan.key)
        view.flags.writeable = False
        return plan.to_result(view)

    def _set(self, key: Any, value: Any) -> None:
        if self.packed:
            return _packed.assign(self._source, self.name, key, value)
        with readable(value, self._source, self.name) as value, writing(self._source) as txn:
            array = Array(txn, self.name)
            plan, caster = Plan(key, array.shape), Caster(array.dtype, self.name)
            assign(array, plan, caster.prepare(value), caster)

    def _append_any(self, rows: Any, axis: int) -> None:
        if self.packed:
            if self._axis(axis) != 0:
                raise InvalidError("a packed array grows only along its first axis")
            return _packed.append(self._source, self.name, rows)
        with readable(rows, self._source, self.name) as rows, writing(self._source) as txn:
            array = Array(txn, self.name)
            axis, caster = array._axis(axis), Caster(array.dtype, self.name)
            append(array, axis, caster.prepare(rows), caster)
