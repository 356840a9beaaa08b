"""The changes from one commit to another."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Literal

from chunkwell import _native


@dataclass(frozen=True, slots=True, repr=False)
class Change:
    """One difference between two commits, from `Store.diff`. Fields that do not apply are None."""

    change: Literal["added", "removed", "changed"]
    """What happened, on the way from the first commit to the second."""
    kind: Literal["key", "table", "array", "rows", "group", "attribute", "entry"]
    """What it happened to."""
    table: str | None = None
    """A table's name. A key of the main table has none."""
    key: bytes | None = None
    """The key that came, went or has another value."""
    array: str | None = None
    """The path of an array, or of the one that has the rows or the attribute."""
    rows: range | None = None
    """Consecutive rows, each of which differs."""
    properties: tuple[str, ...] | None = None
    """What changed in an array's definition, such as "dtype" or "codec"."""
    group: str | None = None
    """The path of a group, or of the one that has the attribute; "" for the root."""
    attribute: str | None = None
    """An attribute's name."""
    entry: str | None = None
    """The name of something whose kind this version does not know."""

    def __repr__(self) -> str:
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        return f"Change({', '.join(f'{name}={it!r}' for name, it in values if it is not None)})"


def changes(diff: _native.Diff) -> Iterator[Change]:
    """Yields what `diff` finds, as it finds it."""
    while found := diff.take():
        for each in found:
            yield Change(**each)
