"""Arguments as py-lmdb takes them: `None` means the default, and numbers must fit a C type."""

import operator
from typing import SupportsIndex

INT_MAX = 2**31 - 1
SIZE_MAX = 2**64 - 1


def flag(value: object, default: bool) -> bool:
    return default if value is None else bool(value)


def number(name: str, value: SupportsIndex | None, default: int, limit: int = INT_MAX) -> int:
    if value is None:
        return default
    whole = operator.index(value)
    if not 0 <= whole <= limit:
        raise OverflowError(f"{name} must be between 0 and {limit}, not {whole}")
    return whole


def size(value: float | None, default: int) -> int:
    """A map size. Scripts write `1e12` or multiply by 1.5, so it may be a float."""
    whole = int(value) if isinstance(value, float) else value
    return number("map_size", whole, default, SIZE_MAX)
