"""Checks how a new array is to be stored, and puts it as the native code takes it."""

from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

from chunkwell import _dtypes
from chunkwell._access import natural
from chunkwell._casts import fill_bytes
from chunkwell._errors import InvalidError, WrongTypeError

Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex | None]


def to_shape(name: str, shape: Any) -> tuple[int, ...]:
    """A length, or a sequence of lengths, as a tuple."""
    if type(shape) is tuple:
        for length in shape:
            if type(length) is not int or not 0 <= length < 2**63:
                break
        else:
            return shape
    lengths = shape if np.iterable(shape) else (shape,)
    return tuple(natural(f"each length in {name}", length) for length in lengths)


def to_layout(
    path: str,
    dtype: str,
    shape: tuple[int, ...],
    chunks: Any = None,
    blocks: Any = None,
    codec: Any = None,
    shuffle: Any = None,
    fill_value: Any = None,
    dimension_names: Any = None,
    *,
    row_shape: tuple[int | None, ...] | None = None,
    nullable: bool = False,
) -> dict[str, Any]:
    """The description that `Tree.create_array` takes. With a `row_shape`, the array is packed."""
    if not isinstance(codec, str | None):
        raise WrongTypeError(f"codec must be None, 'lz4', 'zstd' or 'zstd:LEVEL', not {codec!r}")
    if isinstance(dimension_names, str):
        raise InvalidError("dimension_names must be a sequence with a name for each axis")
    if dtype == "json" and fill_value is not None:
        raise InvalidError("an array of JSON has no fill value")
    numpy_dtype = _dtypes.to_numpy(dtype)
    return {
        "dtype": dtype,
        "shape": shape,
        "row_shape": row_shape,
        "nullable": nullable,
        "single_chunk": chunks is False,
        "chunks": None if isinstance(chunks, bool | None) else _grid("chunks", chunks, shape),
        "blocks": None if blocks is None else _grid("blocks", blocks, shape),
        "codec": codec,
        "shuffle": None if shuffle is None else bool(shuffle),
        "fill": None if fill_value is None else fill_bytes(fill_value, numpy_dtype, path),
        "dimension_names": None if dimension_names is None else list(dimension_names),
    }


def _grid(name: str, lengths: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    """A chunk or block shape. None or -1 stands for a whole axis, and one length for every axis."""
    if not np.iterable(lengths):
        lengths = [lengths] * len(shape)
    if isinstance(lengths, tuple | list) and len(lengths) == len(shape):
        pairs = zip(lengths, shape, strict=True)
        lengths = [max(whole, 1) if length in (None, -1) else length for length, whole in pairs]
    return to_shape(name, lengths)
