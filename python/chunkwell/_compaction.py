"""What `Store.compact` returns."""

from typing import Any

from chunkwell._display import quoted


class Compaction(int):
    """The bytes that a compaction gave back to the disk: an `int` that also says what stayed."""

    freed_bytes: int
    """The disk space that was given back, which is also the number itself."""
    moved_bytes: int
    """The bytes of values and nodes that were written again elsewhere."""
    file_bytes: int
    """The file's length afterwards."""
    disk_bytes: int
    """The disk space that it takes afterwards, which is less if it has holes."""
    tag_bytes: int
    """Old data that stays because a tag sees it."""
    reader_bytes: int
    """Old data that stays only because a reader sees it."""
    blocked_bytes: int
    """Free space that stays inside the file, because a tag or a reader sees data after it."""
    tags: list[str]
    """The tags that keep old data, or keep data in place."""
    readers: list[int]
    """The commits of the readers that do so."""
    lacked_room: bool
    """Whether the disk was too full to move all that was worth moving."""

    __str__ = int.__repr__

    def __repr__(self) -> str:
        figures = ((name, it) for name, it in vars(self).items() if it and name != "freed_bytes")
        kept = "".join(f" {name}={quoted(value)}" for name, value in figures)
        return f"<chunkwell.Compaction gave back {self:,} bytes;{kept}>"


def compaction(fields: dict[str, Any]) -> Compaction:
    """From what the native code reports."""
    result = Compaction(fields["freed_bytes"])
    vars(result).update(fields)
    return result
