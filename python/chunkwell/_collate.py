"""Lets PyTorch's `default_collate` stack bfloat16, through its table of functions by type."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np


def collate_functions() -> Any:
    """PyTorch's table, if it has been imported."""
    collate = sys.modules.get("torch.utils.data._utils.collate")
    return getattr(collate, "default_collate_fn_map", None)


def register_bfloat16() -> None:
    """Adds bfloat16 arrays and scalars, which PyTorch refuses, if it has been imported."""
    functions, scalar = collate_functions(), np.dtype("bfloat16").type
    if functions is not None and scalar not in functions:
        stack = functools.partial(_stack, functions[np.ndarray])
        functions.update({scalar: stack, np.ndarray: stack})


def _stack(stack_arrays: Any, batch: Sequence[Any], **options: Any) -> Any:
    if batch[0].dtype.name != "bfloat16":
        return stack_arrays(batch, **options)
    if any(getattr(item, "dtype", None) != batch[0].dtype for item in batch):
        raise TypeError("cannot stack bfloat16 with another type")
    bits = stack_arrays([np.asarray(item).view(np.int16) for item in batch], **options)
    return bits.view(sys.modules["torch"].bfloat16)
