"""A loader that reads, transforms and collates a dataset's batches ahead, on threads."""

import os
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sized
from contextlib import closing
from dataclasses import dataclass
from itertools import count, islice
from typing import Any, SupportsIndex, TypeGuard

import numpy as np

from chunkwell import _dataset, _device, _trainers
from chunkwell._access import natural
from chunkwell._dataset import Dataset
from chunkwell._display import line, name_of
from chunkwell._errors import InvalidError, SamplingWarning, WrongTypeError, warn
from chunkwell._forms import Fetched
from chunkwell._native import Batches, Buffers, Order
from chunkwell._progress import Progress
from chunkwell._sampler import Sampler
from chunkwell._stack import Stacker
from chunkwell._workers import Made, Recipe, Threads

_BATCHES_PER_FEED = 32


@dataclass(frozen=True, kw_only=True)
class LoaderStats:
    """Where the time of one iteration went, in seconds. Get one from `Loader.stats`."""

    batches: int = 0
    """The batches that have been handed out."""
    samples: int = 0
    """The samples in those."""
    reading: float = 0.0
    """The time in reads, summed over the threads."""
    transforming: float = 0.0
    """The time in transforms, summed over the threads."""
    collating: float = 0.0
    """The time in collation and in copies to the device, summed over the threads."""
    waiting_for_consumer: float = 0.0
    """How long the next batch lay ready before the loop asked for it."""
    waiting_for_loader: float = 0.0
    """How long the loop waited for batches. While this is small, the loader is fast enough."""


class _Memory:
    """What a loader keeps from one iteration to the next."""

    def __init__(self, limit: int, device: Any, ragged: Iterable[str]) -> None:
        self.key, self.ragged = (os.getpid(), device), set(ragged)
        self.device = None if device is None else _device.Device(device)
        self.ordinary = self.outgoing = Buffers(limit, None)
        if self.device and self.device.stream is not None:
            self.outgoing = Buffers(limit, self.device.pinned)


class Loader:
    """Batches of a dataset, made ahead on background threads. It needs no PyTorch.

    A batch of a table is a list of values, of an array one NumPy array, and of a tuple or records a
    tuple or dict of those. With a transform, which runs in the caller's thread, it is a list of the
    results.

    `collate=True` runs the transform on the loader's threads and stacks its results, field by
    field, into NumPy arrays; a function gets the list of results in its place. `ragged` names the
    fields that are to be a `Ragged`. `device` gives PyTorch tensors there, and implies `collate`.

    `sampler` is a `Sampler`, or any iterable of indices, even an endless one; without one the order
    is ascending. Batches that are being made or wait to be taken hold at most `memory` bytes,
    except that one batch is always made. A batch's memory is reused only once nothing refers to it.
    `threads` is how many make batches: raise it for a slow transform or a remote store.
    """

    dataset: Dataset
    """The dataset that is read."""
    sampler: Iterable[SupportsIndex]
    """The order: the one that was given, or a `Sampler` that does not shuffle."""
    batch_size: int
    """The number of samples in a batch. The last may have fewer."""
    drop_last: bool
    """Whether a last batch with fewer is left out."""
    # These are also what the first release's pickles get.
    collate: bool | Callable[[list[Any]], Any] = False
    """Whether samples are stacked, or the function that collates them."""
    device: Any = None
    """The PyTorch device that batches go to, or None."""
    _ragged: frozenset[str] = frozenset()
    _has_own_sampler = False
    # For a sampler that cannot count for itself: the latest two places, and a loaded one.
    _progress = _earlier = Progress()
    _is_loaded = False
    # What accelerate has asked for, and the iterations that have ended since.
    _prepared: _trainers.Job | None = None
    _iterations = 0
    # These stay behind when the loader is pickled.
    _memory: _Memory | None = None
    _batches: Batches | None = None
    _seconds_here = 0.0

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int = 1,
        sampler: Iterable[SupportsIndex] | None = None,
        *,
        drop_last: bool = False,
        threads: int = 2,
        memory: int = 256 << 20,
        collate: bool | Callable[[list[Any]], Any] = False,
        ragged: Iterable[str | int] = (),
        device: Any = None,
    ) -> None:
        if not isinstance(dataset, Dataset):
            raise WrongTypeError(f"a loader needs a Dataset, not {type(dataset).__name__}")
        if method := dataset._bypassed():
            raise WrongTypeError(f"a loader would bypass this {method}; give a transform instead")
        if not (collate is None or isinstance(collate, bool) or callable(collate)):
            raise WrongTypeError(f"collate must be True, False or a function, not {collate!r}")
        self.dataset, self._has_own_sampler = dataset, sampler is None
        self.sampler = Sampler(dataset, 0, 0, 1, shuffle=False) if sampler is None else sampler
        self.batch_size = natural("batch_size", batch_size, 1)
        self.drop_last = bool(drop_last)
        self._limits = natural("threads", threads, 1), natural("memory", memory)
        self.device = None if device is None else _device.checked(device)
        self.collate = collate if callable(collate) else bool(collate) or device is not None
        if isinstance(ragged, bool):
            raise WrongTypeError('ragged is a list of fields, in which "" is the whole sample')
        self._ragged = frozenset(map(str, [ragged] if isinstance(ragged, str | int) else ragged))
        if self._ragged and self.collate is not True:
            raise InvalidError("ragged names fields for collate=True to stack")

    def __repr__(self) -> str:
        def describe() -> str:
            collate = name_of(self.collate) if callable(self.collate) else self.collate
            device = "" if self.device is None else f" device={self.device}"
            settings = f"batch_size={self.batch_size} threads={self._limits[0]} collate={collate}"
            return f" {settings}{device} of {self.dataset!r}"

        return line("chunkwell.Loader", describe)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_memory": None, "_batches": None}

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # Trainers ask whether this is a DataLoader, which is all that it hears of them.
        self._prepared = _trainers.preparing(self) or self._prepared
        return type(self)

    @property
    def batch_sampler(self) -> None:
        """Always None. Trainers look for it, as on a DataLoader."""
        _trainers.refuse_rebuilding()

    def __len__(self) -> int:
        if not isinstance(self.sampler, Sized):
            raise WrongTypeError("the loader has no length, because its sampler has none")
        full, rest = divmod(len(self.sampler), self.batch_size)
        return full + (rest > 0 and not self.drop_last)

    def set_epoch(self, epoch: int) -> None:
        """Move the sampler to `epoch`, if it has epochs."""
        if hasattr(self.sampler, "set_epoch"):
            self.sampler.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """A few numbers from which the epoch resumes after the last batch that was handed out."""
        if _is_plain(self.sampler):
            state = self.sampler.state_dict()
            left = len(self.sampler._order(state))
            is_over = self.drop_last and state["position"] > 0 and left < self.batch_size
            return {**state, "position": state["length"]} if is_over else state
        state = (self._earlier if _trainers.holds_a_batch() else self._progress)._asdict()
        if isinstance(self.sampler, Sampler):
            start = self.sampler.state_dict(consumed=0)
            state["sampler"] = {**start, "position": 0} if state["has_ended"] else start
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration give the rest of a saved epoch."""
        if _is_plain(self.sampler):
            self.sampler.load_state_dict(state)
            return
        progress = Progress.load(state)
        if isinstance(self.sampler, Sampler):
            self.sampler.load_state_dict(state.get("sampler", {}))
        self._progress, self._earlier, self._is_loaded = progress, progress, True

    def stats(self) -> LoaderStats:
        """Where the time of the current or latest iteration went."""
        if self._batches is None:
            return LoaderStats()
        (batches, samples), (reading, transforming, collating, idle, late) = self._batches.stats()
        here = self._seconds_here
        return LoaderStats(
            batches=batches,
            samples=samples,
            reading=reading,
            transforming=transforming + here,
            collating=collating,
            waiting_for_consumer=max(idle - here, 0.0),
            waiting_for_loader=late + here,
        )

    def __iter__(self) -> Iterator[Any]:
        self._check_share()
        if self._prepared and isinstance(self.sampler, Sampler):
            self.sampler._follow(_trainers.EpochCounter(self._iterations))
        yield from self._computed(self.sampler) if _is_plain(self.sampler) else self._drawn()
        self._iterations += 1

    def _check_share(self) -> None:
        """Trainers split a DataLoader among the ranks, and no other loader."""
        job = _trainers.lightning_job() or self._prepared
        sampler: Any = self.sampler
        if job is None:
            return
        if (shares := getattr(sampler, "num_replicas", 1)) != job.ranks:
            message = (
                f"the trainer does not split a chunkwell.Loader, and its sampler makes {shares} "
                f"shares where the job needs {job.ranks}; pass sampler=chunkwell.Sampler(data), "
                "with rank and world_size only if they are not those of torch.distributed"
            )
            # A list may be this rank's own, and ranks that were given may be meant.
            is_sure = self._has_own_sampler or not getattr(sampler, "_ranks_given", True)
            if is_sure and self.collate:
                raise InvalidError(message)
            warn(SamplingWarning, message)
        pads = isinstance(sampler, Sampler) and sampler.pad and not sampler.drop_last
        if job.predicts and pads and sampler._state["length"] % shares:
            warn(SamplingWarning, "some samples are predicted twice; give the sampler pad=False")

    def _computed(self, sampler: Sampler) -> Iterator[Any]:
        """The batches of an order that the crate computes."""
        current = sampler._begin()
        if current.epoch is None or (self._has_own_sampler and sampler._replays is not None):
            self.dataset._without_epoch()
        with sampler._passing(current), closing(self._made(current.order, current.epoch)) as made:
            for indices, batch in made:
                current.check()
                current.taken += len(indices)
                yield batch

    def _drawn(self) -> Iterator[Any]:
        """The batches of any other order."""
        order: Iterable[SupportsIndex] = self.sampler
        progress, loaded = Progress.begin(), self._progress
        if self._is_loaded and not (loaded.has_ended or _trainers.begins_an_epoch()):
            progress, order = loaded.skip(order, len(self.dataset))
        self._progress, self._earlier, self._is_loaded = progress, progress, False
        with closing(self._made(order, None)) as made:
            for indices, batch in made:
                self._earlier = self._progress
                self._progress = self._earlier.after(indices, len(self.dataset))
                yield batch
        self._progress = self._progress._replace(has_ended=True)

    def _made(self, order: Any, epoch: int | None) -> Generator[tuple[Any, Any], None, None]:
        """Runs the threads of one iteration, and yields each batch after its indices."""
        data, memory, is_computed = self.dataset, self._memory_here(), isinstance(order, Order)
        # Drawn indices may each carry an epoch, which only Python sees.
        is_unread = data._has_epochs and not is_computed
        has_workers = bool(self.collate) or is_unread
        settings = {
            **dict(zip(("threads", "memory"), self._limits, strict=True)),
            "batch_size": self.batch_size,
            "drop_last": self.drop_last,
            "epoch": None if is_unread else epoch or 0,
            "keys": data._needs_keys,
            "has_workers": has_workers,
            "transforms": bool(self.collate) and data._has_transform,
        }
        goes_out = self.collate is True and not data._has_transform
        buffers = memory.outgoing if goes_out else memory.ordinary
        batches = Batches(data._samples, order if is_computed else None, buffers, settings)
        self._batches, self._seconds_here = batches, 0.0
        stacker = Stacker(memory.outgoing, memory.ragged)
        recipe = Recipe(data, epoch, self.collate, stacker, memory.device)
        with closing(Threads(batches)) as threads:
            threads.start(recipe)
            unread = recipe.unread if is_unread else None
            for got in batches if is_computed else self._fed(batches, order, unread):
                made = got if has_workers else Made(got[0], Fetched._make((*got, epoch)))
                if made.error is not None:
                    raise made.error
                data._check_keys()
                if memory.device:
                    memory.device.hand_over(made.copies)
                yield made.indices, made.batch if self.collate else self._uncollated(made.batch)

    def _memory_here(self) -> _Memory:
        device = self.device
        if device is None and self.collate and self._prepared:
            device = self._prepared.device
        device = None if device is None else _device.current(device)
        if self._memory is None or self._memory.key != (os.getpid(), device):
            self._memory = _Memory(self._limits[1], device, self._ragged)
        return self._memory

    def _uncollated(self, fetched: Fetched) -> Any:
        if (batch := self.dataset._stacked(fetched)) is not None:
            return batch
        began = time.perf_counter()
        items = self.dataset._items(fetched)
        self._seconds_here += time.perf_counter() - began
        return items

    def _fed(
        self, batches: Batches, order: Iterable[SupportsIndex], unread: dict[int, Any] | None
    ) -> Iterator[Any]:
        """The batches of `order`, which is drawn on this thread, one or two feeds ahead."""
        if type(order) in (list, np.ndarray) and unread is None:
            batches.feed(order, True)
        else:
            indices, size = iter(order), min(self.batch_size * _BATCHES_PER_FEED, sys.maxsize)
            for first in count(0, _BATCHES_PER_FEED):
                step = list(islice(indices, size))
                if unread is not None:
                    for number, at in enumerate(range(0, len(step), self.batch_size), first):
                        unread[number] = step[at : at + self.batch_size]
                batches.feed(step, len(step) < size)
                if len(step) < size:
                    break
                yield from islice(batches, min(first, _BATCHES_PER_FEED))
        yield from batches


def _is_plain(sampler: object) -> TypeGuard[Sampler]:
    return isinstance(sampler, Sampler) and type(sampler).__iter__ is Sampler.__iter__


# The first release's pickles look for it there.
vars(_dataset)["Loader"] = Loader
