"""The indices, weights and transforms that datasets are given."""

import math
import numbers
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chunkwell._errors import IndexingError, InvalidError, WrongTypeError
from chunkwell._indexing import from_start, index_array


def check_transform(transform: Any) -> None:
    """Refuses what cannot be called."""
    if transform is not None and not callable(transform):
        raise WrongTypeError(f"transform must be a function, not {type(transform).__name__}")


def weights_of(name: str, weights: Any) -> list[float]:
    """`weights` as a list of numbers that are finite and at least 0."""
    weights = weights.tolist() if hasattr(weights, "tolist") else weights
    is_listed = isinstance(weights, Iterable) and not isinstance(weights, dict | set | frozenset)
    listed: list[Any] = list(weights) if is_listed else [None]
    if not all(isinstance(weight, numbers.Real) for weight in listed):
        raise WrongTypeError(f"{name} must be a list of numbers, not {weights!r}")
    if not all(0 <= weight < math.inf for weight in listed):
        raise InvalidError(f"{name} must be finite and at least 0, not {listed}")
    return [float(weight) for weight in listed]


def positions(indices: Any, length: int) -> range | NDArray[np.int64]:
    """What a slice, a range, a list or a mask selects of `length` samples."""
    if isinstance(indices, slice):
        return range(length)[indices]
    if isinstance(indices, range):
        ends = [indices[0], indices[-1]] if indices else []
        positions(ends, length)
        if min(ends, default=0) >= 0:
            return indices
    chosen = index_array(list(indices) if isinstance(indices, Iterator) else indices)
    if chosen.dtype == bool:
        return unmasked(chosen, length)
    if chosen.ndim != 1:
        raise IndexingError("a subset takes a slice, a range, a flat list of indices or a mask")
    return from_start(chosen, length)


def unmasked(mask: NDArray[Any], length: int) -> NDArray[Any]:
    """Where a mask over `length` samples is true."""
    if mask.shape != (length,):
        raise IndexingError(f"a mask of shape {mask.shape} cannot index {length} samples")
    return np.flatnonzero(mask)


def is_index(key: Any) -> bool:
    """Whether `key` is one integer."""
    try:
        operator.index(key)
    except TypeError:
        return False
    return True
