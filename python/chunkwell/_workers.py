"""The Python threads that transform and collate for a loader. The crate gives them their tasks."""

import atexit
import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from chunkwell._dataset import Dataset
from chunkwell._device import Device
from chunkwell._errors import TransactionError
from chunkwell._fields import nbytes
from chunkwell._forms import Fetched
from chunkwell._native import Batches, Worker
from chunkwell._stack import Stack, Stacker, as_stacked

# How long the end of a loop waits for a transform. Nothing can stop one that takes longer.
_PATIENCE_SECONDS = 1.0


class Made(NamedTuple):
    """What a worker sends the consumer."""

    indices: Any = None
    batch: Any = None
    copies: Sequence[Any] = ()
    """The tensors in it that were made on the device's own stream."""
    error: BaseException | None = None


class _Shared(NamedTuple):
    """A batch whose samples several threads work on."""

    fetched: Fetched
    stack: Stack


@dataclass
class Recipe:
    """How the workers make the batches of one iteration."""

    data: Dataset
    epoch: int | None
    collate: bool | Callable[[list[Any]], Any]
    stacker: Stacker
    device: Device | None
    unread: dict[int, list[Any]] = field(default_factory=dict)
    """The indices of batches, by number, if each index carries its own epoch."""

    def serve(self, worker: Worker) -> None:
        """Does a thread's tasks until there are no more."""
        with contextlib.closing(worker):
            if self.device:
                self.device.enter_thread()
            steps = _Steps(self, worker)
            while steps.step():
                pass


@dataclass
class _Steps:
    """One thread's work. A step keeps nothing, so a thread that waits holds no buffer."""

    recipe: Recipe
    worker: Worker
    has_measured: bool = False

    def step(self) -> bool:
        try:
            match self.worker.task():
                case None:
                    return False
                case number, read:
                    self._open(number, read)
                case shared, start, stop:
                    if runs := self.worker.made(self._run(shared, start, stop)):
                        self._collate(shared, runs)
        except BaseException as error:
            self.worker.finish(Made(error=error))
        return True

    def _open(self, number: int, read: Any) -> None:
        recipe, data = self.recipe, self.recipe.data
        if read is None:
            fetched = data._fetch(recipe.unread.pop(number))
        else:
            fetched = Fetched._make((*read, recipe.epoch))
        self.worker.count_as_reading()
        if not recipe.collate:
            self.worker.finish(Made(fetched.indices, fetched))
        elif recipe.collate is True and (batch := data._stacked(fetched)) is not None:
            self._finish(fetched, as_stacked(batch))
        else:
            self.worker.share(_Shared(fetched, recipe.stacker.begin(data, fetched)))

    def _run(self, shared: _Shared, start: int, stop: int) -> list[Any] | BaseException:
        try:
            items = self.recipe.data._items(shared.fetched, start, stop)
            size = nbytes(items[0])
            if not self.has_measured:
                self.has_measured = True
                self.worker.grew(size * len(shared.fetched.indices))
            return shared.stack.place(items, start, size) if self.recipe.collate is True else items
        except BaseException as error:
            return error

    def _collate(self, shared: _Shared, runs: list[list[Any] | BaseException]) -> None:
        items: list[Any] = []
        for run in runs:
            if isinstance(run, BaseException):
                raise run
            items += run
        collate = self.recipe.collate
        try:
            batch = collate(items) if callable(collate) else shared.stack.finish(items)
        except Exception as error:
            error.add_note(f"in collating the batch that starts with {shared.stack.describe(0)}")
            raise
        self.worker.grew(nbytes(batch))
        self._finish(shared.fetched, batch)

    def _finish(self, fetched: Fetched, batch: Any) -> None:
        device = self.recipe.device
        self.worker.finish(Made(fetched.indices, *(device.send(batch) if device else (batch,))))


class Threads:
    """The threads of one iteration. They are daemons, so a transform that hangs keeps no exit."""

    def __init__(self, batches: Batches) -> None:
        self._batches = batches
        self._threads: list[threading.Thread] = []

    def start(self, recipe: Recipe) -> None:
        for worker in self._batches.take_workers():
            _RUNNING.add(self)
            thread = threading.Thread(None, recipe.serve, "chunkwell-loader", [worker], daemon=True)
            thread.start()
            self._threads.append(thread)

    def close(self) -> None:
        _RUNNING.discard(self)
        self._batches.close()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        # The garbage collector may end a forgotten iteration on one of its own threads.
        for thread in set(self._threads) - {threading.current_thread()}:
            thread.join(max(deadline - time.monotonic(), 0))


_RUNNING: set[Threads] = set()


@atexit.register
def _close_all() -> None:
    """A thread that is in native code when the interpreter ends can abort the process."""
    for threads in list(_RUNNING):
        with contextlib.suppress(TransactionError):
            threads.close()
