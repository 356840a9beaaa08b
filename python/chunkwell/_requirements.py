"""Refuses a NumPy that is too old, before any other module meets it, and loads its lazy parts."""

import numpy

if int(numpy.__version__.split(".")[0]) < 2:
    raise ImportError(
        f"chunkwell needs NumPy 2.0 or later, but {numpy.__version__} is installed; "
        "run: pip install 'numpy>=2'"
    )

# A child that is forked while another thread imports a module waits for that module for ever.
import numpy.ma
import numpy.strings
