"""A zarr-python store whose keys and values are those of one table.

zarr runs every store call of a process on one event loop. Handing a call to a thread costs more
than most calls here, so they run on the loop. Those that are long, or that would wait for another
writer, go to a thread.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from pathlib import Path
from typing import Any, Self, TypeAlias

from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype

import chunkwell as cw
from chunkwell._access import is_inside_transaction
from chunkwell._native import Source, drop_cached, is_address, read_slice, write_values
from chunkwell._paths import path_text
from chunkwell._store import PathLike
from chunkwell._tags import tag_text
from chunkwell.zarr._base import Base, to_buffer, to_slice

_Change: TypeAlias = Callable[[bool], None]
"""Makes one commit. Its argument says whether to wait for another writer or raise `BusyError`."""

_QUICK_BYTES = 256 << 10
"""Reading or writing fewer bytes takes less time than handing the work to a thread."""


class ChunkwellStore(Base):
    """A Zarr store in one Chunkwell file, which any number of threads and processes may write.

    `path` is the file, created unless `read_only` is set, or an open `chunkwell.Store`. Zarr's keys
    are those of the main table, or of `table`, so clearing the Zarr store empties that table.

    Each write is one atomic commit. It survives a killed process at once, and a power cut after
    `sync` or `close`. With `tag`, or a store that was opened at one, it is read-only and stays at
    that tag's commit. Its other methods are those of `zarr.abc.store.Store`.
    """

    _commit_id: str | None = None

    def __init__(
        self,
        path: PathLike | cw.Store,
        *,
        read_only: bool = False,
        table: str | None = None,
        tag: str | None = None,
    ) -> None:
        if tag is not None:
            at, remote = (
                path._source.location if isinstance(path, cw.Store) else (path_text(path), None)
            )
            path = cw.Store(Source(at, "r", "once", True, tag=tag_text("name", tag), remote=remote))
        if isinstance(path, cw.Store):
            store = path
        else:
            store = cw.open(text := path_text(path), "r" if read_only or is_address(text) else "a")
        super().__init__(read_only=read_only or store.read_only)
        if table is not None and (self.read_only or table in store.table_names()):
            store.table(table)
        elif table is not None:
            store.create_table(table)
        self.path: Path | Any = store.path
        """The store's file, or the address of a remote one."""
        self.table: str | None = table
        """The name of the table, or None for the main one."""
        # A remote store's pickle has its options and its commit.
        self._given = store if store is path or is_address(str(store.path)) else None
        self._commit_id = None if store._source.tag is None else store.read().id
        self._handle: cw.Store | None = store
        self._unsynced = False
        self._is_unpickled = False

    def __getstate__(self) -> dict[str, Any]:
        # The pickle's users will write and never close, so closing this store syncs for them.
        self._unsynced |= not self.read_only
        unopened = {"_handle": None, "_unsynced": False, "_is_open": False}
        return {**vars(self), **unopened, "_is_unpickled": True}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ChunkwellStore):
            return False
        return (self.path, self.table, self._commit_id) == (
            other.path,
            other.table,
            other._commit_id,
        )

    def __hash__(self) -> int:
        return hash((self.path, self.table))

    def __repr__(self) -> str:
        table = "" if self.table is None else f", table={self.table!r}"
        tag = None if self._given is None else self._given._source.tag
        return f"ChunkwellStore({str(self.path)!r}{table}{f', tag={tag!r}' if tag else ''})"

    @property
    def supports_writes(self) -> bool:
        return True

    @property
    def supports_deletes(self) -> bool:
        return True

    def with_read_only(self, read_only: bool = False) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _read_only=read_only, _unsynced=False, _is_open=False)
        if self.read_only and not read_only:
            twin._handle = None
        return twin

    def sync(self) -> None:
        """Make every write to the file so far durable, also those of other processes."""
        self._check_writable()
        self._store().sync()

    def close(self) -> None:
        """Make the writes of this store and its pickles durable, and let the file go.

        Using the store again reopens the file.
        """
        if self._unsynced and not self._store().closed:
            self.sync()
        # The handle closes when the last call or read-only twin that uses it is done.
        self._handle, self._unsynced = None, False
        drop_cached(str(self.path))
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
        self._putting([(key, value)])(True)

    async def _set_many(self, values: Iterable[tuple[str, Buffer]]) -> None:
        pairs = [*values]
        quick = sum(len(value) for _, value in pairs) < _QUICK_BYTES
        await self._make(self._putting(pairs), quick)

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        put = self._putting([(key, value)], replace=False)
        # The look that decides is the second, which is made under the writer's lock.
        if not self._holds(key):
            await self._make(put, len(value) < _QUICK_BYTES)

    async def delete(self, key: str) -> None:
        delete = self._deleting(start=_encode(key), stop=_encode(key) + b"\0")
        # zarr deletes every chunk that holds only the fill value, and most were never stored.
        if self._holds(key):
            await self._make(delete, quick=True)

    def delete_sync(self, key: str) -> None:
        """`delete` without an event loop."""
        delete = self._deleting(start=_encode(key), stop=_encode(key) + b"\0")
        if self._holds(key):
            delete(True)

    async def delete_dir(self, prefix: str) -> None:
        await self._make(self._deleting(prefix=_folder(prefix)), quick=False)

    def _store(self) -> cw.Store:
        # Threads that race here each open a handle, and one of those is kept.
        store = self._handle or self._given
        if store is None:
            mode = "r" if self.read_only else "r+"
            store = cw.Store(Source(str(self.path), mode, "once", True, shared=self._is_unpickled))
        self._handle = store
        return store

    def _table_of(self, root: cw.Store | cw.Snapshot | cw.Transaction) -> cw.Table:
        return root if self.table is None else cw.Table(root._source, self.table)

    def _holds(self, key: str) -> bool:
        return _encode(key) in self._table_of(self._store())

    def _putting(self, pairs: Iterable[tuple[str, Buffer]], replace: bool = True) -> _Change:
        self._check_writable()
        entries = [(_encode(key), _bytes_of(value)) for key, value in pairs]

        def put(wait: bool) -> None:
            write_values(self._store()._source, self.table, entries, replace, wait)
            self._unsynced = True

        return put

    def _deleting(self, **keys: bytes) -> _Change:
        self._check_writable()

        def delete(wait: bool) -> None:
            with self._store().write(None if wait else 0, durable=False) as txn:
                self._table_of(txn).delete_range(**keys)
            self._unsynced = True

        return delete

    async def _make(self, change: _Change, quick: bool) -> None:
        if quick:
            try:
                return change(False)
            except cw.BusyError:
                pass
        # The thread that called zarr is waiting for this one, which would not know it from a rival.
        if is_inside_transaction(self.path):
            raise cw.TransactionError(
                "a Zarr write is a commit of its own, and would wait for the write transaction "
                "that its caller has on the same file; end that transaction first"
            )
        await asyncio.to_thread(change, True)


def _bytes_of(value: Buffer) -> memoryview:
    if not isinstance(value, Buffer):
        raise cw.WrongTypeError(f"a value must be a zarr Buffer, not {type(value).__name__}")
    return value.as_numpy_array().data


def _encode(key: str) -> bytes:
    # A table may also hold keys that are not UTF-8; they are escaped as file names are.
    return key.encode("utf-8", "surrogateescape")


def _decode(key: bytes) -> str:
    return key.decode("utf-8", "surrogateescape")


def _folder(prefix: str) -> bytes:
    """What the keys below `prefix` start with."""
    prefix = prefix.rstrip("/")
    return _encode(prefix + "/") if prefix else b""
