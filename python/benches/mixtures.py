"""L5: a mixture of 100 subsets of shards, beside one plain dataset of as many samples."""

import itertools
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from harness import Bench, Contender, Row

import chunkwell as cw

SHARDS, BATCH = 100, 256
NOISE = np.random.default_rng(0).bytes(110_000)


def add_rows(txn: cw.Transaction, numbers: range) -> None:
    rows = np.arange(numbers.start, numbers.stop, dtype="u4").repeat(512).reshape(-1, 512)
    txn.arrays["x"].append(rows) if "x" in txn.arrays else txn.create_array("x", data=rows)


def add_documents(txn: cw.Transaction, numbers: range) -> None:
    rows = {
        "tokens": [np.full(200 + i * 7919 % 800, i, "u4") for i in numbers],
        "title": [f"Document {i}" for i in numbers],
        "label": np.arange(numbers.start, numbers.stop),
    }
    txn.records("x").append(rows) if txn.record_names() else txn.create_records("x", rows)


def add_images(txn: cw.Transaction, numbers: range) -> None:
    txn.update((f"{i:09}", i.to_bytes(4, "little") + NOISE[4:]) for i in numbers)


# What a sample is, how many a shard has, how they are written and read, and each one's number.
KINDS: list[tuple[str, int, Callable[..., None], dict[str, Any], Callable[[Any], int]]] = [
    ("2 KB rows", 1500, add_rows, {"array": "x"}, lambda item: item[-1]),
    ("token documents", 1200, add_documents, {"records": "x"}, lambda item: item["tokens"][-1]),
    ("110 KB values", 30, add_images, {}, lambda item: int.from_bytes(item[:4], "little")),
]


def build(folder: Path, each: int, add: Callable[..., None]) -> None:
    folder.mkdir()
    with cw.open(folder / "plain.cw", "x") as plain, plain.write() as whole:
        for shard in range(SHARDS):
            numbers = range(shard * each, (shard + 1) * each)
            add(whole, numbers)
            with cw.open(folder / f"shard-{shard}.cw", "x") as store, store.write() as txn:
                add(txn, numbers)


def epochs(data: cw.Dataset, read: Callable[[cw.Sampler], Any]) -> Contender:
    """Takes batches from one epoch after another."""

    def batches() -> Iterator[Any]:
        sampler = cw.Sampler(data, seed=1)
        for epoch in itertools.count():
            sampler.set_epoch(epoch)
            yield from read(sampler)

    def run(count: int) -> None:
        for _ in itertools.islice(endless, count):
            pass

    endless, per_epoch = batches(), len(data) // BATCH
    # Enough to verify every block once, and for a round to outlast what a loader has read ahead.
    run(3 * per_epoch)
    return Contender(run, operations=max(per_epoch, 30))


def as_items(data: cw.Dataset) -> Contender:
    """As a DataLoader reads: the sampler's indices, a list at a time, for `__getitems__`."""

    def read(sampler: cw.Sampler) -> Iterator[Any]:
        indices = iter(sampler)
        while len(batch := list(itertools.islice(indices, BATCH))) == BATCH:
            yield data.__getitems__(batch)

    return epochs(data, read)


def by_loader(data: cw.Dataset) -> Contender:
    """A round is whole epochs, so that no loader reads ahead on another's time."""
    sampler, per_epoch = cw.Sampler(data, seed=1), len(data) // BATCH
    loader = cw.Loader(data, BATCH, sampler, drop_last=True)

    def run(count: int) -> None:
        for _ in range(count // per_epoch):
            sampler.set_epoch(sampler.epoch + 1)
            assert sum(1 for _ in loader) == per_epoch

    return Contender(run, operations=per_epoch * -(-30 // per_epoch))


def mixtures(bench: Bench) -> Iterator[Row]:
    for kind, each, add, content, number_of in KINDS:
        folder, each = bench.folder / "data", bench.scaled(each, 10)
        build(folder, each, add)
        store = cw.open(folder / "plain.cw")
        source = (
            store.arrays["x"] if "array" in content else store.records("x") if content else store
        )
        plain = cw.Dataset(source)
        # Each source is a random nine tenths of one shard, and the weights differ threefold.
        shards = cw.shards(folder / "shard-*.cw", **content)
        parts = [shards.subset(slice(at, at + each)) for at in range(0, len(shards), each)]
        parts = [part.split([0.9, 0.1], seed)[0] for seed, part in enumerate(parts)]
        mixture = cw.mix(parts, np.linspace(1, 3, SHARDS), len(plain))
        drawn = {number_of(item) for item in mixture.at_epoch(0)}
        assert drawn <= {number_of(item) for part in parts for item in part}
        assert {number // each for number in drawn} == set(range(SHARDS))
        for way, contender in (("as items", as_items), ("by the loader", by_loader)):
            contenders = {"chunkwell": contender(mixture), "plain dataset": contender(plain)}
            work = f"Warm batch of {BATCH} {kind}, mixed from {SHARDS} subsets of shards, {way}"
            row = bench.compare("L5", work, contenders)
            yield row.at_least("speed over a plain dataset", row.ratio("plain"), 0.8)
        store.close()
        shutil.rmtree(folder)
