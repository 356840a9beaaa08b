"""Items with fields that PyTorch's `default_collate` could not stack by itself."""

import functools
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from chunkwell._collate import collate_functions
from chunkwell._ragged import Ragged

# Where the parts of a dataset differ, the later way counts.
NULLABLE, ARRAY, LIST, RAGGED = range(1, 5)

Ways: TypeAlias = frozenset[tuple[Any, int]]
"""Such fields, each with the way to collate it."""

Loose: TypeAlias = dict[tuple[Any, ...], Ways]
"""The ways for the path of each dict in an item that has some."""


class Record(dict[Any, Any]):
    """A dict with fields that may be null, ragged or not numbers, which PyTorch can collate.

    It notes which fields a transform assigns to, since those may now be anything.
    """

    _ways: dict[Any, int]
    _assigned: frozenset[Any] = frozenset()

    def __setitem__(self, name: Any, value: Any) -> None:
        super().__setitem__(name, value)
        self._assigned |= {name}

    def update(self, *others: Any, **fields: Any) -> None:
        for name, value in dict(*others, **fields).items():
            self[name] = value

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def way_of(dtype: str, is_ragged: bool, has_nulls: bool) -> int | None:
    """How a column is collated, unless PyTorch can do it."""
    if is_ragged:
        return RAGGED
    if not dtype.startswith(("bool", "int", "uint", "float", "bfloat", "complex")):
        return None if dtype in ("text", "bytes") and not has_nulls else LIST
    # PyTorch takes an array of these, but no list of them.
    return ARRAY if dtype == "uint64" else NULLABLE if has_nulls else None


def record_type(ways: Ways | None) -> type:
    """The type of a dict with such fields."""
    if ways is None:
        return dict
    # PyTorch may have been imported since the last batch.
    if (functions := collate_functions()) is not None:
        functions.setdefault(Record, _collate)
    return _record_type(ways)


@functools.lru_cache(maxsize=256)
def _record_type(ways: Ways) -> type:
    return type("Record", (Record,), {"_ways": dict(sorted(ways, key=lambda entry: entry[1]))})


def _collate(batch: Sequence[Any], **options: Any) -> dict[Any, Any]:
    collate = sys.modules["torch.utils.data._utils.collate"].collate
    fields: dict[Any, Any] = {}
    assigned = frozenset.intersection(*(getattr(item, "_assigned", frozenset()) for item in batch))
    for name in batch[0]:
        values, way = [item[name] for item in batch], batch[0]._ways.get(name)
        if name in assigned and len({getattr(value, "shape", None) for value in values}) == 1:
            way = None
        if way == RAGGED:
            fields[name] = Ragged.from_rows(values)
        elif way == LIST or any(value is None for value in values):
            fields[name] = values
        else:
            fields[name] = collate(
                list(map(np.asarray, values)) if way == ARRAY else values, **options
            )
    return fields
