"""Numbered samples in one fixed snapshot, and a loader that reads their batches ahead."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any, SupportsIndex

from chunkwell._access import natural
from chunkwell._array import Array
from chunkwell._errors import InvalidError, WrongTypeError
from chunkwell._native import Samples, Source
from chunkwell._sampler import Sampler
from chunkwell._table import Key, Table, key_bytes

_SAMPLES_PER_STEP = 64


class Dataset:
    """The samples of a table, an array, or several of equal length, as they are now.

    Item `i` of a table is its `i`-th value in key order, or `transform(key, value)`; `prefix`
    keeps only the keys that start with it. Item `i` of an array is its row, or `transform(row)`.
    Item `i` of a tuple is a tuple of those values and rows, or `transform(*that)`.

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
        if any(isinstance(part, Array) and part.ndim == 0 for part in parts):
            raise InvalidError("a 0-dimensional array has no rows")
        pins: dict[Source, Source] = {part._source: part._source.pin() for part in parts}
        self._parts = [
            (Table if isinstance(part, Table) else Array)(pins[part._source], part.name)
            for part in parts
        ]
        self._prefix = b"" if prefix is None else key_bytes(prefix)
        self._keyed = self._single and isinstance(source, Table)
        self.transform = transform
        self._open()

    def _open(self) -> None:
        self._samples = Samples(self._parts, self._prefix)
        lengths = self._samples.lengths()
        if len(set(lengths)) > 1:
            raise InvalidError(f"the parts of a dataset must be equally long, not {lengths}")
        self._length = lengths[0]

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

    def __getitem__(self, index: SupportsIndex) -> Any:
        return self._items(self._samples.read((index,), self._wants_keys))[0]

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[Any]:
        """The items at `indices`, from one batched read."""
        if self._is_customised:
            return [self[index] for index in indices]
        return self._items(self._samples.read(indices, self._wants_keys))

    def __iter__(self) -> Iterator[Any]:
        for start in range(0, len(self), _SAMPLES_PER_STEP):
            yield from self.__getitems__(range(start, min(start + _SAMPLES_PER_STEP, len(self))))

    @property
    def _is_customised(self) -> bool:
        """Whether a subclass has its own `__getitem__`, which a batched read would bypass."""
        kind = type(self)
        return kind.__getitem__ is not Dataset.__getitem__ and (
            kind.__getitems__ is Dataset.__getitems__
        )

    @property
    def _wants_keys(self) -> bool:
        return self._keyed and self.transform is not None

    def _items(self, columns: list[Any]) -> list[Any]:
        if self.transform is None:
            return list(columns[0] if self._single else zip(*columns, strict=True))
        rows = columns[0] if self._keyed else zip(*columns, strict=True)
        return [self.transform(*row) for row in rows]


class Loader:
    """Batches of a dataset, read ahead on background threads. It needs no PyTorch.

    A batch of a table is a list of values, of an array one NumPy array, and of a tuple a tuple of
    those. With a transform, which runs in the caller's thread, it is a list of the results.

    `sampler` is a `Sampler`, whose `state_dict` then counts exactly the batches yielded, or any
    finite iterable of indices; without one the order is ascending. Batches that wait to be taken
    hold at most `memory` bytes, except that one batch is always read.
    """

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int = 1,
        sampler: Iterable[SupportsIndex] | None = None,
        *,
        drop_last: bool = False,
        threads: int = 2,
        memory: int = 256 << 20,
    ) -> None:
        if not isinstance(dataset, Dataset):
            raise WrongTypeError(f"a loader needs a Dataset, not {type(dataset).__name__}")
        if type(dataset).__getitem__ is not Dataset.__getitem__:
            raise WrongTypeError("a loader would bypass this __getitem__; give a transform instead")
        self.dataset = dataset
        self.sampler = Sampler(dataset, 0, 0, 1, shuffle=False) if sampler is None else sampler
        self.batch_size = natural("batch_size", batch_size, 1)
        self.drop_last = bool(drop_last)
        self._limits = natural("threads", threads, 1), natural("memory", memory)

    def __len__(self) -> int:
        if not isinstance(self.sampler, Sized):
            raise WrongTypeError("the loader has no length, because its sampler has none")
        full, rest = divmod(len(self.sampler), self.batch_size)
        return full + (rest > 0 and not self.drop_last)

    def __iter__(self) -> Iterator[Any]:
        sampler = self.sampler
        if not isinstance(sampler, Sampler) or type(sampler).__iter__ is not Sampler.__iter__:
            yield from self._batches(sampler)
            return
        with sampler._passing() as current:
            for batch in self._batches(current.order):
                current.taken = min(current.taken + self.batch_size, len(current.order))
                yield batch

    def _batches(self, order: Any) -> Iterator[Any]:
        data = self.dataset
        options = self.batch_size, self.drop_last, *self._limits
        for columns in data._samples.load(order, data._wants_keys, options):
            if data.transform is not None:
                yield data._items(columns)
            else:
                yield columns[0] if data._single else tuple(columns)
