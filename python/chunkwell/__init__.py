"""An embedded store for chunk blobs and arrays: one memory-mapped file that grows by itself.

`open` gives a `Store`, which is a mapping from keys to bytes and also holds tables, arrays and
records. `Dataset`, `Sampler` and `Loader` feed a training loop from it. `__version__` is the
package's version.

The `repr` of a store, an array, records or a dataset says what it holds or how it was made, and a
notebook shows it as a table. Neither reads samples or raises. Both list only the first few of a
kind, and a `repr` is cut at about 2,000 characters.
"""

from chunkwell import _requirements, convert  # noqa: F401
from chunkwell._array import Array
from chunkwell._arrays import Arrays
from chunkwell._attributes import Attributes
from chunkwell._compaction import Compaction
from chunkwell._compose import concat, mix, shards, windows
from chunkwell._dataset import Dataset
from chunkwell._diff import Change
from chunkwell._errors import (
    AccessError,
    BusyError,
    ClosedError,
    CorruptionError,
    DiskFullError,
    Error,
    ExistsError,
    ExpiredError,
    IndexingError,
    InvalidError,
    LossyCastWarning,
    NotAStoreError,
    NotFoundError,
    OutcomeUnknownError,
    OutOfMemoryError,
    PathExistsError,
    PathNotFoundError,
    ReadOnlyError,
    RollbackWarning,
    SamplingWarning,
    StorageError,
    TagWarning,
    TransactionError,
    UnreachableError,
    UnsupportedError,
    WrongTypeError,
)
from chunkwell._errors import Warning as Warning  # Not in `__all__`: it would hide the builtin.
from chunkwell._loader import Loader, LoaderStats
from chunkwell._native import __version__
from chunkwell._ragged import Ragged
from chunkwell._records import RecordSet
from chunkwell._sampler import Sampler
from chunkwell._store import Snapshot, Store, Transaction, open
from chunkwell._table import Table
from chunkwell._tags import Tag, Tags

__all__ = [
    "AccessError",
    "Array",
    "Arrays",
    "Attributes",
    "BusyError",
    "Change",
    "ClosedError",
    "Compaction",
    "CorruptionError",
    "Dataset",
    "DiskFullError",
    "Error",
    "ExistsError",
    "ExpiredError",
    "IndexingError",
    "InvalidError",
    "Loader",
    "LoaderStats",
    "LossyCastWarning",
    "NotAStoreError",
    "NotFoundError",
    "OutOfMemoryError",
    "OutcomeUnknownError",
    "PathExistsError",
    "PathNotFoundError",
    "Ragged",
    "ReadOnlyError",
    "RecordSet",
    "RollbackWarning",
    "Sampler",
    "SamplingWarning",
    "Snapshot",
    "StorageError",
    "Store",
    "Table",
    "Tag",
    "TagWarning",
    "Tags",
    "Transaction",
    "TransactionError",
    "UnreachableError",
    "UnsupportedError",
    "WrongTypeError",
    "__version__",
    "concat",
    "mix",
    "open",
    "shards",
    "windows",
]
