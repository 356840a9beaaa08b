"""Tables as an LMDB environment, through py-lmdb. The crate has checked that LMDB can hold them."""

import errno
import os
from collections.abc import Iterator
from typing import Any, TypeAlias

from chunkwell._errors import DiskFullError, StorageError
from chunkwell._formats.job import ExportJob
from chunkwell._table import Table
from chunkwell.lmdb._core import database_name
from chunkwell.lmdb._install import py_lmdb

_Batch: TypeAlias = list[tuple[bytes, bytes]]

# LMDB keeps a transaction's pages in memory, so each batch has its own.
_BATCH_BYTES = 16 << 20
_BATCH_ENTRIES = 1 << 15
_FIRST_MAP_BYTES = 16 << 20


def export(job: ExportJob) -> Iterator[int]:
    lmdb, snapshot = py_lmdb(), job.snapshot
    # The main database goes first: the names of the others are among its keys, and would keep
    # those from being appended.
    tables: dict[bytes | None, Table] = {None: snapshot}
    if job.name is None:
        tables |= {database_name(name): snapshot.table(name) for name in snapshot.table_names()}
    else:
        tables[None] = snapshot.table(job.name)
    is_folder = not job.current.lower().endswith(".mdb")
    # Nobody else knows the path yet, and a failure discards it: it needs no lock, and one sync.
    options = {"subdir": is_folder, "max_dbs": len(tables), "lock": False, "sync": False}
    try:
        with lmdb.open(os.fsencode(job.path), _FIRST_MAP_BYTES, mode=0o777, **options) as env:
            for name, table in tables.items():
                for batch, size in _batches(table):
                    _append(lmdb, env, name, batch)
                    job.entries += len(batch)
                    yield size
            env.sync(True)
    except lmdb.DiskError as error:
        raise DiskFullError(errno.ENOSPC, str(error)) from error
    except lmdb.Error as error:
        raise StorageError(f"py-lmdb cannot write it: {error}") from error


def _batches(table: Table) -> Iterator[tuple[_Batch, int]]:
    """Entries and their bytes. The last batch may be empty, so an empty table has one too."""
    batch, size = _Batch(), 0
    for key, value in table.items():
        batch.append((key, value))
        size += len(key) + len(value)
        if size >= _BATCH_BYTES or len(batch) == _BATCH_ENTRIES:
            yield batch, size
            batch, size = [], 0
    yield batch, size


def _append(lmdb: Any, env: Any, name: bytes | None, batch: _Batch) -> None:
    """Commits `batch` to the end of a database, doubling the map until it fits."""
    while True:
        try:
            with env.begin(write=True) as txn:
                database = None if name is None else env.open_db(name, txn=txn)
                _, added = txn.cursor(database).putmulti(batch, append=True)
            break
        except lmdb.MapFullError:
            env.set_mapsize(2 * env.info()["map_size"])
    # py-lmdb passes over a key that is out of order.
    if added != len(batch):
        raise StorageError("py-lmdb left out some keys; run `chunkwell check` on the store")
