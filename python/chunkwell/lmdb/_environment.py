"""py-lmdb's `Environment`. Beginning a transaction is compiled; the rest is here."""

from __future__ import annotations

import errno
import os
import shutil
import tempfile
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from chunkwell.lmdb import _files
from chunkwell.lmdb._arguments import flag, number, size
from chunkwell.lmdb._core import BaseEnvironment, Transaction, _Database, is_lmdb
from chunkwell.lmdb._errors import (
    Error,
    IncompatibleError,
    InvalidParameterError,
    NotFoundError,
    make,
    translating,
)
from chunkwell.lmdb._types import Flags, Info, Stat
from chunkwell.lmdb._version import RELEASES, release

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, StrOrBytesPath

_DEFAULT_MAP_SIZE = 10 << 20
#: What LMDB makes of `map_size=0` in a new environment.
_SMALL_MAP_SIZE = 1 << 20
_PAGE_SIZE = 4096


class Environment(BaseEnvironment):
    """A store or an LMDB file, which `path` names or, with `subdir=True`, holds as `data.mdb`.

    Unless `readonly`, a store is made if there is no file, and so is its directory if `create`.
    `mode` gives the permissions of both. `sync=False`, `metasync=False` and `map_async=True` each
    defer commits: they survive a killed process, and `sync` or `close` makes them durable.
    The other arguments are checked and reported back, and limit nothing.

    An environment can be pickled, used after `fork` and opened more than once.
    """

    __slots__ = ("_file", "_flags", "_map_size", "_max_readers", "_path", "_release")

    _file: str
    _flags: Flags
    _map_size: int
    _max_readers: int
    _path: str
    _release: tuple[int, int, int]

    def __new__(
        cls,
        path: StrOrBytesPath,
        map_size: float | None = _DEFAULT_MAP_SIZE,
        subdir: bool = True,
        readonly: bool = False,
        metasync: bool = True,
        sync: bool = True,
        map_async: bool = False,
        mode: int = 0o755,
        create: bool = True,
        readahead: bool = True,
        writemap: bool = False,
        meminit: bool = True,
        max_readers: int = 126,
        max_dbs: int = 0,
        max_spare_txns: int = 0,
        lock: bool = True,
        lib_version: int = -1,
    ) -> Self:
        path = os.fsdecode(path)
        map_size = size(map_size, _DEFAULT_MAP_SIZE)
        mode = number("mode", mode, 0o755)
        max_readers = number("max_readers", max_readers, 126)
        number("max_dbs", max_dbs, 0)
        number("max_spare_txns", max_spare_txns, 0)
        chosen_release = release(lib_version)
        if max_readers == 0:
            raise make(InvalidParameterError, "max_readers must be at least 1")
        subdir, readonly = flag(subdir, True), flag(readonly, False)
        flags = Flags(
            subdir=subdir,
            readonly=readonly,
            metasync=flag(metasync, True),
            sync=flag(sync, True),
            map_async=flag(map_async, False),
            readahead=flag(readahead, True),
            writemap=flag(writemap, False) and not readonly,
            meminit=flag(meminit, True),
            lock=flag(lock, True),
        )
        if flag(create, True) and subdir and not readonly:
            with suppress(FileExistsError):
                os.mkdir(path, mode)

        with translating():
            file = _files.data_file(path, subdir)
            if not readonly:
                mode = _files.remove_if_empty(file) or mode
            is_new = not os.path.exists(file)
            self = super().__new__(
                cls,
                file,
                readonly=readonly,
                deferred=flags["map_async"] or not (flags["sync"] and flags["metasync"]),
                locks=flags["lock"],
                how_to_write=_files.how_to_write(file, subdir) if is_lmdb(file) else None,
            )
            if is_new:
                _files.restrict(file, mode)
        self._path, self._file, self._flags, self._max_readers = path, file, flags, max_readers
        header = self._lmdb_header()
        self._release = RELEASES[header[0] != 1] if header else chosen_release
        self.set_mapsize(map_size)
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *args: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        self._ensure_open()
        options = {
            **self._flags,
            "map_size": self._map_size,
            "max_readers": self._max_readers,
            "lib_version": self._release[0],
        }
        in_directory = self._flags["subdir"] and os.path.basename(self._file) == _files.DATA_FILE
        path = os.path.dirname(self._file) if in_directory else self._file
        return _reopen, (type(self), path, self._file, options)

    def __repr__(self) -> str:
        return f"<chunkwell.lmdb.Environment {self._path!r}>"

    def path(self) -> str:
        """The path that the environment was opened with."""
        self._ensure_open()
        return self._path

    def lib_version(self) -> tuple[int, int, int]:
        """The version of LMDB that writes this file's format or, for a store, was asked for."""
        return self._release

    def flags(self) -> Flags:
        """The flags that the environment was opened with."""
        self._ensure_open()
        return self._flags.copy()

    def stat(self) -> Stat:
        """The number of entries of the main database, and the size of its tree."""
        with self.begin() as txn:
            return txn.stat()

    def info(self) -> Info:
        """The last commit, the last page in use, and the limits that were asked for."""
        with self.begin() as txn:
            last_txnid = txn.id()
        header = self._lmdb_header()
        return Info(
            map_addr=0,
            map_size=self._map_size,
            last_pgno=header[2] if header else (self._used_bytes() - 1) // _PAGE_SIZE,
            last_txnid=last_txnid,
            max_readers=self._max_readers,
            num_readers=0,
        )

    def set_mapsize(self, map_size: float) -> None:
        """Changes the size that `info` reports. Read transactions go on."""
        self._ensure_open()
        asked = size(map_size, 0)
        if self._is_writing():
            raise Error("the map size cannot change during a write transaction")
        header = self._lmdb_header()
        recorded = header[1] if header else getattr(self, "_map_size", _SMALL_MAP_SIZE)
        self._map_size = max(asked or recorded, self._used_bytes())

    def max_readers(self) -> int:
        """The number that the environment was opened with. There is no limit."""
        self._ensure_open()
        return self._max_readers

    def readers(self) -> str:
        """LMDB's text for an empty table of readers, as there is no such table."""
        return "(no active readers)\n" if self.flags()["lock"] else "(no reader locks)\n"

    def reader_check(self) -> int:
        """Returns 0: a dead process leaves nothing to clear."""
        self._ensure_open()
        return 0

    def sync(self, force: bool = False) -> None:
        """Makes deferred commits durable, whatever `force` is.

        Within this thread's write transaction, that happens when the transaction ends.
        """
        self._sync()

    def open_db(
        self,
        key: ReadableBuffer | None = None,
        txn: Transaction[Any] | None = None,
        reverse_key: bool = False,
        dupsort: bool = False,
        create: bool = True,
        integerkey: bool = False,
        integerdup: bool = False,
        dupfixed: bool = False,
    ) -> _Database:
        """The handle of the database named `key`, or of the main one.

        If `create`, a missing one is made in `txn` or in a transaction of its own.
        Duplicate keys and other key orders are not supported.
        """
        self._ensure_open()
        if isinstance(key, str):
            raise TypeError("a database's name must be bytes, not str; use .encode()")
        # LMDB ends a name at a zero byte, and format 3 lists names with one.
        name = None if key is None else bytes(memoryview(key)).partition(b"\0")[0]
        self._check_transaction(txn)
        if reverse_key or dupsort or integerkey or integerdup or dupfixed:
            if name is None:
                raise ValueError("the main database takes no flags")
            feature = (
                "duplicate keys (dupsort, dupfixed, integerdup)"
                if dupsort or dupfixed or integerdup
                else "other key orders (integerkey, reverse_key)"
            )
            raise make(IncompatibleError, f"{feature} are not supported")

        db, create = _Database(self, name), flag(create, True)
        if txn is not None:
            txn._open(db, create)
            return db
        try:
            with self.begin() as reading:
                reading._open(db, False)
        except NotFoundError:
            if not create:
                raise
            with self.begin(write=True) as writing:
                writing._open(db, True)
        return db

    def dbs(self, txn: Transaction[Any] | None = None) -> list[bytes]:
        """The names of the named databases, in order."""
        self._check_transaction(txn)
        return (txn or self.begin())._database_names()

    def copy(
        self, path: StrOrBytesPath, compact: bool = False, txn: Transaction[Any] | None = None
    ) -> None:
        """Copies the newest commit, or what the read transaction `txn` sees, while others write.

        `path` is an existing directory if the environment has one, and else the new file. Nothing
        is replaced. A store's copy is always compact; an LMDB file's is the same bytes.
        """
        txn = self._to_copy(compact, txn)
        path = os.fsdecode(path)
        # A store that was opened by its file is copied to a file, unless given a directory.
        by_file = os.path.basename(self._file) != _files.DATA_FILE and not os.path.isdir(path)
        in_directory = self._flags["subdir"] and not by_file
        txn._copy_to(os.path.join(path, _files.DATA_FILE) if in_directory else path)

    def copyfd(self, fd: int, compact: bool = False, txn: Transaction[Any] | None = None) -> None:
        """Writes the same copy to a file descriptor. A store's goes through a temporary file."""
        txn = self._to_copy(compact, txn)
        if (fd := number("fd", fd, -1)) == -1:
            raise TypeError("fd must be a file descriptor")
        with translating(), open(fd, "wb", closefd=False) as out:
            if self._lmdb_header():
                with open(self._file, "rb") as source:
                    shutil.copyfileobj(source, out)
                return
            with tempfile.TemporaryDirectory() as scratch:
                file = os.path.join(scratch, _files.DATA_FILE)
                txn._copy_to(file)
                with open(file, "rb") as source:
                    shutil.copyfileobj(source, out)

    def _to_copy(self, compact: bool, txn: Transaction[Any] | None) -> Transaction[Any]:
        self._check_transaction(txn)
        if txn is not None and not compact:
            raise TypeError("txn needs compact=True")
        return txn or self.begin()

    def _check_transaction(self, txn: object) -> None:
        self._ensure_open()
        if txn is None:
            return
        if not isinstance(txn, Transaction):
            raise TypeError(f"txn must be a Transaction, not {type(txn).__name__}")
        if txn.env is not self:
            raise make(InvalidParameterError, "the transaction belongs to another environment")


def _reopen(kind: type[Environment], path: str, file: str, options: dict[str, Any]) -> Environment:
    """Unpickles an environment. It never makes an empty one in place of a file that has gone."""
    if not os.path.exists(file):
        raise Error(f"{file!r}: {os.strerror(errno.ENOENT)}", errno.ENOENT)
    return Environment.__new__(kind, path, **options)
