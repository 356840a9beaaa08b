"""Runs zarr-python on a ChunkwellStore and on a LocalStore. Use a release build.

    python python/benches/zarr_store.py --dir /mnt/disk --json results.json

Z1 writes whole arrays, Z2 reads them warm, Z3 reads them cold, Z4 reads small parts of shards, Z5
counts chunks and Z6 deletes an array. Z1 to Z4 run with each codec pipeline that zarr has. Neither
store is closed or synced on the clock, since LocalStore never syncs.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from command import merged, parse, save, show
from harness import Bench, Contender, Row
from numpy.typing import NDArray
from zarr.abc.store import Store
from zarr.storage import LocalStore

from chunkwell.zarr import ChunkwellStore

STORES = {"chunkwell": ChunkwellStore, "LocalStore": LocalStore}
PIPELINES = {"default": "BatchedCodecPipeline", "fused": "FusedCodecPipeline"}
# The rows of 1 KiB in a chunk, the number of chunks, and the compressor.
SMALL, MEDIUM, LARGE = (4, 500, "auto"), (128, 250, None), (2048, 32, None)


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


def measure(bench: Bench, id: str) -> Iterator[Row]:
    """The rows of one id, under the codec pipeline that is in force."""
    work, sizes, layout, run, before, operations = WORK[id]
    for size in sizes:
        about, made = subjects(bench, size, **layout)
        contenders = {
            name: Contender(partial(run, it), partial(before, it), operations)
            for name, it in made.items()
        }
        yield bench.compare(id, f"{work} {about}", contenders).ahead()
        for subject in made.values():
            subject.empty()


ALL = (SMALL, MEDIUM, LARGE)
WORK = {
    "Z1": ("Write", ALL, {}, Subject.write, Subject.empty, 1),
    "Z2": ("Warm read of", ALL, {}, Subject.read, Subject.reopen, 1),
    "Z3": ("Cold read of", ALL, {}, Subject.read, partial(Subject.reopen, cold=True), 1),
    "Z4": (
        "One row of sharded",
        [SMALL],
        {"shards": (400, 256)},
        Subject.read_rows,
        Subject.reopen,
        100,
    ),
    "Z5": ("Count", [SMALL], {}, Subject.count, Subject.reopen, 1),
    "Z6": ("Delete", [SMALL], {}, Subject.delete, Subject.fill, 1),
}


def main() -> None:
    arguments = parse(__doc__, [*WORK])
    rows = []
    with tempfile.TemporaryDirectory(prefix="chunkwell-bench-", dir=arguments.dir) as folder:
        bench = Bench(Path(folder), arguments.scale, arguments.rounds)
        for id in arguments.only:
            for name, pipeline in PIPELINES.items():
                if name != "default" and (
                    id > "Z4" or not hasattr(zarr.core.codec_pipeline, pipeline)
                ):
                    continue
                with zarr.config.set(
                    {"codec_pipeline.path": f"zarr.core.codec_pipeline.{pipeline}"}
                ):
                    for row in measure(bench, id):
                        row.work += f", {name} pipeline"
                        rows.append(row.as_json())
                        show(rows[-1])
    if path := arguments.json:
        save(path, "python-zarr", {"zarr": zarr.__version__}, merged(path, rows))


if __name__ == "__main__":
    main()
