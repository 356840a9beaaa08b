"""A sampler's state, one iteration over it, and the indices that carry its epoch."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from chunkwell._access import natural
from chunkwell._errors import InvalidError, SamplingWarning, warn
from chunkwell._native import Order


class EpochIndex(int):
    """An index that tells a mixture the epoch, which so reaches even persistent workers."""

    __slots__ = ()
    epoch: ClassVar[int]

    def __reduce__(self) -> tuple[Any, ...]:
        return _index_in, (self.epoch, int(self))


@functools.lru_cache(maxsize=64)
def index_type(epoch: int) -> type[EpochIndex]:
    """The type of one epoch's indices."""
    return type("EpochIndex", (EpochIndex,), {"__slots__": (), "epoch": epoch})


def _index_in(epoch: int, index: int) -> EpochIndex:
    return index_type(epoch)(index)


@dataclass
class Pass:
    """One iteration over a sampler."""

    order: Order
    sharers: int = 1
    """Among how many ranks a trainer divides what this one hands out."""
    read_ahead: Callable[[], bool] | None = None
    """For a loader that reads ahead, whether it is known to hold samples."""
    epoch: int | None = None
    """The epoch, if the dataset is to be told of it."""
    ranks: int = 1
    """Among how many ranks the order itself is split."""
    taken: int = 0
    has_ended: bool = False
    is_outdated: bool = False
    coming: list[int] = field(default_factory=list)

    @property
    def is_ahead(self) -> bool:
        """Whether more has been handed out than trained on."""
        return self.read_ahead is not None and (self.taken < len(self.order) or self.read_ahead())

    def check(self) -> None:
        """Warns if the sampler has moved since the iteration began."""
        if self.is_outdated:
            self.is_outdated = False
            warn(
                SamplingWarning,
                "this iteration keeps the order that it began with; "
                "call the sampler's set_epoch or load_state_dict before iterating over the loader",
            )


def check_ranks(state: Mapping[str, Any], ranks: int) -> None:
    """Refuses a position among dealt blocks that another number of ranks has reached."""
    if (
        "split" in state
        and 0 < state["position"] < state["length"]
        and state["world_size"] != ranks
    ):
        raise InvalidError(
            f'with split="blocks" an epoch resumes only on the same number of ranks, '
            f"{state['world_size']}, and this sampler has {ranks}; load the state once the process "
            "group is initialised, or begin the next epoch with set_epoch"
        )


def checked(state: Mapping[str, Any]) -> dict[str, Any]:
    """A state with every number in its range, and nothing else."""
    block_size, split = state["block_size"], state.get("split", "samples")
    if split not in ("samples", "blocks"):
        raise InvalidError(f'split must be "samples" or "blocks", not {split!r}')
    if split == "blocks" and block_size is None:
        raise InvalidError('split="blocks" needs a block_size')
    # Other states keep the keys that they had in the first release.
    dealt = {"split": split, "world_size": natural("world_size", state.get("world_size", 1), 1)}
    return {
        "length": natural("length", state["length"]),
        "seed": natural("seed", state["seed"], bits=64),
        "epoch": natural("epoch", state["epoch"], bits=64),
        "position": natural("position", state["position"]),
        "shuffle": bool(state["shuffle"]),
        "block_size": None if block_size is None else natural("block_size", block_size, 1),
        "window": natural("window", state["window"], 1),
        **(dealt if split == "blocks" else {}),
    }
