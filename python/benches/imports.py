"""C5: importing Parquet and tar beside only reading them, and memory at ten times the size."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import Bench, Contender, Row

import chunkwell as cw

SOURCE_BYTES = 300_000_000
LARGE_BYTES = 1_000_000_000
WORDS = np.array([f"w{i:x}" for i in range(4096)])
PEAK = """
import sys, chunkwell as cw, harness
cw.convert.import_(sys.argv[1], sys.argv[2], samples=sys.argv[3] == "True")
print(harness.usage()["VmHWM"])
"""


def runs(size: int) -> Iterator[dict[str, list[object]]]:
    """Runs of 100 samples: noise of the size of a JPEG, a caption and a label."""
    rng = np.random.default_rng(0)
    for _ in range(max(size // 11_000_000, 1)):
        yield {
            "jpg": [rng.bytes(length) for length in rng.integers(60_000, 160_000, 100)],
            "txt": [" ".join(rng.choice(WORDS, 12)) for _ in range(100)],
            "cls": rng.integers(0, 1000, 100).tolist(),
        }


def write_images(path: Path, size: int) -> None:
    """With 100 images in a row group, as Hugging Face writes them."""
    schema = pa.schema({"jpg": pa.binary(), "txt": pa.string(), "cls": pa.int64()})
    with pq.ParquetWriter(path, schema) as writer:
        for run in runs(size):
            writer.write_table(pa.table(run, schema))


def write_tokens(path: Path, size: int) -> None:
    rng = np.random.default_rng(0)
    with pq.ParquetWriter(path, pa.schema({"tokens": pa.list_(pa.int32())})) as writer:
        for _ in range(max(size // 20_000_000, 1)):
            offsets = np.cumsum([0, *rng.integers(200, 3800, 2500)])
            tokens = (50_000 * rng.random(offsets[-1]) ** 4).astype("i4")
            writer.write_table(pa.table({"tokens": pa.ListArray.from_arrays(offsets, tokens)}))


def write_tar(path: Path, size: int) -> None:
    with tarfile.open(path, "w") as archive:
        rows = (row for run in runs(size) for row in zip(*run.values(), strict=True))
        for number, row in enumerate(rows):
            for suffix, value in zip(("jpg", "txt", "cls"), row, strict=True):
                data = value if isinstance(value, bytes) else str(value).encode()
                member = tarfile.TarInfo(f"{number:08}.{suffix}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))


def read_parquet(path: Path) -> None:
    with pq.ParquetFile(path) as file:
        for index in range(file.num_row_groups):
            file.read_row_group(index)


def read_tar(path: Path) -> None:
    with tarfile.open(path) as archive:
        for member in archive:
            archive.extractfile(member).read()


def measure(
    bench: Bench,
    what: str,
    write: Callable[[Path, int], None],
    readers: dict[str, Callable[[Path], object]],
    samples: bool = False,
) -> Iterator[Row]:
    source, store = bench.folder / "source", bench.folder / "data.cw"
    peaks = []
    for size in (bench.scaled(LARGE_BYTES) // 10, bench.scaled(LARGE_BYTES)):
        write(source, size)
        command = [sys.executable, "-c", PEAK, source.absolute(), store.absolute(), str(samples)]
        peaks.append(int(subprocess.check_output(command, cwd=Path(__file__).parent)))
        store.unlink()
    write(source, bench.scaled(SOURCE_BYTES))

    def copy(path: Path) -> None:
        with path.open("rb") as old, store.open("wb") as new:
            shutil.copyfileobj(old, new, 1 << 20)
            new.flush()
            os.fsync(new.fileno())

    def before() -> None:
        store.unlink(missing_ok=True)
        os.sync()
        if cache == "cold":
            with source.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    ways = {"chunkwell": lambda path: cw.convert.import_(path, store, samples=samples), **readers}
    ways["plain copy of the file, synced"] = copy
    for cache in ("cold", "warm"):
        contenders = {
            name: Contender(lambda _, way=way: way(source), before, operations=1)
            for name, way in ways.items()
        }
        megabytes = source.stat().st_size / 1e6
        row = bench.compare("C5", f"Import {megabytes:.0f} MB of {what}, {cache}", contenders)
        row.at_least("speed over only reading it", row.ratio(*readers), 0.7)
        if cache == "cold":
            growth = peaks[1] / max(peaks[0], 1)
            row.at_most(f"peak memory ({peaks[1] / 1e6:.0f} MB) over that at a tenth", growth, 1.25)
        yield row
    store.unlink(missing_ok=True)


def parquet_and_tar(bench: Bench) -> Iterator[Row]:
    pyarrow = {"pyarrow, only reading": read_parquet, "pyarrow, only reading whole": pq.read_table}
    yield from measure(bench, "Parquet with images", write_images, pyarrow)
    yield from measure(bench, "Parquet with tokens", write_tokens, pyarrow)
    readers = {"tarfile, only reading": read_tar}
    yield from measure(bench, "tar with images", write_tar, readers, samples=True)
