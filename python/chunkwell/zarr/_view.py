"""The native arrays of one commit as a read-only Zarr v3 store. Nothing is converted in advance."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any, Self

import zarr.abc.store
from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype

import chunkwell as cw
from chunkwell._native import ZarrView
from chunkwell._paths import snapshot_of
from chunkwell._store import PathLike
from chunkwell.zarr._base import Base, to_buffer, to_slice


def view(store: cw.Store | cw.Snapshot | PathLike) -> zarr.abc.store.Store:
    """The native arrays and groups of `store`, as a read-only Zarr v3 hierarchy.

    Give it to `xarray.open_zarr` or `zarr.open_group(..., mode="r")`. It holds the commit that
    `store` shows now: later writes need a new view. It pickles as a snapshot does.
    """
    snapshot = snapshot_of(store)
    if any(key in snapshot for key in ("zarr.json", ".zgroup", ".zarray")) and not len(
        snapshot.arrays
    ):
        raise cw.InvalidError(
            f"{snapshot.path} holds Zarr's own keys and no native array; "
            "open it with ChunkwellStore(path, read_only=True)"
        )
    return View(snapshot)


class View(Base):
    """What `view` returns."""

    def __init__(self, snapshot: cw.Snapshot) -> None:
        super().__init__(read_only=True)
        self._snapshot = snapshot
        self._keys = ZarrView(snapshot._source)
        self._identity = snapshot.path, snapshot.commit_number

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._snapshot,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, View) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        path, commit = self._identity
        return f"<chunkwell.zarr.view of {str(path)!r} at commit {commit}>"

    @property
    def supports_writes(self) -> bool:
        return False

    @property
    def supports_deletes(self) -> bool:
        return False

    @property
    def supports_consolidated_metadata(self) -> bool:
        # Saying so keeps xarray from looking for it, and from warning that it is missing.
        return False

    def with_read_only(self, read_only: bool = False) -> Self:
        if not read_only:
            raise cw.ReadOnlyError("a view cannot be written; write to the store's own arrays")
        return type(self)(self._snapshot)

    async def get(
        self,
        key: str,
        prototype: BufferPrototype | None = None,
        byte_range: ByteRequest | None = None,
    ) -> Buffer | None:
        part = to_slice(byte_range)
        value = await asyncio.to_thread(self._keys.get, key)
        return to_buffer(None if value is None else value[part], prototype)

    async def exists(self, key: str) -> bool:
        return self._keys.contains(key)

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for key in self._keys.list_prefix(prefix):
            yield key

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        for name in self._keys.list_dir(prefix):
            yield name

    async def is_empty(self, prefix: str) -> bool:
        return not self._keys.list_dir(prefix)

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        self._check_writable()

    async def delete(self, key: str) -> None:
        self._check_writable()

    async def delete_dir(self, prefix: str) -> None:
        self._check_writable()

    async def clear(self) -> None:
        self._check_writable()
