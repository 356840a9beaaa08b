"""Makes `import lmdb` give this package, and finds py-lmdb in spite of that.

This process has it through `sys.modules`. Others find the package `lmdb` in the folder `_shim`:
`multiprocessing` hands `sys.path` to its workers, and any other child inherits `PYTHONPATH`.
"""

import importlib
import os
import pkgutil
import sys
import threading
import warnings
from functools import cache
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

from chunkwell._errors import UnsupportedError, Warning

_OURS = "chunkwell.lmdb"
_SHIM = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_shim")
_swapping = threading.Lock()


def install() -> None:
    """Make `import lmdb` give `chunkwell.lmdb`, here and in the child processes started from now.

    Call it before anything imports `lmdb`: a module that has done so keeps py-lmdb, and a warning
    says so. It changes `sys.modules`, `sys.path` and `PYTHONPATH`, and no file. A second call does
    no harm.
    """
    ours, earlier = sys.modules[_OURS], sys.modules.get("lmdb")
    if earlier is not None and earlier is not ours:
        warnings.warn(
            "lmdb was imported before install(). The modules that imported it keep py-lmdb, which "
            "cannot open a Chunkwell store; only later imports get chunkwell.lmdb. Call install() "
            "first, or start the program with `python -m chunkwell.lmdb`",
            Warning,
            stacklevel=2,
        )
        _import_parts(earlier)
    switch_children()
    if _SHIM not in sys.path:
        # Programs take the first entry for their own folder, so it stays unless it has an `lmdb`.
        rival = PathFinder.find_spec("lmdb", sys.path[:1])
        sys.path.insert(0 if rival and rival.loader else 1, _SHIM)
    sys.modules.update({"lmdb": ours, "lmdb.aio": importlib.import_module(f"{_OURS}.aio")})


def switch_children() -> None:
    """Puts the shim first in `PYTHONPATH`."""
    if os.pathsep in _SHIM:
        raise UnsupportedError(
            f"PYTHONPATH cannot name {_SHIM!r}, because of the {os.pathsep!r} in it; "
            "install Chunkwell in another folder"
        )
    # An empty entry would stand for the current folder.
    before = os.environ.get("PYTHONPATH")
    others = [entry for entry in before.split(os.pathsep) if entry != _SHIM] if before else []
    os.environ["PYTHONPATH"] = os.pathsep.join([_SHIM, *others])


def py_lmdb() -> Any:
    """The real py-lmdb, whatever `import lmdb` gives."""
    with _swapping:
        is_switched = sys.modules.get("lmdb") is sys.modules[_OURS] or any(map(_is_shim, sys.path))
        return _import_past_the_switch() if is_switched else _import()


def _is_shim(entry: object) -> bool:
    """It may be that of another copy of Chunkwell, in the environment of a parent process."""
    return str(entry).endswith(os.path.join("chunkwell", "lmdb", "_shim"))


@cache
def _import_past_the_switch() -> Any:
    # py-lmdb imports its parts by their full names, so it needs the name `lmdb` while it loads.
    path, switched = sys.path, sys.modules.pop("lmdb", None)
    sys.path = [entry for entry in path if not _is_shim(entry)]
    try:
        module = _import()
        _import_parts(module)
        return module
    finally:
        sys.path = path
        sys.modules.pop("lmdb", None)
        if switched is not None:
            sys.modules["lmdb"] = switched


def _import_parts(package: ModuleType) -> None:
    """Imports py-lmdb's private modules, which it asks for later, when `lmdb` leads here."""
    for part in pkgutil.iter_modules(getattr(package, "__path__", [])):
        if part.name.startswith("_") and not part.name.startswith("__"):
            importlib.import_module(f"lmdb.{part.name}")


def _import() -> Any:
    module = importlib.import_module("lmdb")
    # Python imports any folder of that name, such as one of datasets.
    if not hasattr(module, "Environment"):
        raise ImportError(f"{module!r} is not py-lmdb")
    return module
