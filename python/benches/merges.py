"""J1: joining four shards with `merge`, beside copying their bytes into one file and syncing it."""

import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from harness import Bench, Contender, Row

import chunkwell as cw

SHARDS, SHARD_BYTES = 4, 128 << 20
Fill = Callable[[cw.Store, int, int], None]


def values(length: int, interleaved: bool, store: cw.Store, shard: int, size: int) -> None:
    count, value = size // (length + 20), os.urandom(length)
    numbers = (at * SHARDS + shard if interleaved else shard * count + at for at in range(count))
    store.update((b"%012d" % number, value) for number in numbers)


def array(codec: str | None, extra_rows: int, store: cw.Store, shard: int, size: int) -> None:
    """Normal numbers rounded to two decimals, which zstd halves."""
    rows = max(size * (2 if codec else 1) >> 20, 1) * 1024 + extra_rows
    data = np.random.default_rng(shard).standard_normal((rows, 256), "f4").round(2)
    store.create_array("x", data=data, codec=codec)


CONTENTS: dict[str, Fill] = {
    "110 KB values": partial(values, 110_000, False),
    "a raw array": partial(array, None, 0),
    "a zstd array, in whole blocks": partial(array, "zstd", 0),
    "a zstd array, ending within a block": partial(array, "zstd", 1),
    "100 B values, a range of keys in each": partial(values, 100, False),
    "100 B values, with interleaved keys": partial(values, 100, True),
}


def concatenate(out: Path, shards: list[Path]) -> None:
    with out.open("wb") as joined:
        for shard in shards:
            with shard.open("rb") as file:
                shutil.copyfileobj(file, joined, 1 << 20)
        joined.flush()
        os.fsync(joined.fileno())


def four_shards(bench: Bench) -> Iterator[Row]:
    out, size = bench.folder / "out", bench.scaled(SHARD_BYTES, 1 << 20)
    shards = [bench.folder / f"{number}.cw" for number in range(SHARDS)]
    clear = partial(out.unlink, missing_ok=True)
    contenders = {
        "chunkwell": Contender(lambda _: cw.convert.merge(out, shards), clear, 1),
        "plain copy of the files, synced": Contender(lambda _: concatenate(out, shards), clear, 1),
    }
    for content, fill in CONTENTS.items():
        for number, shard in enumerate(shards):
            shard.unlink(missing_ok=True)
            with cw.open(shard, "x") as store:
                fill(store, number, size)
        megabytes = sum(shard.stat().st_size for shard in shards) / 1e6
        work = f"Merge four warm shards, {megabytes:.0f} MB in all, of {content}"
        yield bench.compare("J1", work, contenders)
