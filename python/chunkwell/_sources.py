"""What a dataset is made of: tables, arrays, records and LMDB files, and which keys it takes."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from chunkwell import _store
from chunkwell._array import Array
from chunkwell._errors import InvalidError, WrongTypeError
from chunkwell._forms import Fields, Shape, of_fields
from chunkwell._native import MAX_FIELD_DEPTH, Samples, Source
from chunkwell._records import RecordSet
from chunkwell._table import Key, Table, key_bytes

KeyChoice: TypeAlias = Key | Iterable[Key] | dict[Any, Key | Iterable[Key]]


class Keys(NamedTuple):
    """Which keys of a table are samples."""

    prefix: bytes = b""
    pattern: bytes | None = None
    listed: list[bytes] | None = None


class LmdbTable(NamedTuple):
    """The main database of an LMDB file, at one commit."""

    path: Path
    token: bytes


Part: TypeAlias = tuple[Table | Array | RecordSet | LmdbTable, Keys | None]


def choose(prefix: Key | None, keys: KeyChoice | None) -> tuple[list[Keys], tuple[Any, ...] | None]:
    """The columns that each table gives, and their names if `keys` is a dict."""
    if keys is None:
        return [Keys(b"" if prefix is None else key_bytes(prefix))], None
    if prefix is not None:
        raise InvalidError("give either a prefix or keys")
    if isinstance(keys, dict) and keys:
        return [_keys(one) for one in keys.values()], tuple(keys)
    return [_keys(keys)], None


def _keys(keys: Any) -> Keys:
    if isinstance(keys, str | bytes | bytearray | memoryview):
        return Keys(pattern=key_bytes(keys))
    if isinstance(keys, set | frozenset) or not isinstance(keys, Iterable):
        raise WrongTypeError(
            f"keys must be a pattern such as 'image-%09d' or a list, not {type(keys).__name__}"
        )
    return Keys(listed=[key_bytes(key) for key in keys])


def table_shape(names: tuple[Any, ...] | None, first: int = 0) -> Shape:
    """The shape of a table's items, given what `choose` said."""
    return first if names is None else Fields(names, tuple(range(first, first + len(names))))


class Parts:
    """The parts of a source, each store at one snapshot, and the shape of its items."""

    def __init__(self, source: Any, prefix: Key | None, keys: KeyChoice | None) -> None:
        self.each: list[Part] = []
        self._choices, self._names = choose(prefix, keys)
        self._pins: dict[Source, Source] = {}
        self._columns = 0
        self.shape = self._add(source, MAX_FIELD_DEPTH)
        has_tables = any(choice is not None for _, choice in self.each)
        if not has_tables and (prefix is not None or keys is not None):
            given = "a prefix selects keys" if keys is None else "keys select from a table"
            raise InvalidError(f"{given}, and arrays have none")
        self.is_table = has_tables and self.shape == 0

    def _add(self, source: Any, depth: int) -> Shape:
        first = self._columns
        if isinstance(source, Table) or hasattr(source, "open_db"):
            table = self._table(source)
            self.each += [(table, choice) for choice in self._choices]
            self._columns += len(self._choices)
            return table_shape(self._names, first)
        if isinstance(source, Array):
            self.each.append((Array(self._pin(source), source.name), None))
            self._columns += 1
            return first
        if isinstance(source, RecordSet):
            records = RecordSet(self._pin(source), source.name, source._selections)
            fields, count = Samples.fields(records)
            self.each.append((records, None))
            self._columns += count
            return of_fields(fields, first)
        if depth and isinstance(source, Mapping) and source:
            return Fields(tuple(source), tuple(self._add(it, depth - 1) for it in source.values()))
        if depth and isinstance(source, tuple | list) and source:
            return tuple(self._add(it, depth - 1) for it in source)
        raise WrongTypeError(
            "a dataset needs a store from chunkwell.open, a table, an array, records, an LMDB "
            f"environment, or a tuple or dict of them, not {type(source).__name__}"
        )

    def _pin(self, part: Table | Array | RecordSet) -> Source:
        if part._source not in self._pins:
            self._pins[part._source] = part._source.pin()
        return self._pins[part._source]

    def _table(self, source: Any) -> Table | LmdbTable:
        if isinstance(source, Table):
            return Table(self._pin(source), source.name)
        path = Path(source.path()).absolute()
        if (token := Samples.lmdb_token(path)) is not None:
            return LmdbTable(path, token)
        with _store.open(path) as store:
            return Table(store._source.pin(), None)


def why_empty(part: Part, prefix: Key | None) -> str:
    """Why a part has no samples."""
    source, keys = part
    if isinstance(source, Array | RecordSet):
        kind, verb = ("array", "has") if isinstance(source, Array) else ("records", "have")
        return f"the {kind} {source.name!r} {verb} no rows"
    if keys is not None and keys.listed is not None:
        return "the list of keys is empty"
    if keys is not None and keys.pattern is not None:
        return f"no key fits the pattern {keys.pattern!r}"
    if prefix and (isinstance(source, LmdbTable) or len(source) > 0):
        return f"no key starts with {prefix!r}"
    if isinstance(source, LmdbTable):
        return "the main database has no records; chunkwell.shards(path, table=...) reads another"
    if source.name:
        return f"the table {source.name!r} has no keys"
    return "the store has no keys of its own; pass one of its records, arrays or named tables"


def path_of(part: Part) -> str:
    """The file that a part is in."""
    return str(part[0].path if isinstance(part[0], LmdbTable) else part[0]._source.path)
