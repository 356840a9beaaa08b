"""Makes a call that takes several native steps see one state, or change it atomically."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import SupportsIndex

from chunkwell._errors import InvalidError, WrongTypeError
from chunkwell._native import Source


def steady(source: Source) -> Source:
    """A source that shows what `source` does now, whatever others commit."""
    return source if source.is_transaction else source.pin()


@contextmanager
def writing(source: Source) -> Iterator[Source]:
    """The transaction that `source` is, or a new one that ends in a deferred commit."""
    if source.is_transaction:
        yield source
        return
    txn = source.begin(None, False)
    try:
        yield txn
        txn.commit()
    finally:
        txn.close()


@contextmanager
def all_or_nothing(txn: Source) -> Iterator[None]:
    """Aborts `txn` if the block stops half-way, so that half a write cannot be committed."""
    try:
        yield
    except BaseException:
        txn.fail()
        raise


def natural(name: str, value: SupportsIndex, least: int = 0, bits: int = 63) -> int:
    """`value` as an int from `least` to below `2**bits`."""
    try:
        number = operator.index(value)
    except TypeError:
        raise WrongTypeError(f"{name} must be an integer, not {value!r}") from None
    if not least <= number < 1 << bits:
        raise InvalidError(f"{name} must be from {least} to 2**{bits} - 1, not {number}")
    return number
