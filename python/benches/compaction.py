"""V3: deleting half a store and getting the space back, in place and by a copy."""

import contextlib
import os
import random
import shutil
import threading
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness import Bench, Measured, Row
from lmdb_gets import IMAGE_BYTES, write_both

import chunkwell as cw
import lmdb

MB = 1e6


def disk_use(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_blocks * 512 if path.is_file() else 0
    return total


def watch(folder: Path, work: Callable[[], object]) -> tuple[int, int, int]:
    """The disk use before `work`, at its peak and afterwards."""
    os.sync()
    seen, done = [disk_use(folder)], threading.Event()

    def sample() -> None:
        while not done.wait(0.001):
            seen.append(disk_use(folder))

    sampler = threading.Thread(target=sample)
    sampler.start()
    work()
    done.set()
    sampler.join()
    return seen[0], max(seen), disk_use(folder)


def replace_with_copy(path: Path, copy: Callable[[Path], object]) -> None:
    new = path.with_name("copy")
    copy(new)
    with new.open("rb") as file:
        os.fsync(file.fileno())
    new.replace(path)


def half_deleted(bench: Bench) -> Iterator[Row]:
    rng, count = random.Random(3), bench.scaled(10_000, 100)
    keys = [str(uuid.UUID(int=rng.getrandbits(128))).encode() for _ in range(count)]
    deleted = rng.sample(keys, count // 2)
    store_path, lmdb_path = write_both(bench.folder, keys, IMAGE_BYTES)
    folder = bench.folder / "watched"
    folder.mkdir()
    path, figures = folder / "data", {}

    for name in ("chunkwell", "chunkwell, by a copy"):
        shutil.copyfile(store_path / "data.mdb", path)
        with cw.open(path, "r+") as store:
            with store.write() as txn:
                for key in deleted:
                    del txn[key]
            by_copy = partial(replace_with_copy, path, store.copy_to)
            figures[name] = watch(folder, store.compact if name == "chunkwell" else by_copy)
        with cw.open(path) as store:
            assert store.check()["entries"] == count - len(deleted)
        path.unlink()

    (lmdb_path / "data.mdb").rename(path)
    with lmdb.open(str(path), subdir=False, lock=False, map_size=1 << 40) as env:
        with env.begin(write=True) as old:
            for key in deleted:
                old.delete(key)
        figures["py-lmdb, by a compacting copy"] = watch(
            folder, lambda: replace_with_copy(path, lambda new: env.copy(str(new), compact=True))
        )

    def row(when: str, index: int) -> Row:
        work = f"Delete a random half of {count:,} values of 110 KB, and compact: disk use {when}"
        measured = {name: Measured([it[index] / MB], [0]) for name, it in figures.items()}
        return Row("V3", work, measured, unit="MB")

    before, peak, after = figures["chunkwell"]
    dense = figures["chunkwell, by a copy"][2]
    yield row("afterwards", 2).at_most("over a dense copy's", after / dense, 1.05)
    yield row("at its peak", 1).at_most("MiB over what it was", (peak - before) / 2**20, 64)
