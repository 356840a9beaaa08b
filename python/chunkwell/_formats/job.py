"""What the handler of a format is given, and where it notes what it has done."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

from chunkwell._store import Snapshot, Transaction


@dataclass
class Job:
    """One conversion."""

    format: str
    current: str
    """The file that an error would name."""
    _: KW_ONLY
    total: int = 0
    """The bytes expected."""
    done: int = 0
    entries: int = 0
    arrays: int = 0
    records: dict[str, int] = field(default_factory=dict)
    """The length of each set of records, by path."""
    skipped: list[tuple[bytes, str]] = field(default_factory=list)

    def skip(self, name: str, reason: str) -> None:
        """Notes that something was left out."""
        self.skipped.append((name.encode(errors="surrogateescape"), reason))

    def counts(self) -> tuple[int, int, int, list[tuple[str, int]], list[tuple[bytes, str]]]:
        """The summary, as the native module takes it."""
        return self.entries, self.arrays, self.done, list(self.records.items()), self.skipped


@dataclass
class ImportJob(Job):
    """Files to add to a transaction, which the handler leaves open."""

    paths: list[str]
    within: Sequence[Path]
    """Each path from the folder or pattern through which it was found."""
    default_name: str
    txn: Transaction
    name: str | None
    codec: str | None
    skip_unsupported: bool

    def codec_for(self, source_is_compressed: bool) -> str | None:
        """The codec that was asked for, or else zstd for a compressed source."""
        codec = self.codec or ("zstd" if source_is_compressed else "none")
        return None if codec == "none" else codec


@dataclass
class ExportJob(Job):
    """A snapshot to write as a file or a folder at `path`, a hidden name."""

    snapshot: Snapshot
    name: str | None
    path: str
