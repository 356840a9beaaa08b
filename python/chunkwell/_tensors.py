"""Tensors of other libraries, in and out through DLPack. None of those libraries is imported."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from chunkwell._dtypes import to_numpy
from chunkwell._errors import WrongTypeError
from chunkwell._native import retype_tensor

CPU = (1, 0)
# DLPack's type codes. NumPy knows no bfloat16, so those bits pass through it as integers.
_UNSIGNED, _BFLOAT = 1, 4


def is_tensor(value: object) -> bool:
    """Whether `value` offers DLPack, and is not NumPy's own."""
    return hasattr(type(value), "__dlpack__") and not isinstance(value, np.ndarray)


def from_tensor(tensor: Any) -> NDArray[Any]:
    """A tensor's values, whatever its device and whether or not it tracks gradients."""
    if hasattr(tensor, "__array__"):
        try:
            return np.asarray(tensor)
        except (TypeError, RuntimeError):
            pass
    # PyTorch exports no tensor that is part of a graph, or whose signs are still to be changed.
    for step in ("detach", "resolve_conj", "resolve_neg", "cpu"):
        if hasattr(tensor, step):
            tensor = getattr(tensor, step)()
    producer = _Producer(tensor)
    try:
        array = np.from_dlpack(producer)
    except (TypeError, RuntimeError, BufferError) as error:
        raise WrongTypeError(f"cannot take this {type(tensor).__name__}: {error}") from error
    return array.view(to_numpy("bfloat16")) if producer.is_bfloat16 else array


class _Producer:
    """Shows NumPy a tensor in a form that it takes."""

    def __init__(self, tensor: Any) -> None:
        self._tensor, self.is_bfloat16 = tensor, False

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU

    def __dlpack__(self, **options: Any) -> Any:
        if self._tensor.__dlpack_device__()[0] != CPU[0]:
            options.update(dl_device=CPU, copy=True)
        capsule = self._tensor.__dlpack__(**options)
        self.is_bfloat16 = retype_tensor(capsule, _BFLOAT, _UNSIGNED)
        return capsule


def to_capsule(array: NDArray[Any], **options: Any) -> Any:
    """What `array.__dlpack__` gives, also for bfloat16."""
    # NumPy 2.0 knows none of the options but `stream`.
    options = {name: value for name, value in options.items() if value is not None}
    if array.dtype.name != "bfloat16":
        return array.__dlpack__(**options)
    capsule = array.view(np.uint16).__dlpack__(**options)
    retype_tensor(capsule, _UNSIGNED, _BFLOAT)
    return capsule
