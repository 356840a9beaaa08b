"""A batch of rows that differ in length."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from chunkwell import _display
from chunkwell._access import natural
from chunkwell._casts import Caster, infer
from chunkwell._dtypes import to_name, to_numpy
from chunkwell._errors import InvalidError, WrongTypeError
from chunkwell._indexing import row_numbers

RowShape = tuple[int | None, ...]


class Ragged:
    """Rows that differ in length, as one flat array and the places where they start.

    A ragged array gives one for a slice or a list of rows. `batch[i]` is row `i`, which is
    `values[offsets[i] : offsets[i + 1]]`, and a slice, a list or a mask gives another `Ragged`.
    """

    __module__ = "chunkwell"
    __slots__ = ("nulls", "offsets", "row_shape", "shapes", "values")

    values: NDArray[Any]
    """The elements of all rows, flat. Rows of several axes are in C order."""
    offsets: NDArray[np.int64]
    """Where each row starts in `values`, and then where the last one ends."""
    shapes: NDArray[np.int64] | None
    """The shape of each row, if rows have several axes."""
    nulls: NDArray[np.bool_] | None
    """True for each row that is None. Without it, no row is."""
    row_shape: tuple[int | None, ...]
    """The shape that the rows share, with None for each axis along which they may differ."""

    def __init__(
        self,
        values: ArrayLike,
        offsets: ArrayLike,
        *,
        shapes: ArrayLike | None = None,
        nulls: ArrayLike | None = None,
    ) -> None:
        if np.ma.is_masked(values):
            raise InvalidError("only whole rows can be null, and the values are masked")
        self.values, self.offsets = np.asarray(values), _integers("offsets", offsets, 1)
        self.shapes = None if shapes is None else _integers("shapes", shapes, 2)
        self.nulls = None if nulls is None else np.asarray(nulls, bool)
        if self.values.ndim != 1:
            raise InvalidError(f"values must be flat, not of shape {self.values.shape}")
        sizes, ends = np.diff(self.offsets), self.offsets[[0, -1]] if self.offsets.size else ()
        if tuple(ends) != (0, len(self.values)) or (sizes < 0).any():
            raise InvalidError(
                f"offsets must rise from 0 to {len(self.values)}, the values' length"
            )
        if self.nulls is not None and (self.nulls.shape != sizes.shape or sizes[self.nulls].any()):
            raise InvalidError("nulls must have a flag for each row, and a null row no values")
        self.row_shape = (None,)
        if self.shapes is not None:
            present = slice(None) if self.nulls is None else ~self.nulls
            if len(self.shapes) != len(sizes) or (self.shapes.prod(1) != sizes)[present].any():
                raise InvalidError(
                    "shapes must have a line for each row, whose product is its size"
                )
            self.row_shape = _common_shape(self.shapes[present])

    @classmethod
    def _of(cls, values: Any, offsets: Any, shapes: Any, nulls: Any, row_shape: RowShape) -> Self:
        """Takes parts that are known to fit together."""
        batch = object.__new__(cls)
        batch.values, batch.offsets, batch.shapes = values, offsets, shapes
        batch.nulls, batch.row_shape = nulls, row_shape
        return batch

    @classmethod
    def from_rows(cls, rows: Iterable[Any], dtype: DTypeLike | None = None) -> Self:
        """Join arrays, lists or None. A value that `dtype` would change is refused."""
        rows = list(rows)
        name = _common_type(rows) if dtype is None else to_name(dtype)
        return cls._joined(rows, Caster(to_numpy(name), "", strict=True))

    @classmethod
    def _joined(
        cls, rows: Sequence[Any], caster: Caster, row_shape: RowShape | None = None, first: int = 0
    ) -> Self:
        """Casts and joins rows, which must have `row_shape`. Errors count rows from `first`."""
        if row_shape in (None, (None,)) and (batch := cls._of_lists(rows, caster)) is not None:
            return batch
        arrays = [cast_row(row, caster, number) for number, row in enumerate(rows, first)]
        present = [array for array in arrays if array is not None]
        rank = max([1, *(it.ndim for it in present)]) if row_shape is None else len(row_shape)
        wanted = (None,) * rank if row_shape is None else row_shape
        empty = tuple(length or 0 for length in wanted)
        shapes = [
            empty if array is None else _fitted(array.shape, wanted, number)
            for number, array in enumerate(arrays, first)
        ]
        values = np.concatenate([caster.cast([]), *(array.ravel() for array in present)])
        offsets = _offsets([0 if array is None else array.size for array in arrays])
        nulls = np.array([it is None for it in arrays]) if len(present) < len(arrays) else None
        lines = np.array(shapes, np.int64).reshape(-1, rank) if rank > 1 else None
        if row_shape is None and lines is not None:
            wanted = _common_shape(lines if nulls is None else lines[~nulls])
        return cls._of(values, offsets, lines, nulls, wanted)

    @classmethod
    def _of_lists(cls, rows: Sequence[Any], caster: Caster) -> Self | None:
        """Flat lists need only one cast. Anything else, and any mistake, is left to the caller."""
        if not set(map(type, rows)) <= {list, tuple, range}:
            return None
        try:
            values = caster.cast([item for row in rows for item in row])
        except (InvalidError, WrongTypeError, OverflowError):
            return None
        offsets = _offsets(list(map(len, rows)))
        return cls._of(values, offsets, None, None, (None,)) if values.ndim == 1 else None

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self.values, self.offsets, self.shapes, self.nulls, self.row_shape)

    def __repr__(self) -> str:
        def describe() -> str:
            shape = (len(self), *self.row_shape)
            return f" shape={shape} dtype={self.dtype} values={len(self.values)}"

        return _display.line("chunkwell.Ragged", describe)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[Any]:
        return map(self._row, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        """A row, as a view of `values`, or the `Ragged` of several."""
        rows = row_numbers(key, len(self))
        if isinstance(rows, int):
            return self._row(rows)
        sizes = np.diff(self.offsets)[rows]
        offsets = _offsets(sizes)
        if isinstance(rows, slice) and rows.step == 1:
            values = self.values[self.offsets[rows.start] :][: offsets[-1]]
        else:
            shifts = np.repeat(self.offsets[:-1][rows] - offsets[:-1], sizes)
            values = self.values[np.arange(offsets[-1]) + shifts]
        shapes, nulls = (None if it is None else it[rows] for it in (self.shapes, self.nulls))
        return self._of(values, offsets, shapes, nulls, self.row_shape)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Ragged):
            return NotImplemented
        return len(self) == len(other) and all(
            a is b if a is None or b is None else np.array_equal(a, b)
            for a, b in zip(self, other, strict=True)
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NoReturn:
        raise WrongTypeError("rows that differ in length are not one array; use padded() or values")

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        return self.values.dtype

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The length of each row along its first ragged axis. That of a null is 0."""
        if self.shapes is None:
            return self.offsets[1:] - self.offsets[:-1]
        return self.shapes[:, self.row_shape.index(None)]

    def tolist(self) -> list[Any]:
        """The rows as Python's lists, or None."""
        return [None if row is None else row.tolist() for row in self]

    def padded(
        self, value: Any = 0, length: SupportsIndex | None = None, *, truncate: bool = False
    ) -> NDArray[Any]:
        """One array of all rows, with `value` after each.

        The first ragged axis gets `length`, or that of the longest row. A longer row is refused,
        unless `truncate` cuts it. If a row is null, the array is a masked one.
        """
        lengths, length = self.lengths, self._padded_length(length, truncate)
        filler = Caster(self.dtype, "", strict=True).cast(value)
        if self.shapes is None:
            out = np.full((len(self), length), filler, self.dtype)
            values = self.values
            if lengths.max(initial=0) > length:
                places = np.arange(len(values)) - np.repeat(self.offsets[:-1], lengths)
                values = values[places < length]
            out[np.arange(length) < lengths[:, None]] = values
        else:
            most = self.shapes.max(0, initial=0).tolist()
            shape = [it if n is None else n for it, n in zip(most, self.row_shape, strict=True)]
            shape[self.row_shape.index(None)] = length
            out = np.full((len(self), *shape), filler, self.dtype)
            for line, row in zip(out, self, strict=True):
                if row is not None:
                    corner = tuple(map(slice, map(min, row.shape, shape)))
                    line[corner] = row[corner]
        return masked(out, self.nulls) if self.nulls is not None and self.nulls.any() else out

    def _padded_length(self, length: SupportsIndex | None, truncate: bool) -> int:
        longest = int(self.lengths.max(initial=0))
        length = longest if length is None else natural("length", length)
        if longest > length and not truncate:
            raise InvalidError(
                f"row {self.lengths.argmax()} has length {longest}, which is more than {length}; "
                "pass truncate=True to cut it"
            )
        return length

    def _row(self, index: int) -> Any:
        if self.nulls is not None and self.nulls[index]:
            return None
        row = self.values[self.offsets[index] : self.offsets[index + 1]]
        return row if self.shapes is None else row.reshape(self.shapes[index].tolist())


def masked(rows: NDArray[Any], nulls: NDArray[np.bool_]) -> NDArray[Any]:
    """`rows` with a mask over every element of the null ones."""
    mask = np.zeros(rows.shape, bool)
    mask[nulls] = True
    return np.ma.MaskedArray(rows, mask)


def cast_row(row: Any, caster: Caster, number: int) -> NDArray[Any] | None:
    """A row as an array, or None if it is null or wholly masked. An error names it."""
    if row is None:
        return None
    if type(row) is not np.ndarray and np.ma.is_masked(row) and np.ma.getmaskarray(row).all():
        return None
    try:
        return caster.cast(row)
    except (InvalidError, WrongTypeError) as error:
        raise type(error)(f"row {number}: {error}") from None
    except OverflowError as error:
        raise InvalidError(f"row {number}: {error}") from None


def _fitted(shape: tuple[int, ...], wanted: RowShape, number: int) -> tuple[int, ...]:
    """The shape of a row, if it is one of `wanted`. An empty list is an empty row of any rank."""
    if shape == (0,) and None in wanted:
        return tuple(length or 0 for length in wanted)
    pairs = zip(shape, wanted, strict=False)
    if len(shape) != len(wanted) or any(length not in (None, it) for it, length in pairs):
        hint = "; to give one row, put it in a list" * (len(shape) == len(wanted) - 1)
        raise InvalidError(f"row {number} has shape {shape}, but rows have shape {wanted}{hint}")
    return shape


def _common_type(rows: list[Any]) -> str:
    """The type that suits all rows. Empty lists have no say."""
    present = [row for row in rows if row is not None and row is not np.ma.masked]
    typed = [row for row in present if hasattr(row, "dtype") or np.size(row)]
    names = {infer(row)[1] for row in typed}
    if names & {"text", "bytes"}:
        raise WrongTypeError("ragged rows hold numbers; keep other lists with dtype='json'")
    if names == {"int64", "uint64"}:
        return "uint64"  # NumPy would make floats of them.
    try:
        return to_name(np.result_type(*map(to_numpy, names))) if names else "float64"
    except TypeError:
        raise WrongTypeError(f"no one type holds rows of {sorted(names)}") from None


def _common_shape(shapes: NDArray[np.int64]) -> RowShape:
    """The lengths that all of `shapes` share. If they are all equal, the first axis is ragged."""
    shared = [int(it[0]) if it.size and it[0] and (it == it[0]).all() else None for it in shapes.T]
    return tuple(shared) if None in shared else (None, *shared[1:])


def _offsets(sizes: Any) -> NDArray[np.int64]:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    offsets[1:] = np.cumsum(sizes)
    return offsets


def _integers(name: str, given: ArrayLike, rank: int) -> NDArray[np.int64]:
    array = np.asarray(given)
    if array.ndim != rank or (array.size and (array.dtype.kind not in "iu" or array.min() < 0)):
        raise InvalidError(f"{name} must be an array of {rank} axes of integers from 0 up")
    return array.astype(np.int64, copy=False)
