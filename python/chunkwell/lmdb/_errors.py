"""py-lmdb's exceptions, with LMDB's codes, and how Chunkwell's own turn into them."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

from chunkwell import _errors as own


class Error(own.Error):
    """The base of this module's exceptions.

    `what` says what happened, `code` is LMDB's or the system's number for it, and `reason` is that
    code's name.
    """

    MDB_NAME: ClassVar[str] = ""
    _CODE: ClassVar[int] = 0

    def __init__(self, what: str = "", code: int = 0) -> None:
        super().__init__(what)
        self.what = what
        self.code = code
        self.reason = self.MDB_NAME or errno.errorcode.get(code, "")


class KeyExistsError(Error):
    """Never raised: a put that keeps an existing key returns `False`."""

    MDB_NAME, _CODE = "MDB_KEYEXIST", -30799


class NotFoundError(Error):
    """The named database does not exist."""

    MDB_NAME, _CODE = "MDB_NOTFOUND", -30798


class PageNotFoundError(Error):
    """Never raised: all damage is a `CorruptedError`."""

    MDB_NAME, _CODE = "MDB_PAGE_NOTFOUND", -30797


class CorruptedError(Error, own.CorruptionError):
    """The file is damaged or cut short."""

    MDB_NAME, _CODE = "MDB_CORRUPTED", -30796


class PanicError(Error):
    """A commit failed so late that it may or may not have taken effect."""

    MDB_NAME, _CODE = "MDB_PANIC", -30795


class VersionMismatchError(Error):
    """Never raised: an unknown format is an `IncompatibleError`."""

    MDB_NAME, _CODE = "MDB_VERSION_MISMATCH", -30794


class InvalidError(Error):
    """The file is neither a store nor an LMDB file."""

    MDB_NAME, _CODE = "MDB_INVALID", -30793


class MapFullError(Error):
    """Never raised: a store grows by itself."""

    MDB_NAME, _CODE = "MDB_MAP_FULL", -30792
    MDB_HINT = "map_size limits nothing"


class DbsFullError(Error):
    """Never raised: there is no limit on named databases."""

    MDB_NAME, _CODE = "MDB_DBS_FULL", -30791
    MDB_HINT = "max_dbs limits nothing"


class ReadersFullError(Error):
    """Never raised: there is no limit on readers."""

    MDB_NAME, _CODE = "MDB_READERS_FULL", -30790
    MDB_HINT = "max_readers limits nothing"


class TlsFullError(Error):
    """Never raised: readers are not tied to threads."""

    MDB_NAME, _CODE = "MDB_TLS_FULL", -30789


class TxnFullError(Error):
    """Never raised: there is no limit on a transaction's size."""

    MDB_NAME, _CODE = "MDB_TXN_FULL", -30788
    MDB_HINT = "A transaction's size limits nothing"


class CursorFullError(Error):
    """Never raised: it reports a fault within LMDB."""

    MDB_NAME, _CODE = "MDB_CURSOR_FULL", -30787


class PageFullError(Error):
    """Never raised: it reports a fault within LMDB."""

    MDB_NAME, _CODE = "MDB_PAGE_FULL", -30786


class MapResizedError(Error):
    """Never raised: readers follow another process's growth."""

    MDB_NAME, _CODE = "MDB_MAP_RESIZED", -30785


class IncompatibleError(Error):
    """A feature is not supported, or a key and a database would share a name."""

    MDB_NAME, _CODE = "MDB_INCOMPATIBLE", -30784


class BadRslotError(Error):
    """Never raised: there is no table of readers."""

    MDB_NAME, _CODE = "MDB_BAD_RSLOT", -30783


class BadTxnError(Error):
    """The transaction failed earlier, belongs to the parent process, or has expired."""

    MDB_NAME, _CODE = "MDB_BAD_TXN", -30782


class BadValsizeError(Error):
    """A key or name is empty or too long."""

    MDB_NAME, _CODE = "MDB_BAD_VALSIZE", -30781


class BadDbiError(Error):
    """Never raised: a handle is only a name."""

    MDB_NAME, _CODE = "MDB_BAD_DBI", -30780


class ProblemError(Error):
    """Never raised: it reports a fault within LMDB."""

    MDB_NAME, _CODE = "MDB_PROBLEM", -30779


class BadChecksumError(Error):
    """Never raised: all damage is a `CorruptedError`."""

    MDB_NAME, _CODE = "MDB_BAD_CHECKSUM", -30778


class CryptoFailError(Error):
    """Never raised: an encrypted file is an `IncompatibleError`."""

    MDB_NAME, _CODE = "MDB_CRYPTO_FAIL", -30777


class EnvEncryptionError(Error):
    """Never raised: an encrypted file is an `IncompatibleError`."""

    MDB_NAME, _CODE = "MDB_ENV_ENCRYPTION", -30776


class ReadonlyError(Error):
    """The file, environment or transaction cannot be written."""

    MDB_NAME, _CODE = "EACCES", errno.EACCES


class InvalidParameterError(Error):
    """An argument makes no sense."""

    MDB_NAME, _CODE = "EINVAL", errno.EINVAL


class LockError(Error):
    """Someone else holds a lock that the call needs."""

    MDB_NAME, _CODE = "EAGAIN", errno.EAGAIN


class MemoryError(Error):
    """Memory or address space ran out."""

    MDB_NAME, _CODE = "ENOMEM", errno.ENOMEM


class DiskError(Error):
    """The disk or the quota is full. The last commit stands."""

    MDB_NAME, _CODE = "ENOSPC", errno.ENOSPC


_COUNTERPARTS: dict[type[BaseException], type[Error]] = {
    own.BusyError: LockError,
    own.CorruptionError: CorruptedError,
    own.DiskFullError: DiskError,
    own.ExpiredError: BadTxnError,
    own.InvalidError: InvalidParameterError,
    own.NotAStoreError: InvalidError,
    own.OutOfMemoryError: MemoryError,
    own.OutcomeUnknownError: PanicError,
    own.ReadOnlyError: ReadonlyError,
    own.TransactionError: BadTxnError,
    own.UnsupportedError: IncompatibleError,
}
_BY_ERRNO: dict[int, type[Error]] = {
    kind._CODE: kind
    for kind in (ReadonlyError, InvalidParameterError, LockError, MemoryError, DiskError)
}


def make(kind: type[Error], what: str) -> Error:
    """An exception that carries its class's code."""
    return kind(what, kind._CODE)


def translate(error: BaseException) -> BaseException:
    """What py-lmdb would raise in place of `error`, which may be `error` itself."""
    if isinstance(error, Error | TypeError) or not isinstance(error, own.Error | OSError):
        return error
    if kind := _COUNTERPARTS.get(type(error)):
        return make(kind, str(error))
    exists = isinstance(error, own.ExistsError | own.PathExistsError)
    code = errno.EEXIST if exists else getattr(error, "errno", None) or 0
    what = error.args[-1] if isinstance(error, own.Error) else str(error)
    return _BY_ERRNO.get(code, Error)(what, code)


@contextmanager
def translating() -> Iterator[None]:
    """Raises a failed system call as py-lmdb does."""
    try:
        yield
    except OSError as error:
        raise translate(error) from None
