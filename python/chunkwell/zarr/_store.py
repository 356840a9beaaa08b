"""A zarr-python store whose keys and values are those of one table.

zarr runs every store call of a process on one event loop. Handing a call to a thread costs more
than most calls here, so they run on the loop. Those that are long, or that would wait for another
writer, go to a thread.
"""

import asyncio
import copy
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any, Self, TypeAlias

from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype

import chunkwell as cw
from chunkwell._native import read_slice
from chunkwell._paths import path_text
from chunkwell._store import PathLike
from chunkwell.zarr._base import Base, to_buffer, to_slice

_Change: TypeAlias = Callable[[cw.Table], object]

_QUICK_BYTES = 256 << 10
"""Reading or writing fewer bytes takes less time than handing the work to a thread."""


class ChunkwellStore(Base):
    """A Zarr store in one Chunkwell file, which any number of threads and processes may write.

    `path` is the file, created unless `read_only` is set, or an open `chunkwell.Store`. Zarr's keys
    are those of the main table, or of `table`, so clearing the Zarr store empties that table.

    Each write is one atomic commit. It survives a killed process at once, and a power cut after
    `sync` or `close`.
    """

    def __init__(
        self, path: PathLike | cw.Store, *, read_only: bool = False, table: str | None = None
    ) -> None:
        if isinstance(path, cw.Store):
            store = path
        else:
            store = cw.open(path_text(path), "r" if read_only else "a")
        super().__init__(read_only=read_only or store.read_only)
        if table is not None and (self.read_only or table in store.table_names()):
            store.table(table)
        elif table is not None:
            store.create_table(table)
        self.path = store.path
        """The store's file."""
        self.table = table
        """The name of the table, or None for the main one."""
        self._given = store if store is path else None
        self._handle: cw.Store | None = store
        self._unsynced = False

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_handle": None, "_unsynced": False, "_is_open": False}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ChunkwellStore):
            return False
        return (self.path, self.table) == (other.path, other.table)

    def __hash__(self) -> int:
        return hash((self.path, self.table))

    def __repr__(self) -> str:
        table = "" if self.table is None else f", table={self.table!r}"
        return f"ChunkwellStore({str(self.path)!r}{table})"

    @property
    def supports_writes(self) -> bool:
        return True

    @property
    def supports_deletes(self) -> bool:
        return True

    def with_read_only(self, read_only: bool = False) -> Self:
        twin = copy.copy(self)
        twin._read_only = read_only
        if read_only or not self.read_only:
            twin._handle = self._handle
        return twin

    def sync(self) -> None:
        """Make every write to the file so far durable, also those of other processes."""
        self._check_writable()
        self._store().sync()

    def close(self) -> None:
        """Make this store's writes durable and let the file go. Using it again reopens the file."""
        if self._unsynced and not self._store().closed:
            self.sync()
        # The handle closes when the last call or read-only twin that uses it is done.
        self._handle, self._unsynced = None, False
        super().close()

    async def get(
        self,
        key: str,
        prototype: BufferPrototype | None = None,
        byte_range: ByteRequest | None = None,
    ) -> Buffer | None:
        request = self._table_of(self._store()), _encode(key), to_slice(byte_range)
        value = read_slice(*request, False)
        if isinstance(value, int) and value < _QUICK_BYTES:
            # While the disk works, the other reads on the loop get to ask it for their values.
            await asyncio.sleep(0)
            value = read_slice(*request, True)
        elif isinstance(value, int):
            value = await asyncio.to_thread(read_slice, *request, True)
        return to_buffer(value, prototype)

    def get_sync(
        self,
        key: str,
        *,
        prototype: BufferPrototype | None = None,
        byte_range: ByteRequest | None = None,
    ) -> Buffer | None:
        """`get` without an event loop."""
        table = self._table_of(self._store())
        return to_buffer(read_slice(table, _encode(key), to_slice(byte_range), True), prototype)

    async def exists(self, key: str) -> bool:
        return self._holds(key)

    async def getsize(self, key: str) -> int:
        if not self._holds(key):
            raise cw.PathNotFoundError(f"{self!r} has no key {key!r}")
        return self._table_of(self._store()).value_len(_encode(key))

    async def getsize_prefix(self, prefix: str) -> int:
        table = self._table_of(self._store().read())
        return sum(map(table.value_len, table.keys(prefix=_folder(prefix))))

    async def is_empty(self, prefix: str) -> bool:
        return len(self._table_of(self._store()).keys(prefix=_folder(prefix))) == 0

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for key in self._table_of(self._store()).keys(prefix=_encode(prefix)):
            yield _decode(key)

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        table, folder = self._table_of(self._store().read()), _folder(prefix)
        keys = iter(table.keys(prefix=folder))
        while (key := next(keys, None)) is not None:
            name, slash, _ = key[len(folder) :].partition(b"/")
            if slash:
                # "0" follows "/", so this seeks past all that lies below the name.
                keys = iter(table.keys(prefix=folder, start=folder + name + b"0"))
            if not (slash and folder + name in table):
                yield _decode(name)

    async def set(self, key: str, value: Buffer) -> None:
        await self._set_many([(key, value)])

    def set_sync(self, key: str, value: Buffer) -> None:
        """`set` without an event loop."""
        self._commit(_putting([(key, value)]))

    async def _set_many(self, values: Iterable[tuple[str, Buffer]]) -> None:
        pairs = [*values]
        await self._write(_putting(pairs), sum(len(value) for _, value in pairs) < _QUICK_BYTES)

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        self._check_writable()
        put = _putting([(key, value)])
        if not self._holds(key):
            # Only the second look is made under the writer's lock, so it is the one that decides.
            quick = len(value) < _QUICK_BYTES
            await self._write(lambda table: _encode(key) in table or put(table), quick)

    async def delete(self, key: str) -> None:
        self._check_writable()
        # zarr deletes every chunk that holds only the fill value, and most were never stored.
        if self._holds(key):
            await self._write(_deleting(key), quick=True)

    def delete_sync(self, key: str) -> None:
        """`delete` without an event loop."""
        self._check_writable()
        if self._holds(key):
            self._commit(_deleting(key))

    async def delete_dir(self, prefix: str) -> None:
        await self._write(lambda table: table.delete_range(prefix=_folder(prefix)), quick=False)

    def _store(self) -> cw.Store:
        # Threads that race here each open a handle, and one of those is kept.
        store = self._handle or self._given or cw.open(self.path, "r" if self.read_only else "r+")
        self._handle = store
        return store

    def _table_of(self, root: cw.Store | cw.Snapshot | cw.Transaction) -> cw.Table:
        return root if self.table is None else cw.Table(root._source, self.table)

    def _holds(self, key: str) -> bool:
        return _encode(key) in self._table_of(self._store())

    async def _write(self, change: _Change, quick: bool) -> None:
        if quick:
            try:
                return self._commit(change, timeout=0)
            except cw.BusyError:
                pass
        await asyncio.to_thread(self._commit, change)

    def _commit(self, change: _Change, timeout: float | None = None) -> None:
        self._check_writable()
        with self._store().write(timeout, durable=False) as txn:
            change(self._table_of(txn))
        self._unsynced = True


def _putting(pairs: Iterable[tuple[str, Buffer]]) -> _Change:
    entries = []
    for key, value in pairs:
        if not isinstance(value, Buffer):
            raise cw.WrongTypeError(f"a value must be a zarr Buffer, not {type(value).__name__}")
        entries.append((_encode(key), value.as_numpy_array()))

    def put(table: cw.Table) -> None:
        for key, data in entries:
            table[key] = data

    return put


def _deleting(key: str) -> _Change:
    start = _encode(key)
    return lambda table: table.delete_range(start=start, stop=start + b"\0")


def _encode(key: str) -> bytes:
    # A table may also hold keys that are not UTF-8; they are escaped as file names are.
    return key.encode("utf-8", "surrogateescape")


def _decode(key: bytes) -> str:
    return key.decode("utf-8", "surrogateescape")


def _folder(prefix: str) -> bytes:
    """What the keys below `prefix` start with."""
    prefix = prefix.rstrip("/")
    return _encode(prefix + "/") if prefix else b""
