"""Moves data between stores and folders or files of other formats, and joins stores.

These are the commands of the same names. Each streams in bounded memory, without the GIL, and takes
a store as a path or as an open `Store`. `progress(done, total)` is called with counts of bytes, in
the calling thread. Ctrl-C or an exception from `progress` stops the work and, except in `unpack`,
undoes it. Whatever is left out is listed in the summary and raises a warning.
"""

import os
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from chunkwell import _native
from chunkwell._errors import BusyError, InvalidError, RollbackWarning, Warning, WrongTypeError
from chunkwell._paths import path_text, snapshot_of
from chunkwell._remote import Remote
from chunkwell._store import PathLike, Snapshot, Store, open
from chunkwell._table import Key, key_bytes

__all__ = ["Summary", "export", "import_", "merge", "pack", "unpack"]

_Progress: TypeAlias = Callable[[int, int], object] | None
_OnConflict: TypeAlias = Literal["error", "keep", "replace"]


@dataclass(frozen=True)
class Summary:
    """What a conversion did."""

    entries: int
    """The keys or files that were written."""
    arrays: int
    """The arrays that were written."""
    bytes: int
    """The bytes of values and array data that were read."""
    skipped: list[tuple[str, str]]
    """The name of each file, key, table or array that was left out, and the reason."""
    records: dict[str, int] = field(default_factory=dict)
    """The length of each set of records that was written, by its path."""
    warnings: list[str] = field(default_factory=list)
    """What was done, but may not have been meant."""

    def __setstate__(self, state: dict[str, object]) -> None:
        # The first release's pickles lack the later fields.
        self.__dict__.update({"records": {}, "warnings": []} | state)


def import_(
    source: PathLike | Iterable[PathLike],
    store: Store | PathLike,
    *,
    name: str | None = None,
    codec: str | None = "auto",
    skip_unsupported: bool = False,
    samples: bool = False,
    progress: _Progress = None,
) -> Summary:
    """Add files of other formats to `store` in one durable commit, creating it if need be.

    `source` is LMDB, Zarr, .npy, .npz, tar, Parquet, Arrow or HDF5; a folder or a pattern of
    shards, which are sorted with numbers as numbers; or a list of those, which keeps its order.

    `name` is that of records or a single array, of the group that takes several, or of the table
    for LMDB's main database. `codec` is as for `create_array`; "auto" is zstd if the source is
    compressed. `skip_unsupported` leaves out arrays whose dtype or codec would fail the import.

    A tar becomes keys, of the table `name` if there is one. With `samples` it becomes WebDataset
    records: `__key__`, and a column of bytes for each extension.
    """
    settings = name, None if codec == "auto" else codec or "none", skip_unsupported, samples
    is_list = isinstance(source, Iterable) and not isinstance(source, str | bytes | Store)
    paths = [path_text(it) for it in (source if is_list else [source])]  # type: ignore[arg-type, union-attr]
    return _summary(_native.import_(paths, _writable(store), settings, progress))


def export(
    store: Store | Snapshot | PathLike,
    destination: PathLike,
    *,
    format: Literal["zarr", "npy", "mdb-dump", "parquet", "lmdb"] | None = None,
    name: str | None = None,
    progress: _Progress = None,
) -> Summary:
    """Write one commit of `store` to `destination`, which must not exist.

    The `format` follows from the extension .npy, .dump, .mdb-dump, .parquet, .lmdb or .mdb, and is
    otherwise Zarr v3. `name` picks one array; for Zarr, also a group; for Parquet, the records; for
    LMDB, one table, which becomes the main database.

    LMDB is written by py-lmdb, as a folder, or as one file if the name ends in .mdb. What it cannot
    hold, such as an array or a key over 511 bytes, fails the export.
    """
    with snapshot_of(store) as snapshot:
        path = path_text(destination)
        return _summary(_native.export(snapshot._source, path, (format, name), progress))


def merge(
    destination: PathLike,
    sources: Iterable[Store | PathLike],
    *,
    on_conflict: _OnConflict = "error",
    tag: str | None = None,
    progress: _Progress = None,
) -> Summary:
    """Create the store `destination` from `sources`.

    Tables unite, and arrays of one name are concatenated along their first axis, in the order
    given. An array without axes is shared instead, and so is one whose first axis is named like a
    later axis of another, as a coordinate's is. Where a key, attribute or shared array has two
    values, "keep" takes the first and "replace" the last.

    To give remote sources their options, pass them as open stores.

    With `tag`, every source is read at its tag of that name. The new store has no tags.
    """
    if isinstance(sources, str | bytes | os.PathLike | Store | Snapshot):
        raise WrongTypeError("merge takes a list of sources, not one source")
    sources = list(sources)
    paths = [_path_at(it, tag) if isinstance(it, Store) else path_text(it) for it in sources]
    remotes = [it._source.location[1] for it in sources if isinstance(it, Store)]
    remote, *others = [it for it in remotes if it is not None] or [Remote()]
    if any(other != remote for other in others):
        raise InvalidError(
            "the remote sources of a merge must have been opened with the same options"
        )
    return _summary(
        _native.merge(path_text(destination), paths, on_conflict, (tag, remote), progress)
    )


def pack(
    folder: PathLike,
    store: Store | PathLike,
    *,
    table: str | None = None,
    prefix: Key = b"",
    follow_links: bool = False,
    strict: bool = False,
    on_conflict: _OnConflict = "error",
    include: str | Iterable[str] = (),
    exclude: str | Iterable[str] = (),
    labels: bool = False,
    name: str | None = None,
    progress: _Progress = None,
) -> Summary:
    """Store each file of `folder` under `prefix` and its relative path, in one durable commit.

    `strict` fails, and writes nothing, where a link or an unreadable file would be skipped.
    `include` and `exclude` choose files by patterns such as "*.jpg" or "train/". `labels` makes
    records of image, label and path instead, with a class for each folder in `folder`. They are
    called `name`, or else after the folder, and the attribute "classes" of the labels names those.
    """
    settings = table, key_bytes(prefix), follow_links, strict, on_conflict
    included, excluded = ([it] if isinstance(it, str) else list(it) for it in (include, exclude))
    choice = included, excluded, labels, name
    return _summary(_native.pack(path_text(folder), _writable(store), settings, choice, progress))


def unpack(
    store: Store | Snapshot | PathLike,
    folder: PathLike,
    *,
    table: str | None = None,
    prefix: Key = b"",
    overwrite: bool = False,
    progress: _Progress = None,
) -> Summary:
    """Write the value of each key that has `prefix` to the file that the key names.

    The folder must be absent or empty, unless `overwrite` is set. A key that would lead outside it
    is skipped.
    """
    with snapshot_of(store) as snapshot:
        settings = table, key_bytes(prefix), overwrite
        return _summary(_native.unpack(snapshot._source, path_text(folder), settings, progress))


def _path_at(store: Store, tag: str | None) -> str:
    """The path of a store, unless opening that at `tag` would leave the store's own tag."""
    own = store._source.tag
    if own is not None and (own != tag or store.tags[own].id != store.read().id):
        raise InvalidError(
            f"{str(store.path)!r} is open at tag {own!r}, and merge opens each source again; "
            f"pass its path and tag={own!r}"
        )
    return store._source.location[0]


def _writable(store: Store | PathLike) -> str:
    """The path of a store, once it is clear that writing will not wait for this very thread."""
    if isinstance(store, Store):
        with suppress(BusyError):
            store.write(timeout=0).abort()
        return str(store.path)
    path = path_text(store)
    if not os.path.exists(path):
        return path
    with open(path, "r+") as opened:
        return _writable(opened)


def _summary(counts: "_native._Counts") -> Summary:
    for path in counts[4]:
        message = f"{str(path)!r}: commits that were never synced have been rolled back"
        warnings.warn(message, RollbackWarning, stacklevel=3)
    skipped = [(name.decode(errors="surrogateescape"), reason) for name, reason in counts[3]]
    if skipped:
        name, reason = skipped[0]
        more = f" (and {len(skipped) - 1:,} more; see the summary)" if len(skipped) > 1 else ""
        warnings.warn(f"skipped {name!r}: {reason}{more}", Warning, stacklevel=3)
    for message in counts[6]:
        warnings.warn(message, Warning, stacklevel=3)
    return Summary(*counts[:3], skipped, dict(counts[5]), counts[6])
