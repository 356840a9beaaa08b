"""The options of a remote store."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

from chunkwell._access import natural
from chunkwell._errors import InvalidError, WrongTypeError
from chunkwell._native import parse_size

StorageOptions: TypeAlias = Mapping[str, str | bool | int | float | os.PathLike[str] | None]


class Remote(NamedTuple):
    """How remote stores are reached and cached. Pickles carry it to other processes."""

    storage_options: tuple[tuple[str, str], ...] = ()
    cache_dir: Path | None = None
    cache_size: int | None = None

    def __repr__(self) -> str:
        return "<the options of a remote store>"


def remote_of(
    storage_options: StorageOptions | None,
    cache_dir: str | bytes | os.PathLike[str] | os.PathLike[bytes] | None,
    cache_size: int | str | None,
) -> Remote:
    """Checks the arguments. No message quotes an option's value."""
    if not isinstance(storage_options, Mapping | None):
        raise WrongTypeError(
            f"storage_options must be a dict, not {type(storage_options).__name__}"
        )
    if not isinstance(cache_dir, str | bytes | os.PathLike | None):
        raise WrongTypeError(f"cache_dir must be a path, not {type(cache_dir).__name__}")
    given = (storage_options or {}).items()
    return Remote(
        tuple((key, _text(key, value)) for key, value in given if value is not None),
        None if cache_dir is None else Path(os.fsdecode(cache_dir)).absolute(),
        None if cache_size is None else _size(cache_size),
    )


def _text(key: object, value: object) -> str:
    if not isinstance(key, str) or not isinstance(value, str | int | float | os.PathLike):
        raise WrongTypeError(
            f"the storage option {key!r} must be text, a number or a bool, "
            f"not {type(value).__name__}"
        )
    return str(value).lower() if isinstance(value, bool) else str(value)


def _size(size: int | str) -> int:
    if not isinstance(size, str):
        return natural("cache_size", size)
    if (parsed := parse_size(size)) is None:
        raise InvalidError(f"cache_size must be bytes, or text such as '20GB', not {size!r}")
    return parsed
