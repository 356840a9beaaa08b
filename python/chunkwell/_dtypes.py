"""Element types: NumPy's, and the names that a store knows them by."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from chunkwell._collate import register_bfloat16
from chunkwell._errors import CorruptionError, UnsupportedError, WrongTypeError

TEXT = np.dtypes.StringDType()
NULLABLE_TEXT = np.dtypes.StringDType(na_object=None)


def to_numpy(name: str) -> np.dtype[Any]:
    """NumPy's type for the stored type `name`."""
    if name == "text":
        return TEXT
    if name in ("bytes", "json"):
        return np.dtype(object)
    if name == "bfloat16":
        try:
            import ml_dtypes  # noqa: F401 (it registers the name with NumPy)
        except ImportError:
            raise UnsupportedError("NumPy has no bfloat16 of its own; install ml_dtypes") from None
        register_bfloat16()
    return np.dtype(name)


def to_name(dtype: DTypeLike, *, nullable: bool = False) -> str:
    """The stored type for anything that names a NumPy type. Byte order does not matter."""
    if isinstance(dtype, str) and dtype in ("text", "json", "bfloat16"):
        return dtype
    try:
        known = np.dtype(dtype)
    except (TypeError, ValueError) as error:
        raise WrongTypeError(f"{dtype!r} is not a type: {error}") from None
    kind, size = known.kind, known.itemsize
    if kind == "T" and hasattr(known, "na_object") and not nullable:
        raise WrongTypeError("cannot store text with missing values; fill them in, or pack it")
    if kind == "T" or (kind, size) == ("U", 0):
        return "text"
    if kind == "O" or (kind, size) == ("S", 0):
        return "bytes"
    if known.names is not None or known.subdtype is not None:
        raise WrongTypeError(f"cannot store the compound type {known}; store an array per field")
    if kind in "SU" or known.type is np.void:
        return f"{kind}{size // 4 if kind == 'U' else size}"
    return known.name


def is_extended(dtype: np.dtype[Any]) -> bool:
    """Whether it is a float of more than 64 bits, whose form depends on the machine."""
    return dtype.kind in "fc" and dtype.itemsize > (8 if dtype.kind == "f" else 16)


def fill_value(stored: bytes, dtype: np.dtype[Any]) -> Any:
    """The element whose stored form is `stored`."""
    if dtype.kind in "TO":
        return from_items([stored], to_name(dtype), ())[()]
    return np.frombuffer(stored, dtype).copy()[0]


def from_items(items: list[bytes], name: str, shape: Sequence[int]) -> NDArray[Any]:
    """An array of the stored type "text" or "bytes"."""
    try:
        elements = [item.decode() for item in items] if name == "text" else items
    except UnicodeDecodeError as error:
        raise CorruptionError(f"an array of text holds bytes that are not text: {error}") from None
    return np.array(elements, dtype=to_numpy(name)).reshape(shape)
