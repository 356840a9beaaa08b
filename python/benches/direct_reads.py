"""D1: cold batches past the page cache, beside those through it and beside py-lmdb."""

import random
import uuid
from collections.abc import Iterator
from functools import partial
from typing import Any

from harness import Bench, Contender, Row
from lmdb_gets import BATCH, IMAGE_BYTES, Reader, write_both

import chunkwell as cw
import lmdb


class StoreReader(Reader):
    """Reads through `chunkwell.open`, with `io` as its one option."""

    def open(self) -> None:
        Reader.current = self.module(self.path)

    def get_batches(self, count: int) -> None:
        for start in range(0, count, BATCH):
            keys = self.keys[start : start + BATCH]
            self.check(list(zip(keys, Reader.current.get_many(keys), strict=True)), keys)


def cold_batches(bench: Bench) -> Iterator[Row]:
    rng, count = random.Random(2), bench.scaled(80, 20) * BATCH
    keys = [str(uuid.UUID(int=rng.getrandbits(128))).encode() for _ in range(count)]
    asked = rng.sample(keys, count // 20 // BATCH * BATCH)
    store, old = write_both(bench.folder, keys, IMAGE_BYTES)
    readers: dict[str, Any] = {
        "chunkwell": StoreReader(partial(cw.open, io="direct"), store, asked),
        "chunkwell, cached": StoreReader(partial(cw.open, io="cached"), store, asked),
        "py-lmdb": Reader(lmdb, old, asked),
        "py-lmdb, readahead=False": Reader(lmdb, old, asked, readahead=False),
    }
    contenders = {
        name: Contender(it.get_batches, it.cool_down, len(asked)) for name, it in readers.items()
    }
    work = f"Cold get_many, {BATCH} a batch, 110,000 B values, direct, per value"
    row = bench.compare("D1", work, contenders)
    cpu = row.measured["chunkwell"].cpu_seconds / row.measured["chunkwell, cached"].cpu_seconds
    yield row.ahead(10).at_most("CPU time over that of cached reads", cpu, 0.33)
    Reader.close()
