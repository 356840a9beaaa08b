"""P1 and P2: gets through `chunkwell.lmdb` beside py-lmdb, warm and cold."""

import os
import random
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import Bench, Contender, Row

import chunkwell.lmdb
import lmdb

IMAGE_BYTES = 110_000
BATCH = 256
READER = {"readonly": True, "lock": False, "meminit": False, "max_spare_txns": 1}
IN_PLACE = "chunkwell on the LMDB file"


def write(module: Any, path: Path, keys: list[bytes], size: int) -> None:
    """Each value starts with its key, so that a reader can check it."""
    noise = random.Random(0).randbytes(size)
    with module.open(str(path), 1 << 40, sync=False) as env:
        for start in range(0, len(keys), 1000):
            with env.begin(write=True) as txn:
                for key in keys[start : start + 1000]:
                    txn.put(key, key + noise[len(key) :])
        env.sync(True)


def write_both(folder: Path, keys: list[bytes], size: int) -> tuple[Path, Path]:
    store, old = folder / f"store-{size}", folder / f"lmdb-{size}"
    write(chunkwell.lmdb, store, keys, size)
    write(lmdb, old, keys, size)
    return store, old


class Reader:
    """Opens an environment afresh for each round, as py-lmdb cannot have a file open twice."""

    current: Any = None

    def __init__(self, module: Any, path: Path, keys: list[bytes], **options: bool) -> None:
        self.module, self.path, self.keys, self.options = module, path, keys, READER | options

    @classmethod
    def close(cls) -> None:
        if cls.current is not None:
            cls.current.close()

    def open(self) -> None:
        Reader.current = self.module.open(str(self.path), **self.options)

    def warm_up(self) -> None:
        self.close()
        self.open()
        self.check(Reader.current.begin().cursor().getmulti(self.keys[:100]), self.keys[:100])
        self.get(len(self.keys))

    def cool_down(self) -> None:
        self.close()
        with (self.path / "data.mdb").open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        self.open()

    def get(self, count: int) -> None:
        env = Reader.current
        for key in self.keys[:count]:
            with env.begin() as txn:
                if not txn.get(key).startswith(key):
                    raise AssertionError(f"wrong value for {key!r}")

    def get_batches(self, count: int) -> None:
        for start in range(0, count, BATCH):
            keys = self.keys[start : start + BATCH]
            with Reader.current.begin() as txn:
                if self.module is lmdb:
                    self.check(txn.cursor().getmulti(keys), keys)
                else:
                    self.check(list(zip(keys, txn.get_many(keys), strict=True)), keys)

    @staticmethod
    def check(records: list[tuple[bytes, bytes]], keys: list[bytes]) -> None:
        if not all(value.startswith(key) for (_, value), key in zip(records, keys, strict=True)):
            raise AssertionError("wrong value in a batch")


def readers(store: Path, old: Path, keys: list[bytes]) -> dict[str, Reader]:
    return {
        "chunkwell": Reader(chunkwell.lmdb, store, keys),
        IN_PLACE: Reader(chunkwell.lmdb, old, keys),
        "py-lmdb": Reader(lmdb, old, keys),
        "py-lmdb, readahead=False": Reader(lmdb, old, keys, readahead=False),
    }


def judge(row: Row, times: float, *rows_of_peer: Row) -> Row:
    """Holds both kinds of file to py-lmdb's best time in `row` or `rows_of_peer`."""
    peer = min(
        measured.seconds
        for each in (row, *rows_of_peer)
        for name, measured in each.measured.items()
        if name.startswith("py-lmdb")
    )
    for name, file in (("chunkwell", "a store"), (IN_PLACE, "an LMDB file")):
        row.at_least(f"speed over py-lmdb on {file}", peer / row.measured[name].seconds, times)
    return row


def warm_gets(bench: Bench) -> Iterator[Row]:
    for size, count, reads in ((100, 1_000_000, 200_000), (IMAGE_BYTES, 2000, 20_000)):
        keys = [b"image-%09d" % i for i in range(bench.scaled(count, 100))]
        asked = random.Random(1).choices(keys, k=bench.scaled(reads, 100))
        contenders = {
            name: Contender(reader.get, reader.warm_up, len(asked))
            for name, reader in readers(*write_both(bench.folder, keys, size), asked).items()
        }
        work = f"Warm get in its own transaction, {size:,} B values"
        yield judge(bench.compare("P1", work, contenders), 1)
    Reader.close()


def cold_gets(bench: Bench) -> Iterator[Row]:
    rng, count = random.Random(2), bench.scaled(80, 20) * BATCH
    keys = [str(uuid.UUID(int=rng.getrandbits(128))).encode() for _ in range(count)]
    asked = rng.sample(keys, count // 20 // BATCH * BATCH)
    everyone = readers(*write_both(bench.folder, keys, IMAGE_BYTES), asked).items()
    singly = {name: Contender(it.get, it.cool_down, len(asked)) for name, it in everyone}
    batched = {name: Contender(it.get_batches, it.cool_down, len(asked)) for name, it in everyone}
    single = bench.compare("P2", "Cold get in its own transaction, 110,000 B values", singly)
    yield judge(single, 2.5)
    work = f"Cold get_many (py-lmdb: getmulti), {BATCH} a batch, per value"
    yield judge(bench.compare("P2", work, batched), 3, single)
    Reader.close()
