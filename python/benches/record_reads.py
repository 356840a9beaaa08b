"""C1 to C4: warm batches of documents, strings and records, and the size of short strings."""

import collections
import itertools
import os
import pickle
import re
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import bagz
import datasets
import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import Bench, Contender, Measured, Row

import chunkwell as cw
import lmdb

BATCH = 256
Read = Callable[[Any], Any]


def mapped_arrow(folder: Path, table: pa.Table) -> pa.Table:
    """The table in a file, as one chunk, from which `take` is fastest."""
    with pa.ipc.new_stream(folder / "data.arrow", table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return pa.ipc.open_stream(pa.memory_map(str(folder / "data.arrow"))).read_all()


def blob_readers(
    folder: Path, rows: list[Any], encode: Callable[[Any], bytes], decode: Callable[[Any], Any]
) -> dict[str, Read]:
    """py-lmdb with pickle, and Bagz with the plainest encoding that a row has."""
    env = lmdb.open(str(folder / "lmdb"), map_size=1 << 40, sync=False)
    with env.begin(write=True) as txn:
        for number, row in enumerate(rows):
            txn.put(b"%09d" % number, pickle.dumps(row, 5), append=True)
    get, loads = env.begin(buffers=True).get, pickle.loads
    with bagz.Writer(str(folder / "data.bag")) as writer:
        for row in rows:
            writer.write(encode(row))
    bag = bagz.Reader(str(folder / "data.bag"))
    return {
        "py-lmdb with pickle": lambda at: [loads(get(b"%09d" % i)) for i in at.tolist()],
        "Bagz": lambda at: [decode(bag[i]) for i in at.tolist()],
        "Bagz, read_indices": lambda at: list(map(decode, bag.read_indices(at.tolist()))),
    }


def table_readers(
    folder: Path, table: pa.Table, convert: Read, form: str | None
) -> dict[str, Read]:
    """Hugging Face datasets on the file of `mapped_arrow`, and Lance."""
    hugging_face = datasets.Dataset.from_file(str(folder / "data.arrow")).with_format(form)
    take = lance.write_dataset(table, folder / "data.lance").take
    return {
        "Hugging Face datasets": lambda at: hugging_face[at.tolist()],
        "Lance": lambda at: convert(take(at)),
    }


def compare(bench: Bench, id: str, work: str, count: int, readers: dict[str, Read]) -> Row:
    """Each contender first reads every row, and then goes on through shuffled epochs."""
    rng = np.random.default_rng(1)
    order = np.concatenate([rng.permutation(count) for _ in range(4)])
    batches = list(order[: len(order) // BATCH * BATCH].reshape(-1, BATCH))

    def contender(read: Read) -> Contender:
        for start in range(0, count, 4096):
            read(np.arange(start, min(start + 4096, count)))
        coming = itertools.cycle(batches)
        return Contender(lambda n: collections.deque(map(read, itertools.islice(coming, n)), 1))

    row = bench.compare(id, work, {name: contender(read) for name, read in readers.items()})
    rest = [name for name in readers if not name.startswith(("chunkwell", "mapped Arrow"))]
    return row.at_least("speed over the best peer but Arrow", row.ratio(*rest), 1)


def check(readers: dict[str, Read], rows: list[Any], plain: Callable[[Any], list[Any]]) -> None:
    """Every contender gives the right rows, once `plain` has made a list of them."""
    at = np.random.default_rng(2).permutation(len(rows))[:BATCH]
    for name, read in readers.items():
        assert plain(read(at)) == plain([rows[i] for i in at]), name


def token_documents(bench: Bench) -> Iterator[Row]:
    rng, count = np.random.default_rng(0), bench.scaled(100_000, BATCH)
    lengths = np.exp(rng.uniform(np.log(200), np.log(4000), count)).astype(np.int64)
    offsets = np.concatenate([[0], lengths.cumsum()])
    documents = cw.Ragged(rng.integers(0, 50_257, offsets[-1], np.uint16), offsets)
    table = pa.table({"tokens": pa.ListArray.from_arrays(offsets.astype("i4"), documents.values)})
    rows, column = list(documents), mapped_arrow(bench.folder, table)["tokens"].chunk(0)

    def flat(lists: pa.ListArray) -> tuple[Any, Any]:
        return lists.values.to_numpy(), lists.offsets.to_numpy()

    # The same memory as one string of bytes for each row, which Arrow copies much faster.
    ends = pa.py_buffer(2 * offsets.astype("i4"))
    binary = pa.Array.from_buffers(pa.binary(), count, [None, ends, column.values.buffers()[1]])

    def of_binary(taken: pa.BinaryArray) -> tuple[Any, Any]:
        _, ends, values = taken.buffers()
        return np.frombuffer(values, "u2"), np.frombuffer(ends, "i4") // 2

    def plain(batch: Any) -> list[Any]:
        batch = cw.Ragged(*batch) if isinstance(batch, tuple) else batch
        return [np.array(it).tolist() for it in (batch["tokens"] if type(batch) is dict else batch)]

    with cw.open(bench.folder / "data.cw", "x") as store:
        store.create_array("tokens", data=documents)
    readers = {
        "chunkwell": cw.open(store.path).arrays["tokens"].__getitem__,
        "mapped Arrow": lambda at: flat(column.take(at)),
        "mapped Arrow, as binary": lambda at: of_binary(binary.take(at)),
        **blob_readers(bench.folder, rows, np.ndarray.tobytes, lambda it: np.frombuffer(it, "u2")),
        **table_readers(bench.folder, table, lambda it: flat(it[0].combine_chunks()), "numpy"),
    }
    check(readers, rows, plain)
    work = f"{BATCH} random token documents of 200 to 4,000 `u2`, warm"
    row = compare(bench, "C1", work, count, readers)
    yield row.at_least("speed over mapped Arrow", row.ratio("mapped Arrow"), 0.8)


def captions(count: int) -> list[str]:
    """Sentences of 3 to 14 words, as common as they are in the source of Python's library."""
    source = "".join(
        it.read_text() for it in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    )
    words, rng = re.findall(r"\b[a-z]{2,12}\b", source), np.random.default_rng(0)
    ends = rng.integers(3, 15, count).cumsum().tolist()
    picks = [words[i] for i in rng.integers(0, len(words), ends[-1]).tolist()]
    return [" ".join(picks[start:end]) for start, end in itertools.pairwise([0, *ends])]


def short_strings(bench: Bench) -> Iterator[Row]:
    rows = captions(bench.scaled(1_000_000, BATCH))
    table = pa.table({"text": rows})
    column = mapped_arrow(bench.folder, table)["text"].chunk(0)
    with cw.open(bench.folder / "data.cw", "x") as store:
        store.create_array("text", data=rows, packed=True)
    text = cw.open(store.path).arrays["text"]
    readers = {
        "chunkwell": lambda at: text[at].tolist(),
        "mapped Arrow": lambda at: column.take(at).to_pylist(),
        "mapped Arrow, to_numpy": lambda at: column.take(at).to_numpy(zero_copy_only=False),
        **blob_readers(bench.folder, rows, str.encode, bytes.decode),
        **table_readers(bench.folder, table, lambda it: it[0].to_numpy(), None),
    }
    check(readers, rows, lambda batch: list(batch["text"] if type(batch) is dict else batch))
    work = f"{BATCH} random strings of about 50 B, as Python's, warm"
    row = compare(bench, "C2", work, len(rows), readers)
    yield row.at_least("speed over mapped Arrow", row.ratio("mapped Arrow"), 0.65)


def images(bench: Bench) -> Iterator[Row]:
    rng, count = np.random.default_rng(0), bench.scaled(8_000, BATCH)
    sizes = rng.integers(20_000, 90_000, count).tolist()
    rows = [
        {"image": rng.bytes(size), "label": i % 1000, "score": i / 8, "caption": caption}
        for i, (size, caption) in enumerate(zip(sizes, captions(count), strict=True))
    ]
    table = mapped_arrow(bench.folder, pa.Table.from_pylist(rows))
    image, small = table["image"].chunk(0), table.drop_columns("image")
    with cw.open(bench.folder / "data.cw", "x") as store:
        store.create_records("train", rows)

    def columns(taken: pa.Table) -> dict[str, Any]:
        return {name: taken[name].to_numpy() for name in taken.column_names}

    def plain(batch: Any) -> list[Any]:
        if not isinstance(batch, dict):
            return list(batch)
        return [{name: batch[name][i] for name in rows[0]} for i in range(BATCH)]

    readers = {
        "chunkwell": cw.open(store.path).records("train").__getitem__,
        "mapped Arrow": lambda at: columns(table.take(at)),
        "mapped Arrow, an image at a time": lambda at: {
            "image": [image[i].as_py() for i in at.tolist()],
            **columns(small.take(at)),
        },
        **blob_readers(bench.folder, rows, pickle.dumps, pickle.loads),
        **table_readers(bench.folder, table, columns, None),
    }
    check(readers, rows, plain)
    work = f"{BATCH} random records of a 20 to 90 KB image and three small fields, warm"
    row = compare(bench, "C3", work, count, readers)
    yield row.at_least("speed over mapped Arrow", row.ratio("mapped Arrow"), 0.9)


def sizes(bench: Bench) -> Iterator[Row]:
    rows = captions(bench.scaled(1_000_000, BATCH))
    table, own = pa.table({"text": rows}), sum(map(len, rows))

    def stored(name: str, **options: Any) -> int:
        with cw.open(bench.folder / name, "x") as store:
            store.create_array("text", data=rows, **options)
        return os.path.getsize(store.path)

    def row(work: str, sizes: dict[str, int], less: int) -> Row:
        each = {name: (size - less) / len(rows) for name, size in sizes.items()}
        measured = {name: Measured([each[name]], [0], file_bytes=sizes[name]) for name in sizes}
        return Row("C4", work, measured, unit="B")

    mapped_arrow(bench.folder, table)
    plain = {
        "chunkwell": stored("packed", packed=True),
        "chunkwell, not packed": stored("plain"),
        "Arrow": os.path.getsize(bench.folder / "data.arrow"),
    }
    overhead = row("The file's size beside each string's own 50 B", plain, own)
    yield overhead.at_most("bytes", overhead.measured["chunkwell"].seconds, 5)
    compressed = {"chunkwell": stored("zstd", packed=True, codec="zstd")}
    for level in (1, 3):
        pq.write_table(table, bench.folder / "pq", compression="zstd", compression_level=level)
        compressed[f"Parquet, zstd:{level}"] = os.path.getsize(bench.folder / "pq")
    size = row("The file's size for each string, with zstd", compressed, 0)
    yield size.at_most("size over Parquet's", 1 / size.ratio(), 1.3)
