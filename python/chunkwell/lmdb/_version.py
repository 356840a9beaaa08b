"""The versions of LMDB whose files are read and whose behaviour is followed."""

import os
from typing import Literal, overload

from chunkwell.lmdb._arguments import number
from chunkwell.lmdb._errors import Error

RELEASES = {0: (0, 9, 36), 1: (1, 0, 2)}
_DEFAULT = 1 if os.environ.get("LMDB_DEFAULT_LIB_VERSION") == "1" else 0


def release(lib_version: int | None) -> tuple[int, int, int]:
    """The release that the argument `lib_version` chooses."""
    major = _DEFAULT if lib_version == -1 else number("lib_version", lib_version, _DEFAULT)
    if major not in RELEASES:
        raise Error(f"lib_version must be 0 or 1, not {major}")
    return RELEASES[major]


@overload
def version(subpatch: Literal[False] = False, lib_version: int = -1) -> tuple[int, int, int]: ...
@overload
def version(subpatch: Literal[True], lib_version: int = -1) -> tuple[int, int, int, int]: ...
def version(subpatch: bool = False, lib_version: int = -1) -> tuple[int, ...]:
    """The version of LMDB that py-lmdb 3.0 reports.

    `subpatch=True` adds a 1, by which py-lmdb says that `copy` takes a transaction.
    """
    return (*release(lib_version), 1) if subpatch else release(lib_version)


def enable_drop_gil() -> None:
    """Does nothing, as in py-lmdb: calls that may wait always release the GIL."""
