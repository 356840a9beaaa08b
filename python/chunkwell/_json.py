"""Python values as JSON text and back, exactly.

What JSON lacks is an object with one key, which starts with `$`. `docs/format.md` lists them.
"""

import json
import math
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from chunkwell import _dtypes
from chunkwell._errors import CorruptionError, InvalidError, WrongTypeError
from chunkwell._tensors import from_tensor, is_tensor

MAX_DEPTH = 100
"""The most lists and dicts that may lie inside one another."""

_AS_THEY_ARE = frozenset({type(None), bool, int, str})
_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"))


def dumps(value: Any) -> str:
    """The text that `loads` turns into a value equal to `value`. Anything else is refused."""
    plain = _plain(value, MAX_DEPTH)
    try:
        text = _ENCODER.encode(plain)
        text.encode()
    except UnicodeEncodeError:
        # A file's name may hold lone surrogates. Escapes keep them, unless two make a pair.
        text = json.dumps(plain, separators=(",", ":"))
        if json.loads(text) != plain:
            raise InvalidError("cannot store text that holds a pair of surrogates") from None
    except ValueError as error:
        raise InvalidError(f"cannot store it as JSON: {error}") from None
    return text


def loads(text: str | bytes) -> Any:
    """The value that `text` stands for."""
    try:
        text = text if isinstance(text, str) else text.decode()
        return (_TAGGED if '"$' in text else _UNTAGGED).decode(text)
    except (ValueError, TypeError, ArithmeticError, AttributeError, RecursionError) as error:
        raise CorruptionError(f"an array of JSON holds something else: {error}") from None


def _plain(value: Any, depth: int) -> Any:
    """`value` in JSON's own types."""
    if type(value) in _AS_THEY_ARE:
        return value
    if is_tensor(value):
        value = from_tensor(value)
    if isinstance(value, np.ndarray | np.generic):
        return _plain_numpy(value, depth)
    if not isinstance(value, list | tuple | Mapping):
        return _plain_scalar(value)
    if depth == 0:
        raise InvalidError(f"the value contains itself, or is nested more than {MAX_DEPTH} deep")
    if not isinstance(value, Mapping):
        items = [_plain(item, depth - 1) for item in value]
        return items if isinstance(value, list) else {"$tuple": items}
    keys = list(value)
    if all(isinstance(key, str) for key in keys) and not (len(keys) == 1 and keys[0][:1] == "$"):
        return {key: _plain(item, depth - 1) for key, item in value.items()}
    return {"$map": [[_plain(key, depth - 1), _plain(value[key], depth - 1)] for key in keys]}


def _plain_numpy(value: Any, depth: int) -> Any:
    dtype = value.dtype
    if _dtypes.is_extended(dtype):
        raise WrongTypeError(f"cannot store {dtype} exactly")
    if dtype.names is not None:
        return _plain({name: value[name] for name in dtype.names}, depth)
    if dtype.kind in "OT" or np.ma.is_masked(value):
        return _plain(value.tolist(), depth)
    if isinstance(value, np.ndarray):
        name = _dtypes.to_name(dtype)
        raw = np.asarray(value, _dtypes.to_numpy(name)).tobytes()
        return {"$array": [name, list(value.shape), b64encode(raw).decode()]}
    if dtype.kind in "mM":
        unit, multiple = np.datetime_data(dtype)
        unit = unit if multiple == 1 else f"{multiple}{unit}"
        return {f"${dtype.type.__name__}": [int(value.astype(np.int64)), unit]}
    return _plain_scalar(value.item())


def _plain_scalar(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$float": json.dumps(value)}
    if isinstance(value, int | str):
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        return {"$bytes": b64encode(bytes(value)).decode()}
    if isinstance(value, complex):
        return {"$complex": [_plain_scalar(value.real), _plain_scalar(value.imag)]}
    if isinstance(value, Decimal | UUID):
        return {"$decimal" if isinstance(value, Decimal) else "$uuid": str(value)}
    if isinstance(value, date | time | timedelta):
        return _plain_time(value)
    kind = type(value).__name__
    raise WrongTypeError(f"cannot store {kind}; turn it into bytes, text, numbers or an array")


def _plain_time(value: Any) -> Any:
    # Those of pandas have nanoseconds, and may be NaT.
    if hasattr(value, "to_numpy") and getattr(value, "tzinfo", None) is None:
        return _plain_numpy(value.to_numpy(), 0)
    if getattr(value, "nanosecond", 0):
        raise WrongTypeError("cannot store a time with both nanoseconds and a zone; drop one")
    if isinstance(value, timedelta):
        return {"$timedelta": [value.days, value.seconds, value.microseconds]}
    if isinstance(value, datetime):
        key = getattr(value.tzinfo, "key", None)
        return {"$datetime": value.isoformat() + (f"[{key}]" if key else "")}
    if isinstance(value, time) and value.tzinfo is not None and value.utcoffset() is None:
        raise WrongTypeError("cannot store a time of day whose zone has no fixed offset")
    return {"$date" if isinstance(value, date) else "$time": value.isoformat()}


def _datetime(text: str) -> datetime:
    moment, _, zone = text.partition("[")
    value = datetime.fromisoformat(moment)
    if zone:
        # The offset alone gives the same instant.
        with suppress(ZoneInfoNotFoundError, OverflowError):
            return value.astimezone(ZoneInfo(zone[:-1]))
    return value


def _map(pairs: list[list[Any]]) -> Any:
    with suppress(TypeError):
        if len(mapping := {key: value for key, value in pairs}) == len(pairs):  # noqa: C416
            return mapping
    return [tuple(pair) for pair in pairs]


def _array(parts: list[Any]) -> Any:
    name, shape, raw = parts
    return np.frombuffer(b64decode(raw), _dtypes.to_numpy(name)).reshape(shape).copy()


_TAGS: dict[str, Callable[[Any], Any]] = {
    "$array": _array,
    "$bytes": b64decode,
    "$complex": lambda parts: complex(*parts),
    "$date": date.fromisoformat,
    "$datetime": _datetime,
    "$datetime64": lambda parts: np.int64(parts[0]).view(f"M8[{parts[1]}]"),
    "$decimal": Decimal,
    "$float": float,
    "$map": _map,
    "$time": time.fromisoformat,
    "$timedelta": lambda parts: timedelta(*parts),
    "$timedelta64": lambda parts: np.int64(parts[0]).view(f"m8[{parts[1]}]"),
    "$tuple": tuple,
    "$uuid": UUID,
}


def _untag(members: dict[str, Any]) -> Any:
    if len(members) == 1:
        ((tag, value),) = members.items()
        if tag in _TAGS:
            return _TAGS[tag](value)
    return members


_TAGGED, _UNTAGGED = json.JSONDecoder(object_hook=_untag), json.JSONDecoder()
