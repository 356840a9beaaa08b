"""Where an environment's data file lies, and what happens to the path before it is opened."""

import errno
import os
import shlex
import stat
import sys
from contextlib import suppress

from chunkwell.lmdb._core import is_lmdb

DATA_FILE = "data.mdb"


def data_file(path: str, subdir: bool) -> str:
    """The absolute path of the data file.

    A store's own path will do with `subdir=True` too, as that is what `chunkwell import` makes.
    """
    if not path:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    # Unlike `abspath`, this leaves ".." after a symbolic link for the system to resolve.
    absolute = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    if not subdir:
        if os.path.isdir(path):
            raise IsADirectoryError(errno.EISDIR, "Is a directory; pass subdir=True", path)
        return absolute
    if not os.path.isfile(path):
        return os.path.join(absolute, DATA_FILE)
    if is_lmdb(path) or os.path.getsize(path) == 0:
        raise NotADirectoryError(errno.ENOTDIR, "Not a directory; pass subdir=False", path)
    return absolute


def how_to_write(file: str, subdir: bool) -> str:
    """What to tell someone who writes to the LMDB file `file`."""
    source = os.path.dirname(file) if subdir else file
    command = shlex.join(["chunkwell", "import", source, source + ".cw"])
    text = f"an LMDB file can only be read; convert it with `{command}` and open the result"
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def remove_if_empty(file: str) -> int | None:
    """Makes way for a new store, as LMDB takes an empty file for a new environment.

    Returns the permissions of the file that it removed.
    """
    with suppress(FileNotFoundError):
        found = os.lstat(file)
        if not stat.S_ISREG(found.st_mode) or found.st_size > 0:
            return None
        if sys.platform == "win32":
            # A store that another process has made meanwhile is open, and cannot be removed.
            os.unlink(file)
            return stat.S_IMODE(found.st_mode)
        import fcntl

        with open(file, "r+b") as empty:
            # Of several processes, only the first still finds the empty file under this name.
            fcntl.flock(empty, fcntl.LOCK_EX)
            found = os.fstat(empty.fileno())
            if found.st_size == 0 and os.path.samestat(found, os.stat(file)):
                os.unlink(file)
                return stat.S_IMODE(found.st_mode)
    return None


def restrict(file: str, mode: int) -> None:
    """Takes away a new file's permissions that `mode` lacks."""
    current = stat.S_IMODE(os.stat(file).st_mode)
    if current & ~mode:
        # Some file systems have no permissions.
        with suppress(PermissionError):
            os.chmod(file, current & mode)
