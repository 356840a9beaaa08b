"""Makes a call that takes several native steps see one state, or change it atomically."""

import operator
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import SupportsIndex

from chunkwell._errors import InvalidError, WrongTypeError
from chunkwell._native import Source, Writing

_BEGUN: ContextVar[tuple[weakref.ref[Source], ...]] = ContextVar("transactions", default=())
"""Follows a thread's calls into the event loops and executors that it waits for."""


def steady(source: Source) -> Source:
    """A source that shows what `source` does now, whatever others commit."""
    return source if source.is_transaction else source.pin()


def writing(source: Source, *, revocable: bool = False) -> Writing:
    """Gives the transaction that `source` is, or a new one that ends in a deferred commit.

    Other threads that share the transaction wait until the block ends. The block may itself be
    waiting for them, so after a second without a call it lets them read, and write if `revocable`.

    Use it directly in a `with`: inside a generator, Ctrl-C could leave it entered.
    """
    return Writing(source, revocable)


def note_begun(txn: Source) -> None:
    """Records that the caller, and whatever runs on its behalf, is inside the transaction."""
    still_open = [ref for ref in _BEGUN.get() if (other := ref()) and not other.closed]
    _BEGUN.set((*still_open, weakref.ref(txn)))


def is_inside_transaction(path: Path) -> bool:
    """Whether this code runs on behalf of a caller that has a transaction open on the file."""
    for ref in _BEGUN.get():
        with suppress(OSError):
            if (txn := ref()) and txn.is_open_here and os.path.samefile(txn.path, path):
                return True
    return False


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
