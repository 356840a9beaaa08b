"""Numbered samples in one fixed snapshot."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from chunkwell._array import Array
from chunkwell._collate import register_bfloat16
from chunkwell._errors import IndexingError, InvalidError, SamplingWarning, WrongTypeError, warn
from chunkwell._native import Samples, Source
from chunkwell._table import Key, Table, key_bytes

_SAMPLES_PER_STEP = 64
_BYTES_PER_STEP = 16 << 20


class Dataset:
    """The samples of a table, an array, or several of equal length, as they are now.

    Item `i` of a table is its `i`-th value in key order, or `transform(key, value)`; `prefix`
    keeps only the keys that start with it. Item `i` of an array is its row, or `transform(row)`.
    Item `i` of a tuple is a tuple of those values and rows, or `transform(*that)`.
    A slice, a list of indices or a mask gives a list of items.

    It holds one snapshot and no list of keys. It survives `fork`, pickle and the closing of its
    store, and PyTorch's DataLoader reads each of its batches with one batched read.
    """

    def __init__(
        self,
        source: Table | Array | Sequence[Table | Array],
        transform: Callable[..., Any] | None = None,
        *,
        prefix: Key | None = None,
    ) -> None:
        self._single = not isinstance(source, tuple | list)
        parts: list[Any] = list(source) if isinstance(source, tuple | list) else [source]
        if not parts or not all(isinstance(part, Table | Array) for part in parts):
            raise WrongTypeError(
                "a dataset needs a store from chunkwell.open, a table, an array, or a tuple of them"
            )
        if transform is not None and not callable(transform):
            raise WrongTypeError(f"transform must be a function, not {type(transform).__name__}")
        if prefix is not None and not any(isinstance(part, Table) for part in parts):
            raise InvalidError("a prefix selects keys, and arrays have none")
        pins: dict[Source, Source] = {part._source: part._source.pin() for part in parts}
        self._parts = [
            (Table if isinstance(part, Table) else Array)(pins[part._source], part.name)
            for part in parts
        ]
        self._prefix = b"" if prefix is None else key_bytes(prefix)
        self._keyed = self._single and isinstance(source, Table)
        if transform is not None or not callable(getattr(type(self), "transform", None)):
            self.transform = transform
        self._open()
        if self._length == 0:
            warn(SamplingWarning, f"this dataset is empty: {_why_empty(self._parts[0], prefix)}")
        self._check_keys()

    def _open(self) -> None:
        self._samples = Samples(self._parts, self._prefix)
        self._length = len(self._samples)
        self._has_bfloat16 = any(
            isinstance(part, Array) and part.dtype.name == "bfloat16" for part in self._parts
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_samples"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open()

    def __repr__(self) -> str:
        return (
            f"<chunkwell.Dataset of {len(self):,} samples in {str(self._parts[0]._source.path)!r}>"
        )

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: SupportsIndex | slice | Sequence[int] | NDArray[Any]) -> Any:
        if type(index) is int or (indices := self._many(index)) is None:
            return self._read((index,))[0]
        # A subclass's `__getitem__` is the caller, and must not be applied twice.
        if self._overrides("__getitem__") or not self._overrides("__getitems__"):
            return self._read(indices, apart=True)
        return self.__getitems__(indices)

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[Any]:
        """The items at `indices`, from one batched read. Their rows share one array."""
        if not self._overrides("__getitem__") or self._overrides("__getitems__"):
            return self._read(indices if isinstance(indices, list | np.ndarray) else list(indices))
        try:
            return [self[index] for index in indices]
        except StopIteration as error:
            raise RuntimeError("the dataset's __getitem__ raised StopIteration") from error

    def __iter__(self) -> Iterator[Any]:
        return self._stream(range(len(self)))

    def __reversed__(self) -> Iterator[Any]:
        return self._stream(range(len(self))[::-1])

    def _stream(self, indices: range) -> Iterator[Any]:
        is_plain = not (self._overrides("__getitem__") or self._overrides("__getitems__"))
        while indices:
            size = self._samples.nbytes(indices[0]) if indices[0] < self._length else 0
            count = max(min(_SAMPLES_PER_STEP, _BYTES_PER_STEP // max(size, 1)), 1)
            step, indices = indices[:count], indices[count:]
            yield from self._read(step, apart=True) if is_plain else self.__getitems__(step)

    def _overrides(self, method: str) -> bool:
        kind = type(self)
        return kind is not Dataset and getattr(kind, method) is not getattr(Dataset, method)

    def _many(self, key: Any) -> Any:
        """The indices that `key` stands for, unless it is a single one."""
        if isinstance(key, slice):
            return range(len(self))[key]
        if isinstance(key, range):
            return key
        if not isinstance(key, list) and (getattr(key, "ndim", 0) == 0 or _is_index(key)):
            return None
        indices = np.asarray(key)
        if indices.dtype != bool:
            return key
        if indices.shape != (len(self),):
            raise IndexingError(f"a mask of shape {indices.shape} cannot index {len(self)} samples")
        return np.flatnonzero(indices)

    def _read(self, indices: Any, apart: bool = False) -> list[Any]:
        """The items at `indices`. With `apart`, holding one does not hold the others' memory."""
        columns = self._samples.read(indices, self._keyed and self.transform is not None)
        if self._has_bfloat16:
            # PyTorch may have been imported since the array was opened.
            register_bfloat16()
        if not self._single:
            self._check_keys()
        if apart:
            columns = [
                [row.copy() for row in column] if getattr(column, "ndim", 1) > 1 else column
                for column in columns
            ]
        return self._items(columns, indices.__getitem__)

    def _check_keys(self) -> None:
        if mismatch := self._samples.take_mismatch():
            warn(SamplingWarning, f"tables are paired by position, and {mismatch}")

    def _items(self, columns: list[Any], index_at: Callable[[int], Any]) -> list[Any]:
        transform = self.transform
        if transform is None:
            return list(columns[0] if self._single else zip(*columns, strict=True))
        items: list[Any] = []
        try:
            for row in columns[0] if self._keyed else zip(*columns, strict=True):
                items.append(transform(*row))
        except StopIteration as error:
            # Passed on as it is, it would look like the end of the epoch.
            sample = self._describe(index_at(len(items)))
            raise RuntimeError(f"the transform of {sample} raised StopIteration") from error
        except Exception as error:
            error.add_note(f"in the transform of {self._describe(index_at(len(items)))}")
            raise
        return items

    def _describe(self, index: SupportsIndex) -> str:
        index = operator.index(index) % self._length
        for part in self._parts:
            if isinstance(part, Table):
                return f"sample {index}, key {part.nth(part.rank(self._prefix) + index)[0]!r}"
        return f"sample {index}"


def _is_index(key: Any) -> bool:
    try:
        operator.index(key)
    except TypeError:
        return False
    return True


def _why_empty(part: Table | Array, prefix: Key | None) -> str:
    if isinstance(part, Array):
        return f"the array {part.name!r} has no rows"
    if len(part) > 0:
        return f"no key starts with {prefix!r}"
    if part.name:
        return f"the table {part.name!r} has no keys"
    return "the store has no keys of its own; pass one of its arrays or named tables to read that"
