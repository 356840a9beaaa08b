"""A table as a mapping, and the views of its keys, values and items."""

from collections.abc import ItemsView, Iterator, KeysView, MutableMapping, ValuesView
from typing import Any, NamedTuple, Self, TypeAlias

from chunkwell import _native
from chunkwell._access import steady, writing
from chunkwell._contents import title_of
from chunkwell._display import counted, line
from chunkwell._errors import NotFoundError, WrongTypeError

Key: TypeAlias = bytes | str | bytearray | memoryview

_ABSENT: Any = object()
_MOST_PER_STEP = 2048


class Span(NamedTuple):
    """The keys from `start` up to, but not including, `stop`."""

    start: bytes
    stop: bytes | None

    @classmethod
    def of(cls, prefix: Key | None, start: Key | None, stop: Key | None) -> Self:
        first = b"" if prefix is None else key_bytes(prefix)
        stem = first.rstrip(b"\xff")
        stops = [stem[:-1] + bytes([stem[-1] + 1])] if stem else []
        if stop is not None:
            stops.append(key_bytes(stop))
        return cls(max(first, b"" if start is None else key_bytes(start)), min(stops, default=None))

    def holds(self, key: Key) -> bool:
        key = key_bytes(key)
        return self.start <= key and (self.stop is None or key < self.stop)


def key_bytes(key: Key) -> bytes:
    """The bytes that `key` is stored under."""
    if isinstance(key, str):
        return key.encode()
    if isinstance(key, bytes | bytearray | memoryview):
        return bytes(key)
    raise WrongTypeError(f"a key must be bytes or str, not {type(key).__name__}")


class Table(_native.Table, MutableMapping[Any, bytes]):
    """A mapping from keys to values, in key order.

    Keys are bytes, or str as UTF-8, and come back as bytes. Values are any buffer, and come back
    as bytes. A table is always true and compares by identity.
    """

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._source, self.name)

    def __repr__(self) -> str:
        return line(title_of("Table", self), lambda: f", {counted(len(self), 'key')}")

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.keys())

    def __reversed__(self) -> Iterator[bytes]:
        return iter(self.keys(reverse=True))

    def keys(
        self,
        *,
        prefix: Key | None = None,
        start: Key | None = None,
        stop: Key | None = None,
        reverse: bool = False,
    ) -> "Keys":
        """The keys that have `prefix` and lie from `start` to before `stop`. No value is read."""
        return Keys(self, Span.of(prefix, start, stop), reverse)

    def values(
        self,
        *,
        prefix: Key | None = None,
        start: Key | None = None,
        stop: Key | None = None,
        reverse: bool = False,
    ) -> "Values":
        """The values of those keys. Each iteration sees one commit."""
        return Values(self, Span.of(prefix, start, stop), reverse)

    def items(
        self,
        *,
        prefix: Key | None = None,
        start: Key | None = None,
        stop: Key | None = None,
        reverse: bool = False,
    ) -> "Items":
        """Those keys with their values. Each iteration sees one commit."""
        return Items(self, Span.of(prefix, start, stop), reverse)

    def update(self, other: Any = (), /, **pairs: Any) -> None:
        """Store a mapping's items or an iterable of pairs. On a store, that is one commit."""
        with writing(self._source, revocable=True) as txn:
            table = _native.Table(txn, self.name)
            if isinstance(other, Table):
                other = other.items()
            elif hasattr(other, "keys"):
                mapping = other
                other = ((key, mapping[key]) for key in mapping.keys())  # noqa: SIM118
            for source in (other, pairs.items()):
                for key, value in source:
                    table[key] = value

    def delete_range(
        self, *, prefix: Key | None = None, start: Key | None = None, stop: Key | None = None
    ) -> int:
        """Delete the keys that `keys` would give, and return how many there were."""
        return self._delete_range(*Span.of(prefix, start, stop))

    def clear(self) -> None:
        """Delete every key of this table. Other tables and arrays stay."""
        self.delete_range()

    def pop(self, key: Key, default: Any = _ABSENT) -> Any:
        """Delete `key` and return its value, atomically."""
        with writing(self._source) as txn:
            table = _native.Table(txn, self.name)
            if default is not _ABSENT and key not in table:
                return default
            value = table[key]
            del table[key]
            return value

    def popitem(self) -> tuple[bytes, bytes]:
        """Delete the first key and return it with its value, atomically."""
        with writing(self._source) as txn:
            table = _native.Table(txn, self.name)
            if len(table) == 0:
                raise NotFoundError("the table is empty")
            key, value = table.nth(0)
            del table[key]
            return key, value

    def setdefault(self, key: Key, default: Any = None) -> bytes:
        """The value of `key`, after storing `default` if there was none, atomically."""
        with writing(self._source) as txn:
            table = _native.Table(txn, self.name)
            if key not in table:
                table[key] = default
            return table[key]


class _Part:
    """A span of a table, in one direction."""

    def __init__(self, table: Table, span: Span, reverse: bool) -> None:
        self._mapping, self._span, self._reverse = table, span, reverse

    def __len__(self) -> int:
        return self._mapping._count(*self._span)

    def __repr__(self) -> str:
        return f"<{type(self).__name__.lower()} of {self._mapping!r}>"

    def __iter__(self) -> Iterator[Any]:
        return self._walk(self._reverse)

    def __reversed__(self) -> Iterator[Any]:
        return self._walk(not self._reverse)

    def _walk(self, reverse: bool) -> Iterator[Any]:
        # Not a generator itself, so that the commit is chosen now and not at the first step.
        return self._steps(
            _native.Table(steady(self._mapping._source), self._mapping.name), reverse
        )

    def _steps(self, table: _native.Table, reverse: bool) -> Iterator[Any]:
        start, stop = self._span
        # A transaction may change between any two records, so it is never read ahead.
        limit, most = 1, 1 if table._source.is_transaction else _MOST_PER_STEP
        while True:
            keys, values = table._scan((start, stop), reverse, limit, not isinstance(self, Keys))
            if not keys:
                return
            if isinstance(self, Items):
                yield from zip(keys, values, strict=True)
            else:
                yield from values or keys
            start, stop = (start, keys[-1]) if reverse else (keys[-1] + b"\0", stop)
            limit = min(limit * 4, most)


class Keys(_Part, KeysView[bytes]):
    """Some of a table's keys. Its length takes O(log n)."""

    def __contains__(self, key: Any) -> bool:
        return self._span.holds(key) and key in self._mapping


class Values(_Part, ValuesView[bytes]):
    """Some of a table's values."""

    def __contains__(self, value: object) -> bool:
        return any(stored == value for stored in self)


class Items(_Part, ItemsView[bytes, bytes]):
    """Some of a table's keys, with their values."""

    def __contains__(self, item: Any) -> bool:
        key, value = item
        return self._span.holds(key) and bool(self._mapping.get(key, _ABSENT) == value)
