"""A loader that reads a dataset's batches ahead."""

import sys
from collections.abc import Iterable, Iterator, Sized
from itertools import islice
from typing import Any, SupportsIndex

import numpy as np

from chunkwell import _dataset
from chunkwell._access import natural
from chunkwell._dataset import Dataset
from chunkwell._errors import WrongTypeError
from chunkwell._forms import Fetched
from chunkwell._native import Batches, Order
from chunkwell._sampler import Sampler

_BATCHES_PER_FEED = 32


class Loader:
    """Batches of a dataset, read ahead on background threads. It needs no PyTorch.

    A batch of a table is a list of values, of an array one NumPy array, and of a tuple a tuple of
    those. With a transform, which runs in the caller's thread, it is a list of the results.

    `sampler` is a `Sampler`, whose `state_dict` then counts exactly the batches yielded, or any
    iterable of indices, even an endless one; without one the order is ascending. Batches that wait
    to be taken hold at most `memory` bytes, except that one batch is always read.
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
        if method := dataset._bypassed():
            raise WrongTypeError(f"a loader would bypass this {method}; give a transform instead")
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
        current = sampler._begin()
        with sampler._passing(current):
            for batch in self._batches(current.order):
                current.check()
                current.taken = min(current.taken + self.batch_size, len(current.order))
                yield batch

    def _batches(self, order: Any) -> Iterator[Any]:
        data = self.dataset
        options = self.batch_size, self.drop_last, *self._limits
        is_native, keys = isinstance(order, Order), data._needs_keys
        batches = Batches(data._samples, order if is_native else None, keys, options)
        for columns in batches if is_native else self._fed(batches, order):
            data._check_keys()
            data._without_epoch()
            batch = data._stacked(fetched := Fetched(*columns))
            yield data._items(fetched) if batch is None else batch

    def _fed(self, batches: Batches, order: Iterable[SupportsIndex]) -> Iterator[Any]:
        """The batches of `order`, which is drawn on this thread, one or two feeds ahead."""
        if type(order) in (list, np.ndarray):
            batches.feed(order, True)
        else:
            indices, size = iter(order), min(self.batch_size * _BATCHES_PER_FEED, sys.maxsize)
            due = 0
            while len(step := list(islice(indices, size))) == size:
                batches.feed(step, False)
                yield from islice(batches, due)
                due = _BATCHES_PER_FEED
            batches.feed(step, True)
        yield from batches


# The first release's pickles look for it there.
vars(_dataset)["Loader"] = Loader
