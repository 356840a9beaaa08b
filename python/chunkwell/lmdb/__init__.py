"""py-lmdb's API: `import chunkwell.lmdb as lmdb`, or `install()` for code that stays as it is.

It reads LMDB's own files in place, and reads and writes Chunkwell stores. New environments are
stores. No LMDB writer may run on a file while it is read here.
"""

from chunkwell.lmdb._core import Cursor, Transaction, _Database
from chunkwell.lmdb._environment import Environment
from chunkwell.lmdb._errors import (
    BadChecksumError,
    BadDbiError,
    BadRslotError,
    BadTxnError,
    BadValsizeError,
    CorruptedError,
    CryptoFailError,
    CursorFullError,
    DbsFullError,
    DiskError,
    EnvEncryptionError,
    Error,
    IncompatibleError,
    InvalidError,
    InvalidParameterError,
    KeyExistsError,
    LockError,
    MapFullError,
    MapResizedError,
    MemoryError,
    NotFoundError,
    PageFullError,
    PageNotFoundError,
    PanicError,
    ProblemError,
    ReadersFullError,
    ReadonlyError,
    TlsFullError,
    TxnFullError,
    VersionMismatchError,
)
from chunkwell.lmdb._install import install as install
from chunkwell.lmdb._version import enable_drop_gil, version

#: The version of py-lmdb whose API this is.
__version__ = "3.0.0"

open = Environment

# These are py-lmdb's. It leaves out `open`, so that `import *` does not hide the built-in.
__all__ = [
    "BadChecksumError",
    "BadDbiError",
    "BadRslotError",
    "BadTxnError",
    "BadValsizeError",
    "CorruptedError",
    "CryptoFailError",
    "Cursor",
    "CursorFullError",
    "DbsFullError",
    "DiskError",
    "EnvEncryptionError",
    "Environment",
    "Error",
    "IncompatibleError",
    "InvalidError",
    "InvalidParameterError",
    "KeyExistsError",
    "LockError",
    "MapFullError",
    "MapResizedError",
    "MemoryError",
    "NotFoundError",
    "PageFullError",
    "PageNotFoundError",
    "PanicError",
    "ProblemError",
    "ReadersFullError",
    "ReadonlyError",
    "TlsFullError",
    "Transaction",
    "TxnFullError",
    "VersionMismatchError",
    "_Database",
    "enable_drop_gil",
    "version",
]
