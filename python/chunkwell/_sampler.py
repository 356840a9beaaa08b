"""The order in which a process reads a dataset, and where it has got to."""

from collections.abc import Callable, Iterator, Mapping, Sized
from contextlib import contextmanager
from typing import Any, Literal, SupportsIndex

from chunkwell import _trainers
from chunkwell._access import natural
from chunkwell._display import line
from chunkwell._errors import InvalidError, SamplingWarning, warn
from chunkwell._native import Order
from chunkwell._passes import Pass, check_ranks, checked, index_type

_INDICES_PER_STEP = 1024
# Going through an order twice is common, to look at it or to measure something.
_QUIET_REPLAYS = 2
# A repr leaves these settings out.
_USUAL = {"shuffle": True, "drop_last": False, "pad": True, "block_size": None, "split": "samples"}


class Sampler:
    """A seeded order of `range(length)` for each epoch, split evenly between ranks.

    It keeps no table, so any length starts at once. The order depends only on the length, seed,
    epoch and shuffle settings, in every release and at every world size. Call `set_epoch` before
    each epoch, unless a trainer does. Given a dataset in the place of its length, it also tells the
    mixtures in that dataset the epoch. With `shuffle=False` the order is ascending.

    `rank` and `world_size` come from `torch.distributed` as soon as that is initialised, and are 0
    and 1 otherwise. Under Lightning, Fabric and accelerate the samples are split once, not twice.
    Shares are made equal by repeating the epoch's first samples, or with `drop_last` by leaving out
    its last. With `pad=False` they may differ by one, and each sample comes exactly once.

    With `block_size`, runs of that many neighbours are drawn at random and `window` runs at a time
    are mixed, which suits spinning disks and network file systems. With `split="blocks"`, each
    block also goes to one rank, the same in every epoch. Shares then differ by up to a block before
    they are made equal, and resuming mid-epoch needs the same number of ranks.
    """

    drop_last: bool
    """Whether shares are made equal by leaving out the epoch's last samples."""
    pad: bool = True
    """Whether shares are otherwise made equal by repeating its first."""
    _tells_epoch = False
    # The ranks, unless they are still to be found, and whether the program named them.
    _ranks: tuple[int, int] | None = None
    _ranks_given = True
    # The epoch that the program has asked for since an iteration last began.
    _requested: int | None = None
    # The epoch is a trainer's count plus this. None once the program has moved the sampler.
    _offset: int | None = 0
    # The whole iterations so far. None once `set_epoch` has been called.
    _replays: int | None = 0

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
        pad: bool = True,
        split: Literal["samples", "blocks"] = "samples",
    ) -> None:
        found = _trainers.group()
        self._ranks, self._ranks_given = found, (rank, world_size) != (None, None)
        if found is None and (
            (rank is None and world_size not in (None, 1))
            or (world_size is None and rank not in (None, 0))
        ):
            raise InvalidError("give both rank and world_size, or initialise torch.distributed")
        if rank is not None:
            self.rank = rank
        if world_size is not None:
            self.world_size = world_size
        self.drop_last, self.pad = bool(drop_last), bool(pad)
        self._tells_epoch = getattr(length, "_has_epochs", False) is True
        self._pass: Pass | None = None
        self._state = checked(
            {
                "length": len(length) if isinstance(length, Sized) else length,
                "seed": seed,
                "epoch": 0,
                "position": 0,
                "shuffle": shuffle,
                "block_size": block_size,
                "window": window,
                "split": split,
            }
        )
        self._order(self._state)

    def __repr__(self) -> str:
        def describe() -> str:
            state = {**self._state, "drop_last": self.drop_last, "pad": self.pad}
            unusual = [name for name, usual in _USUAL.items() if state.get(name, usual) != usual]
            settings = (
                f" {name}={state[name]!r}" for name in ("length", "seed", "epoch", *unusual)
            )
            return f"{''.join(settings)}, rank {self.rank} of {self.world_size}"

        return line("chunkwell.Sampler", describe)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_pass": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "rank" in state:  # As the first release pickled them.
            self._ranks = vars(self).pop("rank"), vars(self).pop("world_size")

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle's own way would go by `__class__`.
        return object.__new__, (type(self),), self.__getstate__()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return _trainers.apparent_class(type(self), self.world_size, self._ranks_given)

    def __len__(self) -> int:
        state = {**self._state, "position": 0} if _trainers.keeps_length() else self._state
        return len(self._order(state, _trainers.splitter()))

    def __iter__(self) -> Iterator[int]:
        if (restore := _trainers.restore()) and restore.had_ended:
            # The loader throws this iteration away, so it must not use up the loaded position.
            current = Pass(self._order({**self._state, "position": 0}))
        else:
            current = self._begin(_trainers.read_ahead())
        with self._passing(current):
            while coming := current.order.indices(current.taken, _INDICES_PER_STEP):
                current.check()
                if current.epoch is not None:
                    coming = list(map(index_type(current.epoch), coming))
                current.coming = coming
                for index in coming:
                    current.taken += 1
                    yield index

    @property
    def rank(self) -> int:
        """This process's place among the ranks."""
        return (self._ranks or _trainers.group() or (0, 1))[0]

    @rank.setter
    def rank(self, rank: int) -> None:
        self._ranks, self._ranks_given = (natural("rank", rank), self.world_size), True

    @property
    def world_size(self) -> int:
        """The number of ranks."""
        return (self._ranks or _trainers.group() or (0, 1))[1]

    @world_size.setter
    def world_size(self, world_size: int) -> None:
        self._ranks, self._ranks_given = (self.rank, natural("world_size", world_size, 1)), True

    num_replicas = world_size
    """The name that PyTorch's `DistributedSampler` has for `world_size`. Trainers read it."""

    @property
    def epoch(self) -> int:
        """The current epoch."""
        return int(self._state["epoch"])

    def set_epoch(self, epoch: int) -> None:
        """Move to `epoch`. A position just loaded for that same epoch is kept."""
        epoch, self._replays = natural("epoch", epoch, bits=64), None
        if _trainers.sets_epoch() and (counter := _trainers.epoch_counter()):
            self._follow(counter)
            if counter.lost_its_place:
                warn(
                    SamplingWarning,
                    f"Lightning begins epoch {epoch} anew, so some samples come twice: this "
                    "checkpoint is from a run that resumed at an epoch's last batch; to avoid "
                    "that, also save a checkpoint at the end of each epoch",
                )
        else:
            self._move_to(epoch)
            self._requested, self._offset = epoch, None

    def state_dict(self, consumed: int | None = None) -> dict[str, Any]:
        """A few numbers from which the epoch resumes. They are the same on every rank.

        `consumed` is how many samples this rank has used in the current iteration. It defaults to
        the number handed out, which is too many under accelerate or a DataLoader with workers:
        those read ahead.
        """
        current = self._pass or Pass(self._order(self._state), ranks=self.world_size)
        if consumed is not None:
            taken = min(natural("consumed", consumed) * current.sharers, self._state["length"])
        else:
            # A share without padding may end before the others.
            is_over = current.has_ended and not (self.pad or self.drop_last)
            taken = self._state["length"] if is_over else current.taken
            if current.is_ahead and not _trainers.saves_state():
                warn(
                    SamplingWarning,
                    "this state skips samples that the loader has read ahead; "
                    "pass consumed=, the number that this rank has trained on in this iteration",
                )
        # Before an iteration, a loaded position stays with the ranks that it was saved by.
        is_counted = "split" in self._state and (self._pass or self._state["position"] == 0)
        ranks = {"world_size": current.ranks} if is_counted else {}
        return {**self._state, "position": current.order.position_after(taken), **ranks}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration give the rest of a saved epoch, at this sampler's world size."""
        if missing := self._state.keys() - state.keys() - {"split", "world_size"}:
            raise InvalidError(f"this is not a sampler's state: it lacks {sorted(missing)}")
        loaded = checked(state)
        if loaded["length"] != self._state["length"]:
            raise InvalidError(
                f"the state is for {loaded['length']} samples, not {self._state['length']}; "
                "a dataset that has changed cannot resume mid-epoch"
            )
        # A trainer that does the splitting takes the whole order, as one rank would.
        if self._ranks_given or loaded.get("world_size") != 1:
            check_ranks(loaded, self.world_size)
        if restore := _trainers.restore():
            loaded = self._restored(loaded, restore)
        self._replace(loaded)
        self._offset = None
        if restore and (counter := _trainers.epoch_counter()):
            self._follow(counter)

    def _restored(self, state: dict[str, Any], restore: _trainers.Restore) -> dict[str, Any]:
        """A stateful loader loads its state after the program's `set_epoch`, which must count."""
        left, epoch = len(self._order(state)), self._requested
        is_over = restore.had_ended or left < restore.smallest_batch
        if epoch is not None and (epoch > state["epoch"] or (is_over and epoch < state["epoch"])):
            if not is_over:
                warn(
                    SamplingWarning,
                    f"set_epoch({epoch}) skips the last {left} samples of the loaded epoch; "
                    f"call set_epoch({state['epoch']}) to finish that first",
                )
            return {**state, "epoch": epoch, "position": 0}
        if restore.had_ended and epoch is None and not _trainers.epoch_counter():
            return {**state, "position": 0}
        return {**state, "position": state["length"]} if is_over else state

    def _follow(self, counter: _trainers.EpochCounter) -> None:
        """Steps with a trainer's count, from wherever the program has put the sampler."""
        if self._offset is None:
            epoch = self.epoch
            is_over = self._state["position"] > 0 and len(self._order(self._state)) == 0
            is_wanted = epoch == self._requested or (
                counter.was_restored and epoch == counter.value
            )
            offset = epoch + (is_over and not is_wanted) - counter.value
            self._offset = max(offset, 0) if counter.is_checkpointed else offset
        self._move_to(max(counter.value + self._offset, 0))

    def _move_to(self, epoch: int) -> None:
        if epoch != self.epoch:
            self._replace({**self._state, "epoch": epoch, "position": 0})

    def _replace(self, state: dict[str, Any]) -> None:
        if self._pass is not None:
            self._pass.is_outdated = True
            # Sends the iteration to its check, which so costs nothing for each sample.
            self._pass.coming.clear()
        self._state, self._pass = state, None

    def _order(self, state: dict[str, Any], splitter: _trainers.Splitter | None = None) -> Order:
        ranks = (0, 1) if self._defers_to(splitter) else (self.rank, self.world_size)
        if "split" in state and (self.pad or self.drop_last):
            blocks = -(-state["length"] // state["block_size"])
            if 0 < blocks < ranks[1]:
                raise InvalidError(
                    f"{blocks} blocks cannot be dealt to {ranks[1]} ranks; use a smaller block_size"
                )
        return Order(state, ranks, self.drop_last, self.pad)

    def _defers_to(self, splitter: _trainers.Splitter | None) -> bool:
        """Whether the splitting is left to a trainer, which then needs the whole order."""
        return splitter is not None and (not self._ranks_given or splitter.ranks == self.world_size)

    def _begin(self, read_ahead: Callable[[], bool] | None = None) -> Pass:
        """Begins an iteration. A loaded position serves one, and later ones are whole."""
        if self._pass is not None:
            self._count_replay(self._pass)
            self._state["position"] = 0
        if counter := _trainers.epoch_counter():
            self._follow(counter)
        splitter = _trainers.splitter()
        order = self._order(self._state, splitter)
        if splitter:
            self._check_splitter(splitter, len(order))
        ranks = 1 if self._defers_to(splitter) else self.world_size
        check_ranks(self._state, ranks)
        sharers, epoch = (
            splitter.ranks if splitter else 1,
            self.epoch if self._tells_epoch else None,
        )
        current = self._pass = Pass(order, sharers, read_ahead, epoch, ranks)
        self._requested = None
        return current

    @contextmanager
    def _passing(self, current: Pass) -> Iterator[None]:
        """Notes how an iteration ends."""
        try:
            yield
            current.has_ended = True
        finally:
            if self._pass is current:
                self._state["position"] = 0

    def _count_replay(self, last: Pass) -> None:
        varies = self._tells_epoch or (self._state["shuffle"] and self._state["length"] > 1)
        if self._replays is None or not varies:
            return
        is_whole = last.has_ended or last.taken == len(last.order)
        self._replays += is_whole and last.order.position_after(0) == 0
        if self._replays == _QUIET_REPLAYS:
            self._replays = None
            warn(
                SamplingWarning,
                "this sampler gives the same shuffled order again and again; "
                "call its set_epoch(epoch) before each epoch, or once if that is what you want",
            )

    def _check_splitter(self, splitter: _trainers.Splitter, samples: int) -> None:
        if splitter.reorders and self._state["position"] > 0:
            raise InvalidError(
                "Lightning reorders and splits this sampler, so it cannot resume mid-epoch; give "
                "the loader sampler=Sampler(...) with the trainer's own rank and world_size"
            )
        if splitter.ranks > 1 and self.world_size > 1 and not self._defers_to(splitter):
            warn(
                SamplingWarning,
                f"the trainer splits this rank's share again, among {splitter.ranks} ranks; "
                "leave out the sampler's rank and world_size",
            )
        if "split" in self._state and splitter.ranks > 1 and self._defers_to(splitter):
            warn(
                SamplingWarning,
                "the trainer splits the samples itself, so every rank reads from every block in "
                'spite of split="blocks"; do not let it prepare or wrap this loader',
            )
        if not (self.pad or self.drop_last) and samples % splitter.pads_to:
            warn(
                SamplingWarning,
                "the trainer repeats samples to even out the ranks, in spite of pad=False; pass "
                "even_batches=False to accelerate, or use_distributed_sampler=False to Lightning",
            )
