"""Times contenders in turn, and records their memory and disk traffic."""

import contextlib
import gc
import os
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROUND_SECONDS = 0.05


@dataclass
class Contender:
    """`run(n)` does the work `n` times. `before` prepares each round, outside the clock."""

    run: Callable[[int], Any]
    before: Callable[[], Any] = lambda: None
    operations: int | None = None
    """How many make a round. By default, as many as take about `ROUND_SECONDS`."""
    file_bytes: int | None = None


@dataclass
class Measured:
    """What one contender cost. Times and traffic are for one operation."""

    samples: list[float] = field(default_factory=list)
    cpu_samples: list[float] = field(default_factory=list)
    peak_memory_bytes: int = 0
    """The most that the resident size grew within a round."""
    read_bytes: float = 0
    written_bytes: float = 0
    file_bytes: int | None = None

    @property
    def seconds(self) -> float:
        return statistics.median(self.samples)

    @property
    def cpu_seconds(self) -> float:
        return statistics.median(self.cpu_samples)


@dataclass
class Row:
    """One piece of work, done by every contender."""

    id: str
    work: str
    measured: dict[str, Measured]
    checks: list[dict[str, Any]] = field(default_factory=list)
    unit: str | None = None
    """The unit of samples that are not seconds."""

    def ratio(self, *peers: str) -> float:
        """How many times faster Chunkwell is than the best of `peers`, or of all but NumPy."""
        others = [name for name in self.measured if not name.startswith(("chunkwell", "numpy"))]
        names = [name for name in self.measured if name.startswith(peers)] if peers else others
        best = min(self.measured[name].seconds for name in names)
        return best / self.measured["chunkwell"].seconds

    def at_least(self, what: str, value: float, target: float) -> "Row":
        return self._check(f"{what} at least {target}", value, value >= target)

    def at_most(self, what: str, value: float, target: float) -> "Row":
        return self._check(f"{what} at most {target}", value, value <= target)

    def _check(self, target: str, value: float, met: bool) -> "Row":
        self.checks.append({"target": target, "measured": round(value, 3), "met": bool(met)})
        return self

    def as_json(self) -> dict[str, Any]:
        """The row as the results file holds it, with Chunkwell first."""
        unit, per_second = ("ms", 1e3) if self.measured["chunkwell"].seconds > 1e-3 else ("us", 1e6)
        if self.unit is not None:
            unit, per_second = self.unit, 1
        results = [
            {
                "name": name,
                "value": round(it.seconds * per_second, 3),
                "low": round(min(it.samples) * per_second, 3),
                "high": round(max(it.samples) * per_second, 3),
                "cpu_share": round(it.cpu_seconds / it.seconds, 3),
                "peak_memory_bytes": it.peak_memory_bytes,
                "bytes_read": round(it.read_bytes),
                "bytes_written": round(it.written_bytes),
                **({} if it.file_bytes is None else {"file_bytes": it.file_bytes}),
            }
            for name, it in sorted(self.measured.items(), key=lambda pair: pair[0] != "chunkwell")
        ]
        about = {"id": self.id, "work": self.work, "unit": unit, "lower_is_better": True}
        return {**about, "results": results, "checks": self.checks}

    def ahead(self, times: float = 1) -> "Row":
        return self.at_least("speed over the best peer", self.ratio(), times)


@dataclass
class Bench:
    """The settings of a run."""

    folder: Path
    scale: float
    rounds: int

    def scaled(self, count: int, least: int = 1) -> int:
        return max(int(count * self.scale), least)

    def compare(self, id: str, work: str, contenders: dict[str, Contender]) -> Row:
        """Alternates the contenders for `rounds` rounds."""
        os.sync()
        counts = {name: it.operations or calibrate(it) for name, it in contenders.items()}
        measured = {name: Measured(file_bytes=it.file_bytes) for name, it in contenders.items()}
        turns, shuffler = list(contenders.items()), random.Random(0)
        for _ in range(self.rounds):
            # Each meets the memory that another has just freed, so who follows whom must vary.
            shuffler.shuffle(turns)
            for name, contender in turns:
                contender.before()
                with self._measuring(measured[name], counts[name]):
                    contender.run(counts[name])
        return Row(id, work, measured)

    @contextlib.contextmanager
    def _measuring(self, into: Measured, operations: int) -> Iterator[None]:
        with contextlib.suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")  # Starts this process's peak afresh.
        before = usage()
        gc.disable()
        cpu, began = time.process_time(), time.perf_counter()
        yield
        into.samples.append((time.perf_counter() - began) / operations)
        into.cpu_samples.append((time.process_time() - cpu) / operations)
        gc.enable()
        after, share = usage(), operations * self.rounds
        into.peak_memory_bytes = max(into.peak_memory_bytes, after["VmHWM"] - before["VmRSS"])
        into.read_bytes += (after["read_bytes"] - before["read_bytes"]) / share
        into.written_bytes += (after["write_bytes"] - before["write_bytes"]) / share


def calibrate(contender: Contender) -> int:
    """The operations that fill a round. Finding out also warms the contender up."""
    operations = 1
    while True:
        contender.before()
        began = time.perf_counter()
        contender.run(operations)
        seconds = time.perf_counter() - began
        if seconds > ROUND_SECONDS / 2 and (operations > 1 or seconds > ROUND_SECONDS * 4):
            return max(round(operations * ROUND_SECONDS / seconds), 1)
        operations *= 2


def usage(process: int | str = "self") -> dict[str, int]:
    """A process's memory and disk traffic, in bytes. Only Linux tells; elsewhere all are zero."""
    found = dict.fromkeys(("VmHWM", "VmRSS", "read_bytes", "write_bytes"), 0)
    if sys.platform == "linux":
        for file, unit in (("status", 1024), ("io", 1)):
            for line in Path(f"/proc/{process}/{file}").read_text().splitlines():
                name, _, value = line.partition(":")
                if name in found:
                    found[name] = int(value.split()[0]) * unit
    return found
