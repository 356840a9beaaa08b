"""How the columns that are read for a batch become its items."""

import functools
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from chunkwell import _rows
from chunkwell._columns import Struct
from chunkwell._record_dict import LIST, Loose, record_type, way_of

Transform: TypeAlias = Callable[..., Any] | None


class Fields(NamedTuple):
    """The shape of a dict."""

    names: tuple[Any, ...]
    shapes: tuple["Shape", ...]
    valid: int | None = None
    """For a struct that may be null, the column that says where it is not."""


Shape: TypeAlias = int | Fields | tuple["Shape", ...]
"""The number of a column, a dict of shapes, or a tuple of them."""


class Fetched(NamedTuple):
    """A batch that has been read."""

    indices: Any
    columns: list[Any]
    """Each as `x[rows]` gives it, or as a list."""
    keys: list[bytes] | None
    labels: list[int] | None
    """The number of each sample's form, unless they all have the first."""
    epoch: int | None = None


class Form(NamedTuple):
    """What makes the items of one part of a dataset."""

    shape: Shape
    is_table: bool = False
    transforms: tuple[Transform, ...] = (None,)
    """The first takes what was read, and any others the item so far."""
    reader: Any = None
    """A dataset that reads its own items. The only column has their numbers."""

    def identity(self) -> tuple[Any, ...]:
        """What equal forms share. A transform need not be hashable, or compare as usual."""
        return self.shape, self.is_table, tuple(map(id, self.transforms)), id(self.reader)

    def function(self) -> Callable[[Any, Any], Any]:
        """All its transforms as one function of what was read, and its key."""
        first, later = self.transforms[0], [it for it in self.transforms[1:] if it is not None]
        if later:
            inner = self._replace(transforms=(first,)).function()
            return lambda value, key: functools.reduce(_applied, later, inner(value, key))
        if first is None:
            return lambda value, _: value
        if self.is_table:
            return lambda value, key: first(key, value)
        if type(self.shape) is tuple:
            return lambda value, _: first(*value)
        return lambda value, _: first(value)


def _applied(item: Any, transform: Callable[[Any], Any]) -> Any:
    return transform(item)


class Forms:
    """The forms of all of a dataset's parts, by label, and what they have in common."""

    def __init__(self, forms: Iterable[Form], loose: Loose, has_bfloat16: bool) -> None:
        self.each, self.loose, self.has_bfloat16 = tuple(forms), loose, has_bfloat16
        shapes = {form.shape for form in self.each}
        self.shape = shapes.pop() if len(shapes) == 1 else None
        self.readers = {at: it.reader for at, it in enumerate(self.each) if it.reader is not None}
        self.has_transform = any(it is not None for form in self.each for it in form.transforms)
        self.needs_keys = any(it.is_table and it.transforms[0] is not None for it in self.each)
        self.functions = [form.function() for form in self.each] if self.has_transform else []

    def __reduce__(self) -> tuple[Any, ...]:
        return Forms, (self.each, self.loose, self.has_bfloat16)

    @property
    def transform(self) -> Transform:
        """The last transform, if all parts have the same."""
        last = self.each[0].transforms[-1]
        return last if all(form.transforms[-1] is last for form in self.each) else None

    def transformed(self, transform: Transform, *, replaces: bool) -> "Forms":
        """With one more transform for every part, or another in the place of its last."""
        kept = slice(-1 if replaces else None)
        each = (it._replace(transforms=(*it.transforms[kept], transform)) for it in self.each)
        return Forms(each, self.loose, self.has_bfloat16)

    def values(self, columns: list[Any], labels: list[int] | None, count: int) -> list[Any]:
        """What the transforms take, for each of `count` samples."""
        if count == 0:
            return []
        columns = [it if type(it) in (list, np.ndarray) else _rows.items(it) for it in columns]
        if not self.readers and (self.shape is not None or labels is None):
            return list(self._build(self.each[0].shape, columns, count, ()))
        values: list[Any] = [None] * count
        groups: dict[tuple[Shape, int | None], list[int]] = {}
        for place, label in enumerate(labels or repeat(0, count)):
            group = self.each[label].shape, label if label in self.readers else None
            groups.setdefault(group, []).append(place)
        for (shape, reader), places in groups.items():
            own = [[column[place] for place in places] for column in columns]
            built = self._build(shape, own, len(places), ())
            built = built if reader is None else self.readers[reader].__getitems__(own[0])
            for place, value in zip(places, built, strict=True):
                values[place] = value
        return values

    def _build(
        self, shape: Shape, columns: list[Any], count: int, path: tuple[Any, ...]
    ) -> Iterable[Any]:
        if isinstance(shape, int):
            return columns[shape]  # type: ignore[no-any-return]
        inner = [self._build(it, columns, count, (*path, name)) for name, it in _entries(shape)]
        rows = zip(*inner, strict=True) if inner else repeat((), count)
        if not isinstance(shape, Fields):
            return rows
        dicts = map(record_type(self.loose.get(path)), map(zip, repeat(shape.names), rows))
        if shape.valid is None:
            return dicts
        return (row if ok else None for row, ok in zip(dicts, columns[shape.valid], strict=True))


def _entries(shape: Fields | tuple[Shape, ...]) -> Iterable[tuple[Any, Any]]:
    if isinstance(shape, Fields):
        return zip(shape.names, shape.shapes, strict=True)
    return enumerate(shape)


def stacked(shape: Shape, columns: list[Any]) -> Any:
    """A whole batch in the shape of one item, as `records[rows]` gives it."""
    if isinstance(shape, int):
        return columns[shape]
    fields = {name: stacked(inner, columns) for name, inner in _entries(shape)}
    if not isinstance(shape, Fields):
        return tuple(fields.values())
    return fields if shape.valid is None else Struct(fields, ~columns[shape.valid])


def of_fields(described: Any, first: int = 0) -> Fields:
    """The shape of records as the native module describes them, with columns from `first` on."""
    fields, valid = described
    shapes = (first + it if isinstance(it, int) else of_fields(it, first) for _, it in fields)
    names = tuple(name for name, _ in fields)
    return Fields(names, tuple(shapes), None if valid is None else first + valid)


def single(form: Form, kinds: Sequence[tuple[str, bool, bool]]) -> Forms:
    """The forms of one part, given each column's type and whether it is ragged or has nulls."""
    loose: Loose = {}

    def visit(shape: Shape, path: tuple[Any, ...]) -> None:
        for name, inner in () if isinstance(shape, int) else _entries(shape):
            visit(inner, (*path, name))
            if isinstance(shape, Fields) and (way := _way(inner, kinds)):
                loose[path] = loose.get(path, frozenset()) | {(name, way)}

    visit(form.shape, ())
    return Forms([form], loose, any(kind[0] == "bfloat16" for kind in kinds))


def _way(shape: Shape, kinds: Sequence[tuple[str, bool, bool]]) -> int | None:
    if isinstance(shape, int):
        return way_of(*kinds[shape])
    return LIST if isinstance(shape, Fields) and shape.valid is not None else None


def joined(parts: Sequence[Forms]) -> tuple[Forms, list[int]]:
    """The forms of several datasets, and by how much the labels of each rise."""
    each: list[Form] = []
    known: dict[tuple[Any, ...], int] = {}
    loose: Loose = {}
    rises = []
    for part in parts:
        rises.append(known.setdefault(tuple(form.identity() for form in part.each), len(each)))
        if rises[-1] == len(each):
            each += part.each
        for path, ways in part.loose.items():
            loose[path] = loose.get(path, frozenset()) | ways
    return Forms(each, loose, any(part.has_bfloat16 for part in parts)), rises
