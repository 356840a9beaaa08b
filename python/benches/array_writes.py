"""A3, A4, A7 and A8: changing rows, growing and shrinking, whole arrays, and many arrays."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from array_reads import close, features, over
from harness import Bench, Contender, Row
from peers import LIBRARIES, Blosc2, Chunkwell, H5py, Library


def row_writes(bench: Bench) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    data = rng.standard_normal((bench.scaled(200_000, 1000), 100), dtype="f4")
    libraries: dict[str, Any] = {kind.name: kind(bench.folder / kind.name) for kind in LIBRARIES}
    for library in libraries.values():
        library.create(data.shape, data.dtype, data.shape, False)
        library.array[:] = data
    rows, value = rng.permutation(len(data)).tolist(), np.ones(100, "f4")

    def each_flushed(library: Library, rows: Iterable[int]) -> None:
        x, flush = library.array, library.flush
        for i in rows:
            x[i] = value
            flush()

    def one_flush(rows: Iterable[int]) -> None:
        x = libraries["h5py"].array
        for i in rows:
            x[i] = value
        libraries["h5py"].flush()

    def one_transaction(rows: Iterable[int]) -> None:
        with libraries["chunkwell"].store.write(durable=False) as txn:
            x = txn.arrays["A"]
            for i in rows:
                x[i] = value

    contenders = {name: over(rows, partial(each_flushed, it)) for name, it in libraries.items()}
    row = bench.compare("A3", "x[i] = row at random, each its own commit or flush", contenders)
    assert all(np.array_equal(it.read(rows[0]), value) for it in libraries.values())
    yield row.at_least("speed over h5py", row.ratio("h5py"), 1.5).ahead()

    for order, keys in (("at random", rows), ("in order", sorted(rows))):
        value += 1
        contenders = {"chunkwell": over(keys, one_transaction), "h5py": over(keys, one_flush)}
        contenders["chunkwell"].operations = len(keys)
        work = f"x[i] = row for every row {order}, one transaction or flush"
        row = bench.compare("A3", work, contenders)
        assert (libraries["chunkwell"].read(...) == value).all()
        yield row.at_least("speed over h5py", row.ratio("h5py"), 20)
    close(libraries)


def with_chunks(library: Library, count: int, written: int | None = None) -> Library:
    """Gives `library` an array of `count` chunks of 1 KB, and writes all or the last `written`."""
    library.create((count, 256), np.dtype("f4"), (1, 256), False)
    rows = np.ones((min(count, 10_000), 256), "f4")
    for start in range(count - min(written or count, count), count, len(rows)):
        library.array[start : min(start + len(rows), count)] = rows[: count - start]
    library.flush()
    return library


def appends(bench: Bench) -> Iterator[Row]:
    chunk, smallest = np.full((1, 256), 2, "f4"), {}

    def grow(library: Library, n: int) -> None:
        for _ in range(n):
            library.append(chunk)
            library.flush()

    def shrink(library: Library, n: int) -> None:
        length = library.array.shape[0]
        for i in range(n):
            library.resize((length - 1 - i, 256))
            library.flush()

    for count in (1000, bench.scaled(113_000, 2000), bench.scaled(1_000_000, 3000)):
        # The slow writers hold only their last chunks, which favours them and shortens the set-up.
        libraries = {
            kind.name: with_chunks(
                kind(bench.folder / kind.name), count, None if kind.name in FAST else 1000
            )
            for kind in LIBRARIES
        }
        slow = 10 if count <= 1000 else 1
        for work, change in (("append", grow), ("shrink by", shrink)):
            contenders = {
                name: Contender(partial(change, it), operations=100 if name in FAST else slow)
                for name, it in libraries.items()
            }
            row = bench.compare("A4", f"{work} one 1 KB chunk at {count:,} chunks", contenders)
            last = 2 if change is grow else 1
            assert all((it.read(it.array.shape[0] - 1) == last).all() for it in libraries.values())
            seconds = row.measured["chunkwell"].seconds
            row.at_least("speed over h5py", row.ratio("h5py"), 4).ahead()
            if count > 1000:
                row.at_most("time over that at 1,000 chunks", seconds / smallest[work], 1.5)
            smallest.setdefault(work, seconds)
            yield row
        close(libraries)


FAST = ("chunkwell", "h5py")


class Fresh:
    """A library whose folder is made anew, outside the clock, before each round."""

    def __init__(
        self, bench: Bench, kind: type[Library], prepare: Callable[[Library], Any]
    ) -> None:
        self.make = lambda: kind(bench.folder / kind.name)
        self.library, self.prepare = self.make(), prepare

    def renew(self) -> None:
        self.library.close()
        os.sync()
        self.library = self.make()
        self.prepare(self.library)

    def contender(self, work: Callable[[Library, int], Any], operations: int) -> Contender:
        return Contender(lambda n: work(self.library, n), self.renew, operations)


def whole_arrays(bench: Bench) -> Iterator[Row]:
    data = features(bench)

    def write(library: Library, _: int) -> None:
        library.array[:] = data
        library.flush()

    def write_durably(library: Library, _: int) -> None:
        write(library, 1)
        library.sync()

    def create(zstd: bool, library: Library) -> None:
        library.create(data.shape, data.dtype, (1024, 256), zstd)

    def read(library: Library, _: int) -> None:
        library.read(slice(None))

    for codec, zstd in (("raw", False), ("zstd 3", True)):
        fresh = {kind.name: Fresh(bench, kind, partial(create, zstd)) for kind in LIBRARIES}
        writers = {name: it.contender(write, 1) for name, it in fresh.items()}
        yield bench.compare("A7", f"write a whole array, {codec}", writers).ahead()
        writers = {name: it.contender(write_durably, 1) for name, it in fresh.items()}
        yield bench.compare("A7", f"write a whole array and sync it, {codec}", writers).ahead()

        libraries = {name: it.library for name, it in fresh.items()}
        readers = {}
        for name, library in libraries.items():
            library.for_reading()
            size = library.file_bytes()
            assert np.array_equal(library.read(slice(None)), data)
            readers[name] = Contender(partial(read, library), library.warm_up, 1, size)
        yield bench.compare("A7", f"read a whole array, {codec}", readers).ahead()
        close(libraries)


def many_arrays(bench: Bench) -> Iterator[Row]:
    count, small, numbers = bench.scaled(10_000, 100), np.ones(16, "f4"), itertools.count()

    def create(library: Library, n: int) -> None:
        for _ in range(n):
            library.create(small.shape, small.dtype, small.shape, False, f"a{next(numbers)}")
            library.array[:] = small
            library.flush()

    fresh = {kind.name: Fresh(bench, kind, lambda _: None) for kind in LIBRARIES}
    # The others keep each array in files of its own, so a tenth shows what one costs.
    contenders = {
        name: it.contender(create, count if name in FAST else count // 10)
        for name, it in fresh.items()
    }
    row = bench.compare("A8", f"create and fill one of {count:,} small arrays", contenders)
    assert all(np.array_equal(it.library.read(slice(None)), small) for it in fresh.values())
    yield row.ahead()
    close({name: it.library for name, it in fresh.items()})

    def delete(library: Library, _: int) -> None:
        library.delete()
        library.flush()

    def fill(count: int, library: Library) -> None:
        if isinstance(library, Blosc2):  # Writing into an array costs it the whole index each time.
            library.create_from(np.ones((count, 256), "f4"), (1, 256))
        else:
            with_chunks(library, count)

    # zarr and TensorStore unlink a file for each chunk, so the small array shows what that costs.
    for chunks, kinds in ((1000, LIBRARIES), (bench.scaled(100_000), (Chunkwell, H5py, Blosc2))):
        fresh = {kind.name: Fresh(bench, kind, partial(fill, chunks)) for kind in kinds}
        contenders = {name: it.contender(delete, 1) for name, it in fresh.items()}
        yield bench.compare("A8", f"delete an array of {chunks:,} chunks", contenders).ahead()
        close({name: it.library for name, it in fresh.items()})
