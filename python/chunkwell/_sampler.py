"""The order in which a process reads a dataset, and where it has got to."""

import sys
from collections.abc import Iterator, Mapping, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, SupportsIndex

from chunkwell._access import natural
from chunkwell._errors import InvalidError
from chunkwell._native import Order

_INDICES_PER_STEP = 1024


@dataclass
class Pass:
    """One iteration over a sampler."""

    order: Order
    taken: int = 0


class Sampler:
    """A seeded order of `range(length)` for each epoch, split evenly between ranks.

    It keeps no table, so any length starts at once. The order depends only on the length, seed,
    epoch and shuffle settings, in every release and at every world size. Call `set_epoch` before
    each epoch.

    `rank` and `world_size` come from `torch.distributed` if that is initialised, and are 0 and 1
    otherwise. Shares are made equal by repeating the epoch's first samples, or with `drop_last` by
    leaving out its last. With `block_size`, runs of that many neighbours are drawn at random and
    `window` runs at a time are mixed, which suits spinning disks and network file systems.
    """

    def __init__(
        self,
        length: SupportsIndex | Sized,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        *,
        shuffle: bool = True,
        drop_last: bool = False,
        block_size: int | None = None,
        window: int = 8,
    ) -> None:
        if rank is None or world_size is None:
            found = _distributed()
            if found is None and (rank, world_size) not in ((None, None), (0, None), (None, 1)):
                raise InvalidError("give both rank and world_size, or initialise torch.distributed")
            rank = (found or (0, 1))[0] if rank is None else rank
            world_size = (found or (0, 1))[1] if world_size is None else world_size
        self.rank, self.world_size = natural("rank", rank), natural("world_size", world_size, 1)
        self.drop_last = bool(drop_last)
        self._pass: Pass | None = None
        self._state = _checked(
            {
                "length": len(length) if isinstance(length, Sized) else length,
                "seed": seed,
                "epoch": 0,
                "position": 0,
                "shuffle": shuffle,
                "block_size": block_size,
                "window": window,
            }
        )
        self._order()

    def __repr__(self) -> str:
        settings = " ".join(f"{name}={self._state[name]}" for name in ("length", "seed", "epoch"))
        return f"<chunkwell.Sampler {settings}, rank {self.rank} of {self.world_size}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_pass": None}

    def __len__(self) -> int:
        return len(self._order())

    def __iter__(self) -> Iterator[int]:
        with self._passing() as current:
            while indices := current.order.indices(current.taken, _INDICES_PER_STEP):
                for index in indices:
                    current.taken += 1
                    yield index

    @property
    def epoch(self) -> int:
        """The current epoch."""
        return int(self._state["epoch"])

    def set_epoch(self, epoch: int) -> None:
        """Move to `epoch`. A position just loaded for that same epoch is kept."""
        epoch = natural("epoch", epoch, bits=64)
        if epoch != self.epoch:
            self._state, self._pass = {**self._state, "epoch": epoch, "position": 0}, None

    def state_dict(self, consumed: int | None = None) -> dict[str, Any]:
        """A few numbers from which the epoch resumes. They are the same on every rank.

        `consumed` is how many samples this rank has used in the current iteration. It defaults to
        the number handed out, which is too many under a DataLoader with workers: those read ahead.
        """
        current = self._pass or Pass(self._order())
        taken = current.taken if consumed is None else natural("consumed", consumed)
        return {**self._state, "position": current.order.position_after(taken)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration give the rest of a saved epoch, at this sampler's world size."""
        if missing := self._state.keys() - state.keys():
            raise InvalidError(f"this is not a sampler's state: it lacks {sorted(missing)}")
        loaded = _checked(state)
        if loaded["length"] != self._state["length"]:
            raise InvalidError(
                f"the state is for {loaded['length']} samples, not {self._state['length']}; "
                "a dataset that has changed cannot resume mid-epoch"
            )
        self._state, self._pass = loaded, None

    def _order(self) -> Order:
        return Order(self._state, self.rank, self.world_size, self.drop_last)

    @contextmanager
    def _passing(self) -> Iterator[Pass]:
        """Begins an iteration. A loaded position serves one, and later ones are whole."""
        if self._pass is not None:
            self._state["position"] = 0
        current = self._pass = Pass(self._order())
        try:
            yield current
        finally:
            if self._pass is current:
                self._state["position"] = 0


def _checked(state: Mapping[str, Any]) -> dict[str, Any]:
    block_size = state["block_size"]
    return {
        "length": natural("length", state["length"]),
        "seed": natural("seed", state["seed"], bits=64),
        "epoch": natural("epoch", state["epoch"], bits=64),
        "position": natural("position", state["position"]),
        "shuffle": bool(state["shuffle"]),
        "block_size": None if block_size is None else natural("block_size", block_size, 1),
        "window": natural("window", state["window"], 1),
    }


def _distributed() -> tuple[int, int] | None:
    """The rank and world size of PyTorch's default process group. PyTorch is never imported."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return None
    return distributed.get_rank(), distributed.get_world_size()
