"""Adds Python values to records: in the types that they have, or in types inferred as rows come."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from chunkwell import _arrow, _dtypes, _native
from chunkwell._batches import MAX_KEYS, batches
from chunkwell._columns import (
    Column,
    Numbers,
    Struct,
    Values,
    bytes_column,
    field_names,
    json_column,
    listed,
    text_column,
    to_struct,
)
from chunkwell._errors import ClosedError, TransactionError, WrongTypeError
from chunkwell._exact import MisfitError, common_types
from chunkwell._native import MAX_FIELD_DEPTH, Source, Tree
from chunkwell._ragged import RowShape

_OF_OBJECTS = {"text": text_column, "bytes": bytes_column, "json": json_column}
_LISTS = "lists"
"""The key, in a field's metadata, of a column that was made from lists, whose lengths are free."""

Names = tuple[str, ...]


@dataclass
class _Type:
    """What is known of a field."""

    dtype: str | None = None
    """A stored type, "struct", or None while there have been only nulls."""
    row_shape: RowShape = ()
    fields: dict[str, "_Type"] = field(default_factory=dict)
    is_python: bool = False
    """Whether its values came as Python's own numbers, times and lists."""
    is_empty_lists: bool = False
    """Whether it is JSON only because empty lists have no type."""
    has_none: bool = False
    """For a struct: whether one of its dicts has held None, as opposed to lacking a key."""

    @classmethod
    def of(cls, stored: "_native._Field") -> "_Type":
        fields = {inner["name"]: cls.of(inner) for inner in stored["fields"]}
        return cls(stored["dtype"], stored["row_shape"], fields, _LISTS in stored["metadata"])

    def __str__(self) -> str:
        axes = ", ".join("?" if length is None else str(length) for length in self.row_shape)
        return "a struct" if self.dtype == "struct" else f"{self.dtype}{axes and f'[{axes}]'}"

    def encode(self, values: Values, length: int, *, rounds: bool = False) -> Column:
        """`values` as a column of this type."""
        assert self.dtype is not None
        if self.dtype in _OF_OBJECTS:
            return _OF_OBJECTS[self.dtype](listed(values, length))
        dtype = _dtypes.to_numpy(self.dtype)
        return Numbers(values, length, dtype).column(dtype, self.row_shape, rounds=rounds)

    def as_given(self, value: Any) -> Any:
        """What was read from a field of this type, in the form that it came in."""
        if self.dtype == "struct" and value is not None:
            items = ((name, self.fields[name].as_given(item)) for name, item in value.items())
            return {name: item for name, item in items if item is not None or self.has_none}
        is_numpy = isinstance(value, np.ndarray | np.generic) and self.dtype != "json"
        is_finer = is_numpy and value.dtype.name.endswith("[ns]")
        return value.tolist() if self.is_python and is_numpy and not is_finer else value


def _is_all_null(values: Values) -> bool:
    return isinstance(values, list) and all(value is None for value in values)


class _Writer:
    """One call's rows, on their way into the records at `path` of a transaction."""

    def __init__(self, txn: Source, path: str, root: _Type) -> None:
        self._txn, self._path, self._root = txn, path, root
        self._records = _native.RecordSet(txn, path)
        self._done = 0

    def add(self, data: Any) -> None:
        """Adds a dict of columns or an iterable of dicts."""
        for length, columns in batches(data):
            encoded = self._struct(columns, length, self._root, ())
            self._records._add(encoded, length, self._done, isinstance(self, Appender))
            self._done += length

    def _struct(self, values: Struct, length: int, known: _Type, names: Names) -> Any:
        fields = []
        for name, inner in values.items():
            try:
                if not isinstance(inner, Column):
                    inner = self._field(inner, length, known, (*names, name))
            except MisfitError as misfit:
                path, own = "/".join((*names, name)), known.fields[name]
                holds = "" if own.dtype in (None, "json") else self._holds(own)
                raise WrongTypeError(
                    f"row {self._done + misfit.row}, column {_quoted(path)}: {holds}{misfit.reason}"
                ) from None
            fields.append((name, inner))
        return fields, [] if values.nulls is None else [bool(null) for null in values.nulls]

    def _holds(self, known: _Type) -> str:
        return ""

    def _field(self, values: Values, length: int, outer: _Type, names: Names) -> Any:
        raise NotImplementedError


def _quoted(name: str) -> str:
    return '"' + "".join(c if c.isprintable() else repr(c)[1:-1] for c in name) + '"'


class Appender(_Writer):
    """Keeps the fields as they are, except that a column made from lists takes any length."""

    def __init__(self, txn: Source, path: str) -> None:
        super().__init__(txn, path, _Type("struct"))
        self._root.fields = {it["name"]: _Type.of(it) for it in self._records._fields()}
        self._length = len(self._records)
        self._widened: dict[Names, RowShape] = {}

    def add_tables(self, data: Any) -> None:
        """Adds what `_arrow` takes. The crate widens columns for it."""
        self._widened.update(_fixed_lists(self._root, ()))
        _arrow.write(self._txn, self._path, data, list(self._root.fields))

    def undo(self) -> None:
        """Leaves the records as they were found."""
        self._records._truncate(self._length)
        for names, row_shape in self._widened.items():
            self._records._set_row_shape(names, row_shape)

    def _holds(self, known: _Type) -> str:
        return f"the column holds {known}, not "

    def _field(self, values: Values, length: int, outer: _Type, names: Names) -> Any:
        if _is_all_null(values):
            return None
        if (known := outer.fields.get(names[-1])) is None:
            # The crate refuses it, by the first row that has it.
            return bytes_column([None if it is None else b"" for it in listed(values, length)])
        if known.dtype == "struct":
            if not isinstance(values, Struct):
                rows = listed(values, length)
                values = to_struct(rows, field_names(rows))
            return self._struct(values, length, known, names)
        column = known.encode(values, length, rounds=True)
        if known.is_python and (wider := _wider(known.row_shape, column)) != known.row_shape:
            self._widened.setdefault(names, known.row_shape)
            self._records._set_row_shape(names, wider)
            known.row_shape = wider
        return column


def _wider(row_shape: RowShape, column: Column) -> RowShape:
    return tuple(a if a == b else None for a, b in zip(row_shape, column.row_shape, strict=True))


class Creator(_Writer):
    """Fills new records. Each column has the best type that holds all its values so far, and is
    copied when a later value needs another. JSON is the last resort.
    """

    def __init__(self, txn: Source, path: str) -> None:
        super().__init__(txn, path, _Type("struct"))

    def finish(self) -> None:
        """Notes which columns have a fixed shape only because their lists were equally long."""
        for names, _ in _fixed_lists(self._root, ()):
            self._records._set_metadata(names, _LISTS, "")

    def _field(self, values: Values, length: int, outer: _Type, names: Names) -> Any:
        known = outer.fields.setdefault(names[-1], _Type())
        if _is_all_null(values):
            return None
        if (struct := _as_struct(values, known, names)) is not None:
            known.dtype = "struct"
            return self._struct(struct, length, known, names)
        for column in _candidates(values, length, known):
            new = _Type(column.dtype, column.row_shape, is_python=_is_python(values))
            if known.dtype == new.dtype:
                new.row_shape = _wider(known.row_shape, column)
            elif known.dtype is not None and not self._convert(names, known, new):
                continue
            if known.dtype is None or known.is_empty_lists:
                new.is_empty_lists = new.dtype == "json" and _is_empty_lists(values)
            else:
                new.is_python &= known.is_python
            outer.fields[names[-1]] = new
            return column
        raise AssertionError("JSON holds whatever a column does")

    def _convert(self, names: Names, old: _Type, new: _Type) -> bool:
        """Replaces a stored field by a column of the type `new`, if that holds its values."""
        stored: Any = {"fields": self._records._fields()}
        for name in names:
            stored = next(it for it in stored["fields"] if it["name"] == name)
        tree, aside = Tree(self._txn), os.urandom(16).hex()
        source = _native.RecordSet(self._txn, self._path, [names[:1]])
        _native.RecordSet._create(self._txn, aside, self._records._codec())
        try:
            start = 0
            while start < self._done:
                stop = source._end_within(start, _native.SLAB_BYTES // 16)
                rows = listed(source[start:stop], stop - start)
                for name in names:
                    rows = [None if row is None else row[name] for row in rows]
                rows = [old.as_given(row) for row in rows]
                column = None if _is_all_null(rows) else new.encode(rows, len(rows))
                _native.RecordSet(self._txn, aside)._add(([("x", column)], []), len(rows), 0, False)
                start = stop
            (tree.drop_group if old.dtype == "struct" else tree.drop_array)(stored["path"])
            tree.rename(f"{aside}/x", stored["path"])
        except MisfitError:
            return False
        finally:
            # After Ctrl-C the transaction may have ended.
            with suppress(ClosedError, TransactionError):
                tree.drop_group(aside)
        return True


def _as_struct(values: Values, known: _Type, names: Names) -> Struct | None:
    """The fields of `values`, if they and those before them make a struct."""
    if known.dtype not in (None, "struct"):
        return None
    if not isinstance(values, list):
        return values if isinstance(values, Struct) else None
    try:
        keys = field_names(values)
    except MisfitError:
        return None
    if len(names) >= MAX_FIELD_DEPTH or len(known.fields.keys() | keys) > MAX_KEYS:
        return None
    known.has_none |= any(item is None for row in values if row for item in row.values())
    return to_struct(values, keys)


def _candidates(values: Values, length: int, known: _Type) -> Iterator[Column]:
    """`values` in each type that might also hold those before them, the best first."""
    before = None if known.is_empty_lists else known.dtype
    for name in ("text", "bytes"):
        if before in (None, name) and isinstance(values, list):
            with suppress(MisfitError):
                yield _OF_OBJECTS[name](values)
    if before not in (*_OF_OBJECTS, "struct"):
        with suppress(MisfitError):
            numbers = Numbers(values, length)
            dtypes = numbers.dtypes() | ({_dtypes.to_numpy(before)} if before else set())
            for dtype in common_types(dtypes):
                with suppress(MisfitError):
                    yield numbers.column(dtype, known.row_shape if before else None)
    yield json_column(listed(values, length))


def _is_python(values: Values) -> bool:
    kinds = set(map(type, values)) if isinstance(values, list) else {np.ndarray}
    return not any(issubclass(kind, np.ndarray | np.generic) for kind in kinds)


def _is_empty_lists(values: Values) -> bool:
    return all(it is None or (isinstance(it, list | tuple) and not it) for it in values)


def _fixed_lists(struct: _Type, outer: Names) -> Iterator[tuple[Names, RowShape]]:
    for name, known in struct.fields.items():
        if known.is_python and any(length is not None for length in known.row_shape):
            yield (*outer, name), known.row_shape
        yield from _fixed_lists(known, (*outer, name))
