"""How a dataset's native samples were made, which is all that a pickle holds of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chunkwell._native import Samples

# Pickles hold these names.
_STEPS: dict[str, Callable[..., Samples]] = {
    "parts": Samples,
    "numbers": Samples.numbers,
    "shard": lambda *arguments: Samples.shard(*arguments)[0],
    "stride": lambda inner, run: inner.stride(run[0] if run else 0, _step(run), len(run)),
    "subset": lambda inner, indices: inner.subset(indices.astype(np.int64)),
    "split": Samples.split,
    "concat": lambda *parts: Samples.concat(parts),
    "mix": lambda weights, length, seed, *parts: Samples.mix(parts, weights, length, seed),
    "windows": Samples.windows,
    "epoch": Samples.fixed_at,
    "label": Samples.labelled,
}
_MOST_SPLICED = 1 << 16


class Recipe:
    """One step, whose arguments may be recipes. One that is used twice is pickled once."""

    __slots__ = ("arguments", "samples", "step")

    def __init__(self, step: str, *arguments: Any, made: Samples | None = None) -> None:
        self.step, self.arguments = step, arguments
        native = (it.samples if isinstance(it, Recipe) else it for it in arguments)
        self.samples: Samples = _STEPS[step](*native) if made is None else made

    def __reduce__(self) -> tuple[Any, ...]:
        return Recipe, (self.step, *self.arguments)

    def select(self, chosen: range | NDArray[np.int64]) -> "Recipe":
        """The samples at positions that are in bounds. A subset of a subset is one step."""
        inner = self
        if self.step in ("stride", "subset"):
            inner, chosen = self.arguments[0], _within(self.arguments[1], chosen)
        if isinstance(chosen, range):
            return Recipe("stride", inner, chosen)
        return Recipe("subset", inner, chosen.astype(np.min_scalar_type(len(inner.samples))))

    def labelled(self, label: int) -> "Recipe":
        """The same samples, with labels that are higher by so much."""
        return Recipe("label", self, label) if label else self


def concat(parts: list[Recipe]) -> Recipe:
    """One after another. Adding to a concatenation makes it longer, and no deeper.

    The crate flattens its own tree, but pickle recurses through this one, and only here are the
    parts' labels added up.
    """
    spliced: list[Recipe] = []
    for part in parts:
        inner, label = part.arguments if part.step == "label" else (part, 0)
        if inner.step != "concat" or len(spliced) + len(inner.arguments) > _MOST_SPLICED:
            spliced.append(part)
        elif not label:
            spliced += inner.arguments
        else:
            labelled = (it.arguments if it.step == "label" else (it, 0) for it in inner.arguments)
            spliced += (recipe.labelled(own + label) for recipe, own in labelled)
    return Recipe("concat", *spliced)


def _step(run: range) -> int:
    """A step may be of any size where it is never taken."""
    return run.step if len(run) > 1 else 1


def _within(outer: range | NDArray[Any], chosen: range | NDArray[np.int64]) -> Any:
    if isinstance(chosen, range):
        return outer[chosen[0] if chosen else 0 :: _step(chosen)][: len(chosen)]
    if isinstance(outer, range):
        return (outer[0] if outer else 0) + _step(outer) * chosen
    return outer[chosen]
