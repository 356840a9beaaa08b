"""What `import lmdb` finds in a process that has inherited the switch. It replaces itself.

Any Python may inherit it, so this file keeps to old syntax and does not count on Chunkwell.
"""

import importlib
import os
import sys
import warnings

sys.modules.pop("lmdb", None)
try:
    from chunkwell.lmdb import install
except ImportError as error:
    _here = os.path.realpath(os.path.dirname(os.path.dirname(__file__)))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != _here]
    _why = " cannot switch to chunkwell.lmdb and keeps its own lmdb, if it has one: "
    warnings.warn(sys.executable + _why + str(error), stacklevel=2)
else:
    install()

# A thread that has waited for this import is handed this module, not its replacement.
globals().update(vars(importlib.import_module("lmdb")))
