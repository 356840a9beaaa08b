"""Everything that depends on the internals of Lightning, accelerate and torchdata.

They split a sampler again, count epochs of their own and restore states, and have no hook that
tells the sampler so. It finds out by looking for their functions among its callers. None of them
is imported, and `tests/test_trainers.py` holds each finding against the real packages.
"""

import functools
import sys
import weakref
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

from chunkwell._errors import WrongTypeError

_LIGHTNING = ("lightning", "pytorch_lightning", "lightning_fabric")
_PACKAGES = frozenset((*_LIGHTNING, "accelerate", "torchdata"))
_STATEFUL_ITERATORS = (
    "_StatefulSingleProcessDataLoaderIter.__init__",
    "_StatefulMultiProcessingDataLoaderIter.__init__",
)


class Splitter(NamedTuple):
    """A wrapper that divides what a sampler gives among the ranks."""

    ranks: int
    pads_to: int = 1
    """It repeats samples until their number is a multiple of this."""
    reorders: bool = False


class EpochCounter(NamedTuple):
    """The epoch by a trainer's own count, which may start from 0 in a resumed run."""

    value: int
    is_checkpointed: bool = False
    was_restored: bool = False
    lost_its_place: bool = False
    """The trainer is about to repeat an epoch that its checkpoint was in the middle of."""


class Restore(NamedTuple):
    """A stateful loader that is restoring its sampler."""

    smallest_batch: int
    had_ended: bool


class Job(NamedTuple):
    """What a trainer needs of a loader that it does not rebuild."""

    ranks: int
    """How many of its ranks must get different samples."""
    device: Any = None
    predicts: bool = False


def group() -> tuple[int, int] | None:
    """The rank and world size of PyTorch's default process group."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return None
    return distributed.get_rank(), distributed.get_world_size()


def apparent_class(kind: type, world_size: int, is_given: bool) -> type:
    """What `isinstance` should take a sampler for. Trainers leave a `DistributedSampler` unsplit.

    Lightning is left to split where it knows better: it predicts without padding, and gives the
    ranks that share a model the same samples.
    """
    base = getattr(sys.modules.get("torch.utils.data.distributed"), "DistributedSampler", None)
    if world_size == 1 or base is None:
        return kind
    for name, frame in _callers():
        if name.endswith("._requires_distributed_sampler"):
            owner = frame.f_locals["self"]
            trainer = getattr(owner, "trainer", owner)
            replicas = trainer.strategy.distributed_sampler_kwargs["num_replicas"]
            agrees = replicas == world_size
            if getattr(trainer, "predicting", False) if agrees else not is_given:
                return kind
    return _with_base(kind, base)


@functools.cache
def _with_base(kind: type, base: type) -> type:
    bases = (kind,) if issubclass(kind, base) else (kind, base)
    return type(kind)(kind.__name__, bases, {"__module__": kind.__module__})


def splitter() -> Splitter | None:
    """The splitting wrapper that is asking for samples or their number."""
    found = None
    for name, frame in _callers():
        kind = name.partition(".")[0]
        if kind in ("BatchSamplerShard", "IterableDatasetShard"):
            shard = frame.f_locals["self"]
            pads = getattr(shard, "even_batches", True) and not shard.drop_last
            step = (shard.batch_size or 1) * (1 if shard.split_batches else shard.num_processes)
            return Splitter(shard.num_processes, step if pads else 1)
        if kind == "DataLoaderDispatcher":
            ranks = (group() or (0, 1))[1]
            return Splitter(ranks, ranks)
        if kind == "_DatasetSamplerWrapper":
            found = Splitter((group() or (0, 1))[1], reorders=True)
        if found and name == "DistributedSamplerWrapper.__iter__":
            return found._replace(pads_to=frame.f_locals["self"].num_replicas)
    return found


def epoch_counter() -> EpochCounter | None:
    """The count of the trainer that is starting an epoch."""
    for name, frame in _callers():
        if name in ("DataLoaderShard.__iter__", "DataLoaderDispatcher.__iter__"):
            return EpochCounter(frame.f_locals["self"].iteration)
        if name == "_FabricDataLoader.__iter__":
            # It steps its count between setting the epoch and starting it.
            return EpochCounter(frame.f_locals["self"]._num_iter_calls - (not sets_epoch()))
        if name in ("_FitLoop.setup_data", "_FitLoop.on_advance_start"):
            return _lightning_counter(frame.f_locals["self"])
    return None


def _lightning_counter(loop: Any) -> EpochCounter:
    epochs, batches = loop.epoch_progress.current, loop.epoch_loop.batch_progress
    # A checkpoint from an epoch's last batch has not yet counted that epoch as processed.
    epoch = max(epochs.processed, epochs.started if batches.is_last_batch else 0)
    # A run that resumed from one miscounts, so that its own checkpoints pass for epochs' ends.
    was_in_a_step = batches.current.completed < batches.current.ready
    is_resuming = getattr(loop, "is_resuming", False)
    is_lost = is_resuming and was_in_a_step and not loop.restarting
    return EpochCounter(epoch, True, loop.restarting, is_lost)


def sets_epoch() -> bool:
    """Whether a trainer is the caller of `set_epoch`, so that it may be passing on its count."""
    return any(name.endswith((".set_epoch", "_set_sampler_epoch")) for name, _ in _callers())


def keeps_length() -> bool:
    """Whether the caller will take the length that it is asking for as that of every epoch."""
    return any(".loops." in frame.f_globals["__name__"] for _, frame in _callers())


def restore() -> Restore | None:
    """The stateful loader that is making an iterator from a saved state."""
    for name, frame in _callers():
        if name in _STATEFUL_ITERATORS and (state := frame.f_locals["next_iter_state"]):
            batches: Any = frame.f_locals["loader"].batch_sampler
            smallest = batches.batch_size if getattr(batches, "drop_last", False) else 1
            return Restore(smallest, state["_iterator_finished"])
    return None


def read_ahead() -> Callable[[], bool] | None:
    """If the caller draws samples before they are trained on: whether it still holds some."""
    found = None
    for name, frame in _callers(_PACKAGES | {"torch", "chunkwell"}):
        kind = name.partition(".")[0]
        if kind.endswith("MultiProcessingDataLoaderIter"):
            found = _while_alive(frame, lambda loader: loader._rcvd_idx < loader._send_idx)
        elif kind in ("DataLoaderShard", "DataLoaderDispatcher"):
            found = _while_alive(frame, lambda loader: not loader.end_of_dataloader)
        elif name == "Loader._fed":
            found = _while_alive(frame, lambda _: False)
    return found


def _while_alive(frame: FrameType, test: Callable[[Any], bool]) -> Callable[[], bool]:
    owner = weakref.ref(frame.f_locals["self"])
    return lambda: (loader := owner()) is not None and test(loader)


def saves_state() -> bool:
    """Whether a stateful loader is asking for the state, which it matches to its batches."""
    return any(name == "try_to_serialize" for name, _ in _callers())


def preparing(loader: object) -> Job | None:
    """What accelerate would do to a DataLoader, if it is preparing `loader`."""
    for name, frame in _callers():
        if name.startswith("Fabric._validate_setup_dataloaders"):
            raise WrongTypeError(
                "Fabric sets up only a DataLoader; iterate over the chunkwell.Loader as it is, "
                "with sampler=chunkwell.Sampler(data) and device=fabric.device, and call set_epoch"
            )
        if name == "Accelerator.prepare":
            known = frame.f_locals
            accelerator, parallelism = known["self"], known["self"].parallelism_config
            ranks = parallelism.data_parallel_size if parallelism else accelerator.num_processes
            for given, places in zip(known["args"], known["device_placement"], strict=True):
                if given is loader:
                    places = accelerator.device_placement if places is None else places
                    return Job(ranks, accelerator.device if places else None)
    return None


def refuse_rebuilding() -> None:
    """Stops accelerate from making a DataLoader of a loader's parts."""
    if any(name in ("prepare_data_loader", "skip_first_batches") for name, _ in _callers()):
        raise WrongTypeError(
            "accelerate cannot rebuild a chunkwell.Loader; pass it to accelerator.prepare, and "
            "resume it with its load_state_dict or accelerator.register_for_checkpointing"
        )


def lightning_job() -> Job | None:
    """What Lightning would do to a DataLoader, if one of its loops is asking for a batch."""
    is_fetching = False
    for name, frame in _callers():
        is_fetching |= name == "_DataFetcher.__next__"
        if is_fetching and (trainer := getattr(frame.f_locals.get("self"), "trainer", None)):
            if not trainer._accelerator_connector.use_distributed_sampler:
                return None
            ranks = (trainer.distributed_sampler_kwargs or {}).get("num_replicas", 1)
            return Job(ranks, predicts=trainer.predicting)
    return None


def begins_an_epoch() -> bool:
    """Whether Lightning is asking for an epoch's first batch, whatever state it has loaded."""
    loops = (frame for name, frame in _callers() if name == "_TrainingEpochLoop.advance")
    return any(frame.f_locals["data_fetcher"].fetched == 0 for frame in loops)


def holds_a_batch() -> bool:
    """Whether Lightning is saving a state while it is a batch ahead, as without a length."""
    loops = (frame for name, frame in _callers() if name == "_FitLoop.on_save_checkpoint")
    return any(getattr(frame.f_locals["self"]._data_fetcher, "batches", None) for frame in loops)


def _callers(packages: frozenset[str] = _PACKAGES) -> Iterator[tuple[str, FrameType]]:
    """The running functions of `packages`, innermost first, with their qualified names."""
    frame: FrameType | None = sys._getframe(1)
    # A sampler that a dataset uses to make one item is no concern of the trainer's.
    while frame and (name := frame.f_code.co_qualname) != "_MapDatasetFetcher.fetch":
        if str(frame.f_globals.get("__name__")).partition(".")[0] in packages:
            yield name, frame
        frame = frame.f_back
