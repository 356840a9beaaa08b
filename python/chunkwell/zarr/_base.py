"""What the two Zarr stores share: byte ranges, and the calls that follow from others."""

import asyncio
import builtins
from collections.abc import AsyncIterator, Iterable
from typing import Literal

from zarr.abc.store import (
    ByteRequest,
    OffsetByteRequest,
    RangeByteRequest,
    Store,
    SuffixByteRequest,
)
from zarr.core.buffer import Buffer, BufferPrototype, default_buffer_prototype

from chunkwell._errors import InvalidError, ReadOnlyError, UnsupportedError, WrongTypeError

_WHOLE = slice(None)


def to_slice(byte_range: ByteRequest | None) -> slice:
    """The part of a value that zarr asks for."""
    match byte_range:
        case None:
            return _WHOLE
        case RangeByteRequest(start=start, end=end) if min(start, end) >= 0:
            return slice(start, end)
        case OffsetByteRequest(offset=offset) if offset >= 0:
            return slice(offset, None)
        case SuffixByteRequest(suffix=suffix) if suffix >= 0:
            return slice(-suffix, None) if suffix else slice(0)
        case RangeByteRequest() | OffsetByteRequest() | SuffixByteRequest():
            raise InvalidError(f"a byte range cannot be negative, as {byte_range} is")
    # zarr's test suite expects these words.
    raise WrongTypeError(f"Unexpected byte_range, got {byte_range!r}")


def to_buffer(data: bytes | memoryview | None, prototype: BufferPrototype | None) -> Buffer | None:
    """A value, if there is one, in the kind of buffer that zarr asks for."""
    if data is None:
        return None
    return (prototype or default_buffer_prototype()).buffer.from_bytes(data)


class Base(Store):
    """A store that can be listed, and whose refusal to write is a `ReadOnlyError`."""

    @property
    def supports_listing(self) -> bool:
        return True

    # The first releases of zarr 3.1 demand these two, and use neither.
    @property
    def supports_partial_writes(self) -> Literal[False]:
        """False: a value is written whole."""
        return False

    async def set_partial_values(self, key_start_values: Iterable[object]) -> None:
        """Raises `UnsupportedError`."""
        raise UnsupportedError("a value cannot be changed in part; set the whole of it")

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> builtins.list[Buffer | None]:
        return await asyncio.gather(*(self.get(key, prototype, part) for key, part in key_ranges))

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")

    def _check_writable(self) -> None:
        try:
            super()._check_writable()
        except ValueError as refusal:
            raise ReadOnlyError(str(refusal)) from None
