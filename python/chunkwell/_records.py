"""Records: named, typed columns of one length, read by row or by column."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from chunkwell import _arrow, _display, _native
from chunkwell._access import all_or_nothing, steady, writing
from chunkwell._array import Array
from chunkwell._attributes import Attributes, to_json
from chunkwell._columns import listed
from chunkwell._contents import records_rows, records_text, title_of
from chunkwell._errors import Error, IndexingError, InvalidError, WrongTypeError
from chunkwell._indexing import row_numbers, rows_key
from chunkwell._native import Source, Tree
from chunkwell._record_writer import Appender, Creator

_ITERATION_BYTES = 4 << 20


class RecordSet(_native.RecordSet):
    """Samples with named fields, stored as a group of equally long arrays.

    `records[i]` is a dict, in which a struct is a nested dict and a null is None. A slice, a list
    of rows or a mask gives a dict of what each column gives for them. `records["name"]` is one
    column's `Array`. It shows what its store, snapshot or transaction sees now, and each read takes
    all its columns from one commit.

    Get one from `Store.create_records` or `Store.records`. It is an Arrow stream too, so
    `pyarrow.table(records)` and `polars.DataFrame(records)` work.
    """

    __slots__ = ("__weakref__",)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._source, self.name, self._selections)

    def __repr__(self) -> str:
        title = f"chunkwell.RecordSet {_display.quoted(self.name)}"
        return _display.line(title, lambda: f", {records_text(self)}")

    def _repr_html_(self) -> str:
        return _display.table(title_of("RecordSet", self), records_rows(self))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        records = self._steady()
        length = len(records)
        # A transaction may change between any two rows, so it is never read ahead.
        if self._source.is_transaction:
            return (records[i] for i in range(length))
        return records._scan(length)

    def __reversed__(self) -> Iterator[dict[str, Any]]:
        records = self._steady()
        return (records[i] for i in reversed(range(len(records))))

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str):
            raise WrongTypeError("`in` asks whether records have a column, and takes its name")
        return name in self.columns

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """The rows of one commit, batch by batch, for `pyarrow.table`, Polars and the like."""
        return _native.read_arrow(self)

    def __setitem__(self, key: Any, value: Any) -> None:
        raise WrongTypeError("change records a column at a time, as in records['label'][5] = 3")

    def __delitem__(self, key: Any) -> None:
        self.delete(key)

    @property
    def columns(self) -> list[str]:
        """The names of the fields, in the order in which they were given."""
        return [field["name"] for field in self._fields()]

    @property
    def attrs(self) -> Attributes:
        """The attributes of the records' group."""
        return Attributes(self._source, self.name)

    def select(self, *columns: str) -> "RecordSet":
        """The same rows, of which only these fields are read. `"a/b"` is `b` in the struct `a`."""
        if len(columns) == 1 and isinstance(columns[0], list | tuple):
            columns = tuple(columns[0])
        if not columns or not all(isinstance(name, str) for name in columns):
            raise WrongTypeError("select takes the names of one or more columns")
        return RecordSet(self._source, self.name, [*self._selections, columns])

    def delete(self, rows: Any) -> int:
        """Delete rows from every column, atomically, and return how many. Later rows move up.

        `rows` is an index, a slice, indices in any order, or a mask, as in `del records[rows]`.
        """
        if self._selections:
            raise InvalidError("a selection's rows cannot be deleted; use the whole records")
        return self._delete(rows_key(rows))

    def append(self, data: Any) -> None:
        """Add rows, atomically: a dict of columns, an iterable of dicts, or an Arrow stream.

        An extra field, a value that its column cannot hold exactly, or a missing one where the
        column has no nulls, is refused with its row and column. Nothing of the call is then stored.
        """
        if self._selections:
            raise InvalidError("a selection cannot be appended to; append to the whole records")
        data = data._steady() if isinstance(data, RecordSet) else data
        with writing(self._source) as txn:
            records = RecordSet(txn, self.name)
            fields = records._fields()
            if not len(records) and all(it["dtype"] == "json" and it["nullable"] for it in fields):
                # No column has a type yet, so these rows give them.
                empty: dict[str, Any] = {field["name"]: [] for field in fields}
                json = Tree(txn).attributes(self.name)
                _build(txn, self.name, [empty, data], records._codec(), json, replaces=True)
                return
            appender = Appender(txn, self.name)
            is_arrow, data = _arrow.recognise(data)
            add = appender.add_tables if is_arrow else appender.add
            _or_undo(txn, lambda: add(data), appender.undo)

    def allow_nulls(self, *columns: str) -> None:
        """Let these fields be None or absent in rows that are appended."""
        with writing(self._source) as txn:
            RecordSet(txn, self.name)._allow_nulls(columns)

    def _steady(self) -> "RecordSet":
        return RecordSet(steady(self._source), self.name, self._selections)

    def _scan(self, length: int) -> Iterator[dict[str, Any]]:
        start = 0
        while start < length:
            stop = min(self._end_within(start, _ITERATION_BYTES), start + 4096)
            # A row that is kept must not keep its whole batch in memory.
            yield from map(_detached, listed(self[start:stop], stop - start))
            start = stop

    def _get(self, key: Any) -> Any:
        if isinstance(key, str):
            path = self._path_of(key)
            if Tree(self._source).kind(path) == "array":
                return Array(self._source, path)
            # As a selection it cannot be appended to, which would leave the other columns short.
            return RecordSet(self._source, path, [_leaves(_chain(self._fields(), path)[-1])])
        if key is ...:
            return self[:]
        if isinstance(key, list | tuple) and key and all(isinstance(it, str) for it in key):
            raise IndexingError("use select(...) for several columns")
        if isinstance(key, tuple):
            raise IndexingError("records take a row, a slice, a list of rows, a mask or a name")
        records = self._steady()
        return records[row_numbers(key, len(records))]


def _detached(value: Any) -> Any:
    if type(value) is dict:
        return {name: _detached(item) for name, item in value.items()}
    return value.copy() if type(value) is np.ndarray else value


def _chain(fields: list["_native._Field"], path: str) -> list["_native._Field"]:
    """The structs that lead to the field at `path`, and then that field."""
    field = next(it for it in fields if f"{path}/".startswith(it["path"] + "/"))
    return [field, *(_chain(field["fields"], path) if field["path"] != path else [])]


def _leaves(struct: "_native._Field") -> list[str]:
    """The names by which `select` finds all that is in a struct."""
    inner = ((it["name"], _leaves(it)) for it in struct["fields"])
    return [leaf for name, rest in inner for leaf in [f"{name}/{it}" for it in rest] or [name]]


def create_records(
    source: Source,
    path: str,
    data: Any,
    codec: str | None,
    attrs: Mapping[str, Any] | None,
    overwrite: bool,
) -> RecordSet:
    """Does the work of `Root.create_records`."""
    json = "{}" if attrs is None else to_json(dict(attrs))
    data = data._steady() if isinstance(data, RecordSet) else data
    with writing(source) as txn:
        replaces = overwrite and Tree(txn).kind(path) == "group" and bool(path.strip("/"))
        _build(txn, path, [data], codec, json, replaces=replaces)
    return RecordSet(source, path)


def _build(
    txn: Source, path: str, parts: list[Any], codec: str | None, json: str, *, replaces: bool
) -> None:
    """Makes records of `parts`. A group that they replace can be read until they are whole."""
    tree, name = Tree(txn), path.strip("/")
    target = os.urandom(16).hex() if replaces else name
    groups = [target[:end] for end, c in enumerate(f"{target}/") if c == "/"]
    outermost = next((group for group in groups if tree.kind(group) is None), target)
    RecordSet._create(txn, target, codec)

    def fill() -> None:
        if json != "{}":
            tree.set_attributes(target, json)
        creator = Creator(txn, target)
        for data in parts:
            if isinstance(data, RecordSet) and not data._source.is_transaction:
                RecordSet(txn, target)._extend_from(data)
                continue
            is_arrow, data = _arrow.recognise(data)
            if is_arrow:
                _arrow.write(txn, target, data)
            else:
                creator.add(data)
        creator.finish()

    try:
        _or_undo(txn, fill, lambda: tree.drop_group(outermost))
    except Error as error:
        error.args = tuple(it.replace(target, name) if type(it) is str else it for it in error.args)
        raise
    if replaces:
        with all_or_nothing(txn):
            tree.drop_group(path)
            tree.rename(target, path)


def _or_undo(txn: Source, change: Callable[[], None], undo: Callable[[], object]) -> None:
    """If `change` fails, it is undone. If that fails too, the transaction is aborted."""
    try:
        change()
    except BaseException:
        try:
            with all_or_nothing(txn):
                undo()
        except Error:
            pass
        raise
