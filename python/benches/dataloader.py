"""P3: cold, shuffled batches of 110 KB values through PyTorch's DataLoader."""

import multiprocessing
import os
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from harness import Bench, Measured, Row, usage
from torch.utils.data import DataLoader

import chunkwell as cw
import lmdb

VALUE_BYTES = 110_000
BATCH, WORKERS = 64, 2


def decode(key: bytes, value: Any) -> int:
    """Stands in for a decoder: touches every cache line, and checks that the value is the key's."""
    assert len(value) == VALUE_BYTES and value[: len(key)] == key
    return int(np.frombuffer(value, "u1")[::64].sum())


class LmdbDataset:
    """LMDB as dataset code uses it: a list of keys, and an environment opened in each worker."""

    def __init__(self, path: Path, keys: list[bytes], readahead: bool) -> None:
        self.path, self.keys, self.readahead = path, keys, readahead
        self.txn: Any = None

    def __getitem__(self, index: int) -> int:
        if self.txn is None:
            env = lmdb.open(str(self.path), readonly=True, lock=False, readahead=self.readahead)
            self.txn = env.begin(buffers=True)
        return decode(self.keys[index], self.txn.get(self.keys[index]))


def build(folder: Path, count: int) -> list[bytes]:
    rng = np.random.default_rng(0)
    keys = [str(uuid.UUID(bytes=rng.bytes(16))).encode() for _ in range(count)]
    noise = rng.bytes(VALUE_BYTES)
    env = lmdb.open(str(folder / "lmdb"), map_size=count * VALUE_BYTES * 2 + (64 << 20))
    with env, cw.open(folder / "data.cw", "x") as store:
        for start in range(0, count, 1000):
            with env.begin(write=True) as theirs, store.write() as ours:
                for key in keys[start : start + 1000]:
                    ours[key] = value = key + noise[len(key) :]
                    theirs.put(key, value)
    return sorted(keys)


def drop_from_cache(path: Path) -> None:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Starter:
    """Holds each worker back until all have started, which keeps start-up out of the time."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("fork")
        self.ready, self.go = context.Barrier(WORKERS + 1), context.Event()

    def __call__(self, _worker: int) -> None:
        self.ready.wait()
        self.go.wait()


def cpu_seconds(workers: list[int]) -> float:
    """Of this process and its workers."""
    stats = [Path(f"/proc/{pid}/stat").read_text().rsplit(") ")[-1].split() for pid in workers]
    ticks = sum(int(fields[11]) + int(fields[12]) for fields in stats)
    return time.process_time() + ticks / os.sysconf("SC_CLK_TCK")


def epoch(data: Any, indices: list[int], into: Measured, rounds: int) -> None:
    starter = Starter()
    loader = DataLoader(
        data,
        BATCH,
        sampler=indices,
        num_workers=WORKERS,
        worker_init_fn=starter,
        collate_fn=list,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    batches = iter(loader)
    starter.ready.wait()
    workers = [child.pid or 0 for child in multiprocessing.active_children()]
    before = [usage(pid) for pid in workers]
    cpu, began = cpu_seconds(workers), time.perf_counter()
    starter.go.set()
    assert sum(len(batch) for batch in batches) == len(indices)
    into.samples.append((time.perf_counter() - began) / len(indices))
    into.cpu_samples.append((cpu_seconds(workers) - cpu) / len(indices))
    for old, new in zip(before, map(usage, workers), strict=True):
        into.peak_memory_bytes = max(into.peak_memory_bytes, new["VmHWM"] - old["VmRSS"])
        into.read_bytes += (new["read_bytes"] - old["read_bytes"]) / len(indices) / rounds


def cold_batches(bench: Bench) -> Iterator[Row]:
    count = bench.scaled(40_000, 20 * BATCH * WORKERS)
    keys = build(bench.folder, count)
    ours, theirs = bench.folder / "data.cw", bench.folder / "lmdb" / "data.mdb"
    contenders = {
        "chunkwell": (ours, lambda: cw.Dataset(cw.open(ours), decode)),
        "py-lmdb": (theirs, lambda: LmdbDataset(theirs.parent, keys, True)),
        "py-lmdb, no read-ahead": (theirs, lambda: LmdbDataset(theirs.parent, keys, False)),
    }
    measured = {name: Measured(file_bytes=it[0].stat().st_size) for name, it in contenders.items()}
    for seed in range(bench.rounds):
        # A twentieth of the file stands in for data that is far larger than memory.
        indices = list(cw.Sampler(count, seed))[: count // 20]
        for name, (path, dataset) in contenders.items():
            drop_from_cache(path)
            epoch(dataset(), indices, measured[name], bench.rounds)
    row = Row("P3", f"one cold 110 KB sample of {count:,}, DataLoader with 2 workers", measured)
    growth = measured["chunkwell"].peak_memory_bytes / (BATCH * VALUE_BYTES)
    yield row.ahead(2.5).at_most("a worker's growth in memory, in batches", growth, 4)
