"""A1, A2, A5 and A6: reading single rows and shuffled batches."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from harness import Bench, Contender, Row
from peers import LIBRARIES, Blosc2, Chunkwell, H5py, Library, Shape, TensorStore

import lmdb


def features(bench: Bench) -> Any:
    shape = (bench.scaled(200_000, 2048), 256)
    return np.random.default_rng(0).standard_normal(shape, dtype="f4").round(2)


def filled(
    bench: Bench, data: Any, chunks: Shape, zstd: bool, *block_rows: int
) -> dict[str, Library]:
    """`data` in each library, warm, and in Blosc2 also with blocks of each of `block_rows`."""
    libraries = {kind.name: kind(bench.folder / kind.name) for kind in LIBRARIES}
    for rows in block_rows:
        libraries[f"blosc2, {rows}-row blocks"] = Blosc2(bench.folder / f"blosc2-{rows}", rows)
    for library in libraries.values():
        library.create(data.shape, data.dtype, chunks, zstd)
        library.array[:] = data
        library.flush()
        library.for_reading()
    return libraries


def close(libraries: dict[str, Library]) -> None:
    for library in libraries.values():
        library.close()


def over(keys: list[Any], loop: Callable[[Iterable[Any]], None]) -> Contender:
    """Gives `loop` other keys in each round. The loop is written out, so no call is added to it."""
    endless = itertools.cycle(keys)
    return Contender(lambda n: loop(itertools.islice(endless, n)))


def indexing(x: Any) -> Callable[[Iterable[Any]], None]:
    def loop(keys: Iterable[Any]) -> None:
        for key in keys:
            x[key]

    return loop


def calling(read: Callable[[Any], Any]) -> Callable[[Iterable[Any]], None]:
    def loop(keys: Iterable[Any]) -> None:
        for key in keys:
            read(key)

    return loop


def single_rows(bench: Bench) -> Iterator[Row]:
    data = np.random.default_rng(0).standard_normal((bench.scaled(10_000, 100), 1024))
    for layout, chunks in (("one chunk", data.shape), ("row chunks", (1, 1024))):
        libraries = filled(bench, data, chunks, False, 1)
        yield from _single_rows(bench, data, libraries, layout)
        close(libraries)


def _single_rows(bench: Bench, data: Any, libraries: dict[str, Any], layout: str) -> Iterator[Row]:
    rows = np.random.default_rng(1).integers(0, len(data), 100_000).tolist()
    store, x = libraries["chunkwell"].store, libraries["chunkwell"].array
    assert all(np.array_equal(it.read(7), data[7]) for it in libraries.values())
    assert np.array_equal(x[:], data) and np.array_equal(x.view[7], data[7])

    def numpy_copies(rows: Iterable[int]) -> None:
        for i in rows:
            data[i].copy()

    def views(rows: Iterable[int]) -> None:
        for i in rows:
            x.view[i]

    def lookups(rows: Iterable[int]) -> None:
        for i in rows:
            store.arrays["A"][i]

    def by_name(library: Library) -> Callable[[int], Any]:
        if isinstance(library, TensorStore):
            return lambda i: library.lookup()[i].read().result()
        return lambda i: library.lookup()[i]

    reads = {
        name: over(rows, calling(it.read) if isinstance(it, TensorStore) else indexing(it.array))
        for name, it in libraries.items()
    }
    copies = bench.compare("A1", f"x[i], {layout}", {**reads, "numpy": over(rows, numpy_copies)})
    yield copies.at_most("time over NumPy's copy", 1 / copies.ratio("numpy"), 1.6).ahead()

    contenders = {"chunkwell": over(rows, views), "numpy": over(rows, indexing(data))}
    row = bench.compare("A2", f"x.view[i], {layout}", contenders)
    yield row.at_most("time over NumPy's view", 1 / row.ratio("numpy"), 5)

    contenders = {name: over(rows, calling(by_name(it))) for name, it in libraries.items()}
    contenders["chunkwell"] = over(rows, lookups)
    row = bench.compare("A2", f'store.arrays["A"][i], {layout}', contenders)
    extra = row.measured["chunkwell"].seconds - copies.measured["chunkwell"].seconds
    yield row.at_most("microseconds over x[i]", extra * 1e6, 1).ahead()


def gatherers(data: Any, libraries: dict[str, Library]) -> dict[str, Contender]:
    """Each contender reads batches of 256 random rows, and is checked on the first."""
    rng = np.random.default_rng(1)
    batches = [rng.choice(len(data), 256, replace=False) for _ in range(2000)]

    def in_order(library: Library) -> Callable[[Any], Any]:
        def read(rows: Any) -> Any:  # h5py takes only ascending indices.
            order = np.argsort(rows)
            return library.array[rows[order]][np.argsort(order)]

        return read

    def one_by_one(library: Library) -> Callable[[Any], Any]:
        return lambda rows: np.stack([library.array[i] for i in rows.tolist()])

    reads: dict[str, Callable[[Any], Any]] = {"numpy": data.__getitem__}
    for name, library in libraries.items():
        reads[name] = in_order(library) if isinstance(library, H5py) else library.read
        if isinstance(library, H5py | Blosc2):
            reads[f"{name}, row by row"] = one_by_one(library)
    assert all(np.array_equal(read(batches[0]), data[batches[0]]) for read in reads.values())
    contenders = {name: over(batches[1:], calling(read)) for name, read in reads.items()}
    for name, contender in contenders.items():
        if library := libraries.get(name.removesuffix(", row by row")):
            contender.before, contender.file_bytes = library.warm_up, library.file_bytes()
    return contenders


def raw_batches(bench: Bench) -> Iterator[Row]:
    data = features(bench)
    libraries = filled(bench, data, (1024, 256), False, 1)
    contiguous = libraries["h5py, contiguous"] = H5py(bench.folder / "contiguous")
    contiguous.create(data.shape, data.dtype, data.shape, False)
    contiguous.array[:] = data
    contiguous.for_reading()
    rows = libraries["lmdb"] = RowsInLmdb(bench.folder / "lmdb", data)
    assert np.array_equal(libraries["chunkwell"].read(...), data)
    row = bench.compare("A5", "256 random rows, raw", gatherers(data, libraries))
    yield row.at_most("time over NumPy's", 1 / row.ratio("numpy"), 1.5).ahead()
    rows.env.close()
    close(libraries)


class RowsInLmdb(Library):
    def __init__(self, folder: Any, data: Any) -> None:
        super().__init__(folder)
        self.env = lmdb.open(str(folder), map_size=data.nbytes * 4, sync=False)
        with self.env.begin(write=True) as txn:
            for i, row in enumerate(data):
                txn.put(i.to_bytes(8), row.tobytes(), append=True)

    def read(self, key: Any) -> Any:
        with self.env.begin(buffers=True) as txn:
            joined = bytearray().join([txn.get(i.to_bytes(8)) for i in key.tolist()])
        return np.frombuffer(joined, "f4").reshape(len(key), -1)


def compressed_batches(bench: Bench) -> Iterator[Row]:
    """Below full size, Chunkwell's 32 MiB cache of decoded blocks holds too much of the data."""
    data = features(bench)
    for chunk_rows in (64, 1024):
        libraries = filled(bench, data, (chunk_rows, 256), True, 4, 16)
        tuned = libraries["chunkwell, 4-row blocks"] = Chunkwell(bench.folder / "tuned")
        chunks = (chunk_rows, 256)
        tuned.store.create_array("A", data=data, chunks=chunks, blocks=(4, 256), codec="zstd:3")
        tuned.for_reading()
        sizes = {name: library.file_bytes() for name, library in libraries.items()}
        contenders = gatherers(data, libraries)
        contenders["numpy, not compressed"] = contenders.pop("numpy")
        row = bench.compare("A6", f"256 random rows, zstd 3, {chunk_rows}-row chunks", contenders)
        size = sizes["chunkwell"] / sizes["tensorstore"]
        yield row.ahead(1.5).at_most("file size over TensorStore's", size, 1.15)
        close(libraries)
