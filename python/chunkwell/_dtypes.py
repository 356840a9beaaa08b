"""Element types: NumPy's, the names that a store knows them by, and casting to them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from chunkwell._errors import CorruptionError, InvalidError, UnsupportedError, WrongTypeError

TEXT = np.dtypes.StringDType()


def to_numpy(name: str) -> np.dtype[Any]:
    """NumPy's type for the stored type `name`."""
    if name == "text":
        return TEXT
    if name == "bytes":
        return np.dtype(object)
    if name == "bfloat16":
        try:
            import ml_dtypes  # noqa: F401 (it registers the name with NumPy)
        except ImportError:
            raise UnsupportedError("NumPy has no bfloat16 of its own; install ml_dtypes") from None
    return np.dtype(name)


def to_name(dtype: DTypeLike) -> str:
    """The stored type for anything that names a NumPy type. Byte order does not matter."""
    if isinstance(dtype, str) and dtype in ("text", "bfloat16"):
        return dtype
    try:
        known = np.dtype(dtype)
    except (TypeError, ValueError) as error:
        raise WrongTypeError(f"{dtype!r} is not a type: {error}") from None
    kind, size = known.kind, known.itemsize
    if kind == "T" and hasattr(known, "na_object"):
        raise WrongTypeError("cannot store text with missing values; fill them in first")
    if kind == "T" or (kind, size) == ("U", 0):
        return "text"
    if kind == "O" or (kind, size) == ("S", 0):
        return "bytes"
    if known.names is not None or known.subdtype is not None:
        raise WrongTypeError(f"cannot store the compound type {known}; store an array per field")
    if kind in "SU" or known.type is np.void:
        return f"{kind}{size // 4 if kind == 'U' else size}"
    return known.name


def infer(data: Any) -> tuple[NDArray[Any], str]:
    """`data` as an array, and the type to store it as.

    Python strings and bytes get a type of any length, so that longer ones can follow.
    """
    array = _converted(data, None)
    if array.dtype.kind in "SU" and not hasattr(data, "dtype"):
        array = _converted(data, np.dtype(object))
    if array.dtype.kind == "O" and array.size and all(isinstance(x, str) for x in array.flat):
        return array, "text"
    return array, to_name(array.dtype)


def castable(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """`value` as an array of `dtype`, or of numbers that cast to it without fail."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and dtype.kind in "biufc":
        return np.asarray(value)
    array = _converted(value, dtype)
    if dtype.kind == "O":
        for item in array.flat:
            if not isinstance(item, bytes):
                raise WrongTypeError(f"an array of bytes cannot hold {type(item).__name__}")
    return array


def _converted(value: Any, dtype: np.dtype[Any] | None) -> NDArray[Any]:
    try:
        return np.asarray(value, dtype=dtype)
    except TypeError as error:
        raise WrongTypeError(str(error)) from error
    except ValueError as error:
        raise InvalidError(str(error)) from error


def fill_bytes(value: Any, dtype: np.dtype[Any]) -> bytes:
    """The stored form of one element."""
    item = castable(value, dtype).astype(dtype)
    if item.ndim != 0:
        raise InvalidError(f"fill_value must be one element, not shape {item.shape}")
    if dtype.kind in "TO":
        element = item[()]
        return element.encode() if isinstance(element, str) else bytes(element)
    return item.tobytes()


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
