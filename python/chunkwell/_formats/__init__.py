"""The formats that other Python libraries read and write.

Each has a module here with a generator `import_(job)` or `export(job)`, which yields each further
count of bytes. The crate runs it, shows progress, and keeps or discards the result.
"""

import importlib
import os
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path

from chunkwell._errors import (
    CorruptionError,
    Error,
    OutOfMemoryError,
    PathNotFoundError,
    StorageError,
    UnsupportedError,
)
from chunkwell._formats.job import ExportJob, ImportJob, Job
from chunkwell._native import Source
from chunkwell._store import Snapshot, Transaction
from chunkwell.lmdb._install import py_lmdb

_HANDLERS = {
    # The format's name, its module here, the library that it needs, and the extra that brings it.
    "parquet": ("Parquet", "tables", "pyarrow", "arrow"),
    "arrow": ("Arrow", "tables", "pyarrow", "arrow"),
    "hdf5": ("HDF5", "hdf5", "h5py", "hdf5"),
    "lmdb": ("LMDB", "lmdb", "py-lmdb", "lmdb"),
}
_Steps = Generator[int, None, None]


def begin_import(
    format: str,
    sources: tuple[Sequence[Path], Sequence[Path], str],
    txn: Source,
    settings: tuple[str | None, str | None, bool],
) -> tuple[Job, _Steps]:
    paths = [os.fspath(path) for path in sources[0]]
    job = ImportJob(format, paths[0], paths, sources[1], sources[2], Transaction(txn), *settings)
    return job, _steps(job, "import_", "read")


def begin_export(
    format: str, snapshot: Source, name: str | None, paths: tuple[Path, Path]
) -> tuple[Job, _Steps]:
    job = ExportJob(format, os.fspath(paths[1]), Snapshot(snapshot), name, os.fspath(paths[0]))
    return job, _steps(job, "export", "write")


def _steps(job: Job, function: str, verb: str) -> _Steps:
    """Runs the handler. Whatever it raises becomes one of our errors, which names the file."""
    title, module, library, extra = _HANDLERS[job.format]
    try:
        if library == "py-lmdb":
            py_lmdb()
        else:
            importlib.import_module(library)
    except ImportError as error:
        raise UnsupportedError(
            f"{job.current}: {title} needs {library}; run `pip install 'chunkwell[{extra}]'` "
            f"({error})"
        ) from error
    handler = getattr(importlib.import_module(f"{__name__}.{module}"), function)
    try:
        with closing(handler(job)) as steps:
            for count in steps:
                job.done += count
                yield count
    except Error as error:
        message = str(error.args[-1])
        if isinstance(job, ImportJob):
            # A new store still has a hidden name, which would mean nothing.
            message = message.removeprefix(f"{job.txn.path}: ")
        error.args = (*error.args[:-1], f"{job.current}: {message}")
        if isinstance(error, OSError) and error.errno:
            error.strerror = error.args[-1]
        raise
    except Exception as error:
        message = f"{job.current}: cannot {verb} it as {title}: {error}"
        if isinstance(error, MemoryError):
            raise OutOfMemoryError(message) from error
        if isinstance(error, OSError) and error.errno:
            is_missing = isinstance(error, FileNotFoundError)
            raise (PathNotFoundError if is_missing else StorageError)(
                error.errno, message
            ) from error
        is_damage = verb == "read" and not isinstance(error, NotImplementedError)
        raise (CorruptionError if is_damage else UnsupportedError)(message) from error
