"""How far a loader has got in an order that is not a plain `Sampler`'s, and so cannot be computed.

Such an order resumes by being drawn again up to the saved place. A checksum of the indices shows
whether it is still the same order.
"""

import operator
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from chunkwell import _trainers
from chunkwell._access import natural
from chunkwell._errors import InvalidError

_INDICES_PER_STEP = 1 << 16


class Progress(NamedTuple):
    """The indices that have been handed out in one iteration."""

    samples: int = 0
    checksum: int = 0
    rank: int = 0
    """Whose checksum it is. Trainers give every rank the state of the first."""
    has_ended: bool = False

    @classmethod
    def begin(cls) -> Self:
        return cls(rank=(_trainers.group() or (0, 1))[0])

    @classmethod
    def load(cls, state: Mapping[str, Any]) -> Self:
        if missing := set(cls._fields) - state.keys():
            raise InvalidError(
                f"this is not the state of a loader with such a sampler: it lacks {sorted(missing)}"
            )
        numbers = (natural(name, state[name]) for name in ("samples", "checksum", "rank"))
        return cls._make((*numbers, bool(state["has_ended"])))

    def after(self, indices: Any, length: int) -> Self:
        if not isinstance(indices, np.ndarray):
            indices = [operator.index(index) % max(length, 1) for index in indices]
        checksum = zlib.crc32(np.ascontiguousarray(indices, "<u8").data, self.checksum)
        return type(self)(self.samples + len(indices), checksum, self.rank)

    def skip(self, order: Iterable[Any], length: int) -> tuple["Progress", Iterator[Any]]:
        """Draws what was handed out, and returns the rest."""
        indices, drawn = iter(order), Progress.begin()
        while step := list(islice(indices, min(self.samples - drawn.samples, _INDICES_PER_STEP))):
            drawn = drawn.after(step, length)
        if drawn.samples < self.samples or (drawn.rank == self.rank and drawn != self):
            raise InvalidError(
                f"cannot resume after {self.samples} samples, because the sampler now gives "
                "others; set its epoch or seed as they were, or use a chunkwell.Sampler"
            )
        return drawn, indices
