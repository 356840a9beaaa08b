"""The exceptions and warnings.

Each exception derives from `Error` and from the built-in one that a caller would catch.
"""

import io
import sys
import warnings


class Error(Exception):
    """The base of every exception that Chunkwell raises."""

    __module__ = "chunkwell"

    def __init_subclass__(cls) -> None:
        # Tracebacks then show the name that a caller would catch.
        if cls.__module__ == __name__:
            cls.__module__ = "chunkwell"


class StorageError(Error, OSError):
    """The operating system failed a call. `errno` says how, where it is known."""


class PathNotFoundError(StorageError, FileNotFoundError):
    """There is no file at the path."""


class PathExistsError(StorageError, FileExistsError):
    """There is a file at the path already."""


class AccessError(StorageError, PermissionError):
    """The operating system refused access to a file."""


class DiskFullError(StorageError):
    """The disk or the quota is full. The last commit stands."""


class UnreachableError(StorageError, ConnectionError):
    """The server of a remote store could not be reached, or kept failing, within the time limit."""


class OutcomeUnknownError(StorageError):
    """A commit failed so late that it may or may not have taken effect."""


class CorruptionError(Error, OSError):
    """The file is damaged or cut short."""


class NotAStoreError(Error, OSError, ValueError):
    """The path holds something other than a store."""


class ReadOnlyError(Error, PermissionError, io.UnsupportedOperation):
    """The store was opened for reading only, or the object is a snapshot."""


class BusyError(Error, TimeoutError):
    """Another writer held the store for longer than the timeout."""


class NotFoundError(Error, KeyError):
    """The key, table, array, attribute or tag does not exist."""


class ExistsError(Error, ValueError):
    """The array, group or tag exists already."""


class InvalidError(Error, ValueError):
    """An argument makes no sense, or is beyond a stated limit."""


class WrongTypeError(Error, TypeError):
    """An argument has the wrong type."""


class IndexingError(Error, IndexError):
    """An index lies outside an array or table, or has a form that cannot index it."""


class OutOfMemoryError(Error, MemoryError):
    """Memory or address space ran out."""


class UnsupportedError(Error, NotImplementedError):
    """The file or request needs a feature that this version, or this file system, lacks."""


class ClosedError(Error, ValueError):
    """The store is closed, or the snapshot or transaction has ended."""


class TransactionError(Error, RuntimeError):
    """A write cannot go on: it would wait for itself, it failed earlier, or it crossed a fork."""


class ExpiredError(Error, RuntimeError):
    """Nobody holds the pickled snapshot any more, or the remote object has been replaced."""


class Warning(UserWarning):
    """The base of every warning that Chunkwell gives."""

    __module__ = "chunkwell"

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls.__module__ = "chunkwell"


class LossyCastWarning(Warning):
    """A value was changed to fit the type of the array that it went into."""


class RollbackWarning(Warning):
    """Commits that had not been synced were found damaged, and are gone."""


class SamplingWarning(Warning):
    """A sampler or dataset may not give the samples that the program expects."""


class TagWarning(Warning):
    """Version 0.1.0 or a crash has left its mark on a store with tags."""


def warn(category: type[Warning], message: str) -> None:
    """Warns, on the line of the program that called into the package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "chunkwell":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
