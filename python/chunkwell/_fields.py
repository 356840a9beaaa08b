"""The structure of a sample or a batch: mappings, tuples and lists of arrays, nested at will."""

import copy
import sys
from collections import UserDict
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeAlias

import numpy as np

from chunkwell._ragged import Ragged

Path: TypeAlias = tuple[Any, ...]

# The size of a longer sequence is estimated from this many of its elements.
_PROBES = 16


def is_array(kind: type) -> bool:
    """Whether this is the type of a NumPy array or of another library's tensor."""
    return hasattr(kind, "__dlpack__") and not issubclass(kind, np.generic)


def keys(value: Any) -> Collection[Any] | None:
    """The names or positions of the fields of `value`, unless it is a single field itself."""
    if isinstance(value, np.ndarray):
        return None
    if isinstance(value, tuple) or (
        isinstance(value, list) and any(map(is_array, set(map(type, value))))
    ):
        return range(len(value))
    return value.keys() if isinstance(value, Mapping) else None


def rebuilt(like: Any, values: list[Any]) -> Any:
    """The structure of `like`, with other values for its fields."""
    if isinstance(like, dict | UserDict):
        like = copy.copy(like)
        like.update(zip(list(like), values, strict=True))
        return like
    if isinstance(like, Mapping):
        return dict(zip(like, values, strict=True))
    if isinstance(like, tuple):
        return getattr(like, "_make", tuple)(values)
    return values


def mapped(change: Callable[[Any, Path], Any], value: Any, path: Path = ()) -> Any:
    """`value` with each of its innermost fields changed."""
    if (found := keys(value)) is None:
        return change(value, path)
    return rebuilt(value, [mapped(change, value[key], (*path, key)) for key in found])


def name(path: Path) -> str:
    """A field as `ragged=` names it."""
    return "/".join(map(str, path))


def nbytes(value: Any) -> int:
    """About the memory that `value` holds."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        return value.nbytes + _sum(value.reshape(-1))
    if isinstance(size := getattr(value, "nbytes", None), int):
        return size
    if isinstance(value, Ragged):
        return nbytes(value.values)
    if isinstance(value, Mapping):
        return sum(map(nbytes, value.values()))
    return _sum(value) if isinstance(value, tuple | list) else sys.getsizeof(value)


def _sum(values: Any) -> int:
    probes = values[:: len(values) // _PROBES + 1]
    return sum(map(nbytes, probes)) * len(values) // max(len(probes), 1)
