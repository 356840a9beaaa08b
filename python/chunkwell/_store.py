"""Stores, snapshots and write transactions: a main table, with tables and arrays beside it."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

from numpy.typing import DTypeLike

from chunkwell import _display, _native
from chunkwell._access import note_begun
from chunkwell._array import Array
from chunkwell._arrays import Arrays, create_array
from chunkwell._attributes import Attributes
from chunkwell._compaction import Compaction, compaction
from chunkwell._contents import store_rows, store_text
from chunkwell._diff import Change, changes
from chunkwell._errors import ExpiredError, NotFoundError, WrongTypeError
from chunkwell._layout import Shape
from chunkwell._records import RecordSet, create_records
from chunkwell._remote import StorageOptions, remote_of
from chunkwell._table import Table
from chunkwell._tags import Tag, Tags, tag_text

PathLike: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def open(
    path: PathLike,
    mode: Literal["r", "r+", "a", "w", "x"] = "r",
    *,
    verify: Literal["once", "always", "never"] = "once",
    locks: bool = True,
    io: Literal["auto", "cached", "direct"] = "auto",
    tag: str | None = None,
    storage_options: StorageOptions | None = None,
    cache_dir: PathLike | None = None,
    cache_size: int | str | None = None,
) -> "Store":
    """Open the store at `path`.

    Mode "r" reads; "r+" also writes; "a" also creates the store if it is missing; "w" also empties
    it, in a commit that leaves readers their snapshots and keeps its tags; "x" creates it, and
    fails if it exists. With `tag`, the store is read-only and stays at that tag's commit.

    `verify` says when checksums are tested: at the first read of each piece, at every read, or
    never. `locks=False` allows writing on a file system that has no locks; nobody else may then
    use the file meanwhile.

    With `io="auto"`, stores that fit in memory are read through the page cache, and larger ones
    mostly past it. "cached" and "direct" force one way.

    An address that starts with s3://, gs://, az://, http:// or https:// is read where it lies, in
    mode "r". `storage_options` are for its service, such as "endpoint" or "skip_signature". What is
    fetched is kept in `cache_dir`, up to `cache_size`: bytes, or text such as "20GB". A local file
    needs none of the three.

    If commits that had not been synced are found damaged, it gives a `RollbackWarning`.
    """
    tag = None if tag is None else tag_text("name", tag)
    remote = remote_of(storage_options, cache_dir, cache_size)
    return Store(
        _native.Source(os.fsdecode(path), mode, verify, locks, io=io, tag=tag, remote=remote)
    )


class Root(_native.Root, Table):
    """What stores, snapshots and transactions share. As a mapping, it is the main table."""

    arrays: Arrays
    """The arrays, by "/"-separated path."""

    def __init__(self, source: _native.Source, name: None = None) -> None:
        self.arrays = Arrays(source)

    def __repr__(self) -> str:
        return _display.line(self._title(), lambda: f", {store_text(self._source)}")

    def _repr_html_(self) -> str:
        rows = store_rows(self._source, has_tags=isinstance(self, Store))
        return _display.table(self._title(), rows)

    def _title(self) -> str:
        source, quoted = self._source, _display.quoted
        at = "" if source.tag is None else f" at tag {quoted(source.tag)}"
        if isinstance(self, Snapshot):
            at = _display.attempt(lambda: f" at commit {source.commit_number}", "")
        return f"chunkwell.{type(self).__name__} {quoted(str(source.path))}{at}"

    @property
    def path(self) -> Path | Any:
        """The store's file, or the address of a remote one as a `str` without secrets."""
        return self._source.path

    @property
    def closed(self) -> bool:
        """Whether this has been closed, committed or aborted."""
        return self._source.closed

    @property
    def read_only(self) -> bool:
        """Whether writes are refused."""
        return self._source.read_only

    @property
    def attrs(self) -> Attributes:
        """The attributes of the root group."""
        return Attributes(self._source, "")

    def table(self, name: str) -> Table:
        """The table called `name`, which must exist."""
        if not isinstance(name, str):
            raise WrongTypeError(f"a table's name must be a str, not {type(name).__name__}")
        table = Table(self._source, name)
        len(table)  # Raises if it does not.
        return table

    def table_names(self) -> list[str]:
        """The names of the tables, sorted."""
        return self._source.table_names()

    def create_table(self, name: str) -> Table:
        """The table called `name`, which is created if it does not exist."""
        self._source.create_table(name)
        return Table(self._source, name)

    def drop_table(self, name: str) -> None:
        """Delete the table called `name`, with all its keys."""
        if not self._source.drop_table(name):
            raise NotFoundError(name)

    def create_array(
        self,
        path: str,
        shape: Shape | None = None,
        dtype: DTypeLike | None = None,
        *,
        data: Any = None,
        chunks: Shape | bool | None = None,
        codec: str | None = None,
        fill_value: Any = None,
        shuffle: bool | None = None,
        blocks: Shape | None = None,
        dimension_names: Sequence[str | None] | None = None,
        attrs: Mapping[str, Any] | None = None,
        overwrite: bool = False,
        packed: bool = False,
    ) -> Array:
        """Create an array from a `shape` and `dtype`, or from `data`, atomically.

        `dtype` is NumPy's, "bfloat16", or `str` or `bytes` for items of any length. `chunks` is
        the logical chunk shape: automatic unless given, and False for one chunk. `codec` is None,
        "lz4", "zstd" or "zstd:LEVEL"; `shuffle` groups the elements' bytes before it. `blocks` is
        the shape of the pieces that are stored, chosen from `chunks` unless given. Elements that
        were never written read as `fill_value`, or zero. `overwrite` replaces an existing array.
        `dimension_names` has a name for each axis, and `attrs` become the array's attributes.

        None in `shape` makes that axis ragged: rows may differ in length along it. `packed` keeps
        short text or bytes in shared blocks, and lets any row be None. The type "json" holds
        Python's values. Such arrays refuse a value that their type would change.
        """
        storage = {
            "chunks": chunks,
            "codec": codec,
            "fill_value": fill_value,
            "shuffle": shuffle,
            "blocks": blocks,
            "dimension_names": dimension_names,
        }
        source = self._source
        return create_array(source, path, shape, dtype, data, storage, attrs, overwrite, packed)

    def create_records(
        self,
        path: str,
        data: Any,
        codec: str | None = None,
        *,
        attrs: Mapping[str, Any] | None = None,
        overwrite: bool = False,
    ) -> RecordSet:
        """Create records, atomically: from a dict of columns, an iterable of dicts, or a table of
        pyarrow, Polars, pandas or Hugging Face.

        The columns are the union of the rows' fields, and an absent one is None. Each gets a type
        that holds all its values exactly. `codec` is as for `create_array`, `attrs` become the
        group's attributes, and `overwrite` replaces an existing group.
        """
        return create_records(self._source, path, data, codec, attrs, overwrite)

    def records(self, path: str) -> RecordSet:
        """The group at `path` as records. Any group will do whose arrays are equally long."""
        return RecordSet(self._source, path)

    def record_names(self) -> list[str]:
        """The paths of the groups that were created as records, sorted."""
        return RecordSet._names(self._source)


class Snapshot(Root):
    """One commit of a store, which never changes. Get one from `Store.read`.

    As a context manager it closes.
    """

    @property
    def commit_number(self) -> int:
        """The number of the commit."""
        return self._source.commit_number

    @property
    def id(self) -> str:
        """Text that stands for this commit and no other, for a checkpoint to record."""
        return self._source.commit_id

    def close(self) -> None:
        """Let the commit go. Views and datasets that were made from it stay valid."""
        self._source.close()


class Transaction(Root):
    """Changes that take effect together or not at all. Get one from `Store.write`.

    It reads its own writes. As a context manager it commits, or aborts on an exception.
    """

    def commit(self) -> None:
        """Make the changes visible and end the transaction."""
        self._source.commit()

    def abort(self) -> None:
        """Discard the changes and end the transaction, unless it has ended."""
        self._source.close()


class Store(Root):
    """An open store. Get one from `chunkwell.open`.

    Each read sees the newest commit. Each write is one atomic commit, which survives a killed
    process at once, and a power cut after `sync` or `close`. Threads may share a store, and it
    survives `fork` and pickle. As a context manager it closes.
    """

    @property
    def tags(self) -> Tags:
        """The tags, by name and oldest first. `del store.tags[name]` deletes one."""
        return Tags(self._source)

    def read(self, tag: str | None = None) -> Snapshot:
        """A snapshot of the commit that reads see now, or of the one that has `tag`."""
        return Snapshot(self._source.pin(None if tag is None else tag_text("name", tag)))

    def tag(self, name: str, message: str = "") -> Tag:
        """Name the newest commit, and make it durable. It stays readable until the tag is deleted.

        From its first tag on, version 0.1.0 refuses to write the store. Close the programs of that
        version that have it open before then.
        """
        fields = _native.add_tag(self._source, tag_text("name", name), tag_text("message", message))
        return Tag(*fields)

    def diff(
        self, old: str | Tag | Snapshot | None, new: str | Tag | Snapshot | None = None
    ) -> Iterator[Change]:
        """What has changed from `old` to `new`: each a tag, a snapshot, or None for the newest.

        It yields the main table's keys, and then the tables, arrays, groups and attributes, each in
        order. What the two commits share is skipped unread, so it costs what has changed.
        """
        sources = (self._source if it is None else self._version(it) for it in (old, new))
        return changes(_native.Diff(*sources))

    def restore(self, version: str | Tag | Snapshot) -> None:
        """Go back to the contents of a tag or a snapshot, in one durable commit. Every tag stays.

        What has been written since is lost, unless it has a tag too.
        """
        source = self._version(version)
        with self.write() as txn:
            _native.restore(txn._source, source)

    def _version(self, version: str | Tag | Snapshot) -> _native.Source:
        if isinstance(version, Snapshot):
            return version._source
        if isinstance(version, str):
            return self._source.pin(version)
        if not isinstance(version, Tag):
            raise WrongTypeError(f"expected a tag or a snapshot, not {type(version).__name__}")
        snapshot = self.read(version.name)
        if snapshot.id != version.id:
            raise ExpiredError(f"the tag {version.name!r} no longer names commit {version.id}")
        return snapshot._source

    def write(self, timeout: float | None = None, *, durable: bool = True) -> Transaction:
        """Begin a write transaction, after waiting at most `timeout` seconds for another to end.

        Its commit waits for the disk, unless `durable` is false.
        """
        source = self._source.begin(timeout, durable)
        try:
            note_begun(source)
            return Transaction(source)
        except BaseException:
            # The traceback of a Ctrl-C would keep the transaction open.
            source.close()
            raise

    def sync(self) -> None:
        """Make every commit so far durable."""
        self._source.sync()

    def check(self) -> dict[str, Any]:
        """Test every checksum and tag, and return the counts. Damage raises `CorruptionError`.

        The keys are "commit", "entries", "nodes", "value_bytes", "rolled_back", "tags", "tag_bytes"
        and "dead_tags".
        """
        return self._source.check()

    def stats(self) -> dict[str, Any]:
        """The file's size, how its bytes are used and read, and which commits readers hold.

        The sizes are "file_bytes", "used_bytes", "free_bytes", "held_bytes", "tag_bytes" and
        "unsynced_bytes". The other keys are "format_version", "commit", "durable_commit",
        "entries", "tables", "tags", "pinned_commits", "rolled_back", "io" and "io_reason".
        """
        return self._source.stats()

    def copy_to(self, path: PathLike, *, tags: bool = True) -> None:
        """Write a dense copy of the newest commit to a new file, while others go on writing.

        It keeps the tags and what they share, unless `tags` is false or the store is open at one.
        """
        self._source.copy_to(os.fsdecode(path), bool(tags))

    def compact(self, progress: Callable[[Compaction], object] | None = None) -> Compaction:
        """Give free space back to the disk, in place, while others read and write.

        Returns the bytes given back, as an `int` that also says what tags and readers kept.
        `progress` gets the figures so far between steps. Ctrl-C or an exception from it stops the
        work, and what is done stays done.
        """
        show = None if progress is None else lambda fields: progress(compaction(fields))
        return compaction(self._source.compact(show))

    def release(self) -> None:
        """Stop holding the commit last read, so that an idle handle keeps no space from reuse."""
        self._source.release()

    def close(self) -> None:
        """Make this handle's commits durable and close it. Snapshots and views stay valid."""
        self._source.close()
