"""Refuses a NumPy that is too old, before any other module meets it."""

import numpy

if int(numpy.__version__.split(".")[0]) < 2:
    raise ImportError(
        f"chunkwell needs NumPy 2.0 or later, but {numpy.__version__} is installed; "
        "run: pip install 'numpy>=2'"
    )
