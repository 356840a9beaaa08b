"""Arguments that name a file, or that are a store in any of its forms."""

import os

from chunkwell._errors import WrongTypeError
from chunkwell._store import PathLike, Root, Snapshot, Store, open


def path_text(path: PathLike) -> str:
    """`path` as the native module takes it."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise WrongTypeError(f"expected a path, not {type(path).__name__}")
    return os.fsdecode(path)


def snapshot_of(store: Store | Snapshot | PathLike) -> Snapshot:
    """A snapshot of what `store` shows now, which stays open whatever happens to `store`."""
    if isinstance(store, Root):
        return Snapshot(store._source.pin())
    with open(path_text(store)) as opened:
        return opened.read()
