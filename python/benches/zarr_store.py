"""Z1 to Z6: zarr-python on a ChunkwellStore and on a LocalStore.

Unless a row says so, neither store is closed or synced on the clock, since LocalStore never syncs.
"""

import itertools
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from harness import Bench, Contender, Row
from numpy.typing import NDArray
from zarr.abc.store import Store
from zarr.storage import LocalStore

from chunkwell.zarr import ChunkwellStore

STORES = {"chunkwell": ChunkwellStore, "LocalStore": LocalStore}
PIPELINES = {"default": "BatchedCodecPipeline", "fused": "FusedCodecPipeline"}
# The rows of 1 KiB in a chunk, the number of chunks, and the compressor.
SMALL, MEDIUM, LARGE = (4, 500, "auto"), (128, 250, None), (2048, 32, None)
# Chunkwell syncs after each 128 MiB, so this one waits for the disk, as LocalStore never does.
LONG = (2048, 128, None)


class Subject:
    """One array in one kind of store."""

    def __init__(
        self, kind: Callable[[Path], Store], path: Path, data: NDArray[Any], **layout: Any
    ):
        self.kind, self.path, self.data, self.layout = kind, path, data, layout
        self.store = kind(path)

    def empty(self) -> None:
        """Starts afresh, in a new file or folder."""
        self.store.close()
        (shutil.rmtree if self.path.is_dir() else partial(Path.unlink, missing_ok=True))(self.path)
        os.sync()
        self.store = self.kind(self.path)
        form = {"shape": self.data.shape, "dtype": self.data.dtype}
        self.array = zarr.create_array(self.store, name="x", **form, **self.layout)

    def write(self, _: int = 1) -> None:
        self.array[:] = self.data

    def write_and_sync(self, _: int) -> None:
        self.write()
        self.store.close()
        os.sync()

    def fill(self) -> None:
        self.empty()
        self.write()

    def reopen(self, cold: bool = False) -> None:
        """Makes the next read a handle's first, which tests every checksum."""
        self.store.close()
        if cold:
            os.sync()
            for path in filter(Path.is_file, [self.path, *self.path.rglob("*")]):
                with path.open("rb") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        self.array = zarr.open_array(self.store, path="x")

    def read(self, _: int = 1) -> None:
        assert (self.array[:][:, -1] == self.data[:, -1]).all()

    def read_rows(self, count: int) -> None:
        for row in np.random.default_rng(0).integers(len(self.data), size=count).tolist():
            assert self.array[row][-1] == self.data[row, -1]

    def count(self, _: int) -> None:
        assert self.array.nchunks_initialized == self.array.nchunks

    def delete(self, _: int) -> None:
        root = zarr.open_group(self.store)
        del root["x"]
        assert "x" not in root


def subjects(bench: Bench, size: tuple[int, int, Any], **layout: Any) -> tuple[str, dict[str, Any]]:
    """A description of an array, and that array in each store."""
    rows, count, compressor = size[0], bench.scaled(size[1]), size[2]
    data = np.random.default_rng(0).standard_normal((rows * count, 256), dtype="f4").round(2)
    layout |= {"chunks": (rows, 256), "compressors": compressor}
    made = {
        name: Subject(kind, Path(tempfile.mkdtemp(dir=bench.folder), name), data, **layout)
        for name, kind in STORES.items()
    }
    for subject in made.values():
        subject.fill()
    return f"{count:,} {'zstd' if compressor else 'raw'} chunks of {rows:,} KiB", made


def measure(
    bench: Bench,
    id: str,
    work: str,
    run: Callable[[Subject, int], None],
    before: Callable[[Subject], None] = Subject.reopen,
    sizes: Iterable[tuple[int, int, Any]] = (SMALL, MEDIUM, LARGE),
    operations: int = 1,
    pipelines: Iterable[str] = PIPELINES,
    **layout: Any,
) -> Iterator[Row]:
    """A row for each size, with each of these codec pipelines that zarr has."""
    for pipeline, size in itertools.product(pipelines, sizes):
        if not hasattr(zarr.core.codec_pipeline, PIPELINES[pipeline]):
            continue
        path = f"zarr.core.codec_pipeline.{PIPELINES[pipeline]}"
        with zarr.config.set({"codec_pipeline.path": path}):
            about, made = subjects(bench, size, **layout)
            contenders = {
                name: Contender(partial(run, it), partial(before, it), operations)
                for name, it in made.items()
            }
            row = bench.compare(id, f"{work} {about}, {pipeline} pipeline", contenders)
            for subject in made.values():
                subject.empty()
        yield row.ahead()


def writes(bench: Bench) -> Iterator[Row]:
    sizes = SMALL, MEDIUM, LARGE, LONG
    yield from measure(bench, "Z1", "Write", Subject.write, Subject.empty, sizes)
    yield from measure(bench, "Z1", "Write and sync", Subject.write_and_sync, Subject.empty, [LONG])


def warm_reads(bench: Bench) -> Iterator[Row]:
    return measure(bench, "Z2", "Warm read of", Subject.read)


def cold_reads(bench: Bench) -> Iterator[Row]:
    return measure(bench, "Z3", "Cold read of", Subject.read, partial(Subject.reopen, cold=True))


def rows_of_shards(bench: Bench) -> Iterator[Row]:
    work, run = "One row of sharded", Subject.read_rows
    return measure(bench, "Z4", work, run, sizes=[SMALL], operations=100, shards=(400, 256))


def counts(bench: Bench) -> Iterator[Row]:
    return measure(bench, "Z5", "Count", Subject.count, sizes=[SMALL], pipelines=["default"])


def deletes(bench: Bench) -> Iterator[Row]:
    run, before = Subject.delete, Subject.fill
    return measure(bench, "Z6", "Delete", run, before, sizes=[SMALL], pipelines=["default"])
