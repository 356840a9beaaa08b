"""Chunkwell for zarr-python 3, and through it for xarray.

`ChunkwellStore` keeps Zarr's own keys and chunks in one file. `view` goes the other way, and shows
a store's native arrays as Zarr.
"""

from importlib.util import find_spec as _find_spec

if _find_spec("zarr") is None:
    raise ModuleNotFoundError(
        "chunkwell.zarr needs zarr 3.1 or later; install it with: pip install 'zarr>=3.1'",
        name="zarr",
    )

from chunkwell.zarr._store import ChunkwellStore
from chunkwell.zarr._view import view

__all__ = ["ChunkwellStore", "view"]
