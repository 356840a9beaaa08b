"""L1 to L4: warm, shuffled batches from `chunkwell.Loader`."""

import io
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
from harness import Bench, Contender, Row
from numpy.typing import NDArray

import chunkwell as cw

CORES = len(os.sched_getaffinity(0))
IMAGE_BYTES = 224 * 224 * 3


def numbered_rows(bench: Bench, row_bytes: int, batch: int) -> tuple[NDArray[np.uint8], cw.Dataset]:
    """900 MB of rows that each start with their number, in memory and in a store."""
    length = bench.scaled(900_000_000 // row_bytes // batch, 2) * batch
    rows = np.empty((length, row_bytes), "u1")
    rows[:] = np.random.default_rng(0).integers(256, size=row_bytes, dtype="u1")
    rows.view("<u8")[:, 0] = np.arange(length)
    path = bench.folder / f"{row_bytes}.cw"
    with cw.open(path, "x") as store:
        store.create_array("rows", data=rows)
    return rows, cw.Dataset(cw.open(path).arrays["rows"])


def epochs(batches: Callable[[int], Iterable[Any]], steps: int, check: Any) -> Contender:
    """Each round is a new epoch of `steps` batches, after two that warm it up."""
    numbers = count()

    def run(_steps: int) -> None:
        epoch = next(numbers)
        for step, batch in zip(range(steps), batches(epoch), strict=True):
            check(batch, epoch, step)

    run(steps), run(steps)
    return Contender(run, operations=steps)


def ours(data: cw.Dataset, batch: int, **options: Any) -> Callable[[int], Iterable[Any]]:
    loader = cw.Loader(data, batch, cw.Sampler(data), collate=True, **options)
    return lambda epoch: loader.set_epoch(epoch) or loader


def orders(bench: Bench, length: int, batch: int) -> list[NDArray[np.int64]]:
    """The sampler's batches for each epoch, which the peers get for nothing."""
    sampler = cw.Sampler(length)
    made = (sampler.set_epoch(epoch) or list(sampler) for epoch in range(bench.rounds + 2))
    return [np.reshape(order, (-1, batch)) for order in made]


def gathers(bench: Bench, id: str, row_bytes: int, batch: int) -> Row:
    rows, data = numbered_rows(bench, row_bytes, batch)
    order, out = orders(bench, len(rows), batch), np.empty((batch, row_bytes), "u1")

    def take(epoch: int) -> Iterator[Any]:
        # With any other mode, NumPy fills a buffer of its own first.
        return (np.take(rows, indices, 0, out, "clip") for indices in order[epoch])

    def check(got: Any, epoch: int, step: int) -> None:
        assert np.array_equal(got.view("<u8")[::16, 0], order[epoch][step, ::16])

    sources = {
        "chunkwell": ours(data, batch),
        "numpy take into one buffer": take,
    }
    contenders = {name: epochs(it, len(order[0]), check) for name, it in sources.items()}
    work = f"Warm shuffled batch of {batch:,} rows of {row_bytes:,} B, the default 2 threads"
    row = bench.compare(id, work, contenders)
    return row.at_least("speed over NumPy on one thread", row.ratio("numpy"), 1)


def large_rows(bench: Bench) -> Iterator[Row]:
    yield gathers(bench, "L1", IMAGE_BYTES, 256)


def small_rows(bench: Bench) -> Iterator[Row]:
    yield gathers(bench, "L2", 2048, 4096)


def decode(sample: dict[str, Any]) -> tuple[NDArray[np.uint8], Any]:
    from PIL import Image

    image = Image.open(io.BytesIO(sample["image"])).resize((224, 224), Image.Resampling.BILINEAR)
    return np.array(image), sample["label"]


def photographs(path: Path, length: int) -> cw.Dataset:
    """JPEGs of 500 by 375 pixels, cut from the two photographs that come with scikit-learn."""
    from PIL import Image
    from sklearn.datasets import load_sample_images

    photos, files = load_sample_images().images, []
    for i in range(64):
        file = io.BytesIO()
        Image.fromarray(photos[i % 2][i // 2 :, 2 * i :][:375, :500]).save(file, "JPEG", quality=90)
        files.append(file.getvalue())
    with cw.open(path, "x") as store:
        images = [files[i % len(files)] for i in range(length)]
        store.create_records("train", {"image": images, "label": np.arange(length)})
    return cw.Dataset(cw.open(path).records("train"), decode)


def theirs(data: Any, batch: int, **options: Any) -> Callable[[int], Iterable[Any]]:
    """A DataLoader whose workers have started before the clock does."""
    from torch.utils.data import DataLoader

    sampler = cw.Sampler(len(data))
    options.update(num_workers=CORES, persistent_workers=True, multiprocessing_context="fork")
    loader = DataLoader(data, batch, sampler=sampler, **options)
    return lambda epoch: sampler.set_epoch(epoch) or loader


def jpegs(bench: Bench) -> Iterator[Row]:
    batch = 64
    data = photographs(bench.folder / "jpegs.cw", bench.scaled(12 * CORES, 2) * batch)
    order = orders(bench, len(data), batch)

    def pooled(epoch: int) -> Iterator[Any]:
        with ThreadPoolExecutor(CORES) as pool:
            items = pool.map(data.__getitem__, order[epoch].ravel().tolist())
            while samples := list(islice(items, batch)):
                yield tuple(map(np.stack, zip(*samples, strict=True)))

    def check(got: Any, epoch: int, step: int) -> None:
        assert got[0].shape == (batch, 224, 224, 3) and np.array_equal(got[1], order[epoch][step])

    def first_batch() -> float:
        began = time.perf_counter()
        batches = iter(ours(data, batch, threads=CORES)(0))
        check(next(batches), 0, 0)
        return time.perf_counter() - began

    sources = {
        "DataLoader, a worker for each core": theirs(data, batch),
        "chunkwell": ours(data, batch, threads=CORES),
        "plain thread pool": pooled,
    }
    contenders = {name: epochs(it, len(order[0]), check) for name, it in sources.items()}
    work = f"Batch of {batch} JPEGs decoded and resized by Pillow, a thread for each core"
    row = bench.compare("L3", work, contenders)
    first = statistics.median(first_batch() for _ in range(bench.rounds))
    row.at_least("speed over the DataLoader", row.ratio("DataLoader"), 1.05)
    yield row.at_most("seconds to the first batch", first, 0.2)


class LmdbRows:
    """Opens its environment in each worker, as dataset code does."""

    def __init__(self, path: Path, rows: NDArray[np.uint8]) -> None:
        import lmdb

        self.path, self.length, self.txn = str(path), len(rows), None
        with lmdb.open(self.path, map_size=2 * rows.nbytes) as env, env.begin(write=True) as txn:
            for index, row in enumerate(rows):
                txn.put(b"%09d" % index, row.data, append=True)

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> NDArray[np.uint8]:
        import lmdb

        self.txn = self.txn or lmdb.open(self.path, readonly=True, lock=False).begin(buffers=True)
        return np.frombuffer(self.txn.get(b"%09d" % index), "u1")


def onto_a_gpu(bench: Bench) -> Iterator[Row]:
    import torch

    if torch.cuda.is_available():
        yield onto(bench, "cuda")
    else:
        print("L4 is not run: PyTorch sees no CUDA device", file=sys.stderr)


def onto(bench: Bench, device: str) -> Row:
    import torch

    batch, threads, pins = 256, min(CORES, 16), device == "cuda"
    rows, data = numbered_rows(bench, IMAGE_BYTES, batch)
    order, out = orders(bench, len(rows), batch), np.empty((batch, IMAGE_BYTES), "u1")
    pinned, pool = torch.empty(out.shape, dtype=torch.uint8, pin_memory=pins), ThreadPoolExecutor()
    lmdb_batches = theirs(LmdbRows(bench.folder / "lmdb", rows), batch, pin_memory=pins)

    def gather(indices: NDArray[np.int64]) -> None:
        parts = zip(np.array_split(indices, threads), np.array_split(out, threads), strict=True)
        list(pool.map(lambda part: np.take(rows, part[0], 0, part[1], "clip"), parts))

    def check(got: Any, epoch: int, step: int) -> None:
        if got is not None:
            assert got[-1, :8].cpu().numpy().view("<u8") == order[epoch][step, -1]

    def copies(epoch: int) -> Iterator[None]:
        for _ in order[epoch]:
            pinned.to(device, copy=True)
            yield None

    sources = {
        "py-lmdb, DataLoader": lambda epoch: (
            it.to(device, non_blocking=True) for it in lmdb_batches(epoch)
        ),
        "chunkwell": ours(data, batch, threads=threads, device=device),
        "memory copy, pinned to the GPU": copies,
        "numpy take on threads": lambda epoch: map(gather, order[epoch]),
    }
    contenders = {name: epochs(it, len(order[0]), check) for name, it in sources.items()}
    row = bench.compare("L4", f"L1 onto {device}, {threads} threads", contenders)
    ceiling = max(row.ratio("memory"), row.ratio("numpy"))
    return row.at_least("speed over the slower of copy and gather", ceiling, 0.8).ahead(3)
