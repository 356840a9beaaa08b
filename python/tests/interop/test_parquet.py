"""Importing Parquet and Arrow files, and exporting Parquet."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from arrow_types import ARRAYS, assert_holds

import chunkwell as cw
from chunkwell._formats import batches

SAMPLES = Path(os.environ.get("CHUNKWELL_SAMPLES", Path(__file__).parents[4] / "shared/samples"))
TABLE = pa.table({"id": [1, 2, None], "text": ["a", "", "c"]})


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, table, form="parquet", **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    table = pa.table(table)
    if form == "parquet":
        return pq.write_table(table, path, **options)
    new = pa.ipc.new_file if form == "file" else pa.ipc.new_stream
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        return writer.write_table(table)


def imported(source, **options):
    """The records that an import into a new store makes, by name."""
    Path("out.cw").unlink(missing_ok=True)
    summary = cw.convert.import_(source, "out.cw", **options)
    with cw.open("out.cw") as store:
        store.check()
        records = {name: store.read().records(name) for name in store.record_names()}
    assert summary.records == {name: len(it) for name, it in records.items()}
    return records


def values(source, **options):
    return {name: pa.table(it).to_pydict() for name, it in imported(source, **options).items()}


def chunkwell(*arguments):
    command = [sys.executable, "-m", "chunkwell", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_public_files_read_back_as_pyarrow_reads_them(kind):
    folder = SAMPLES / "imports" / kind
    if not folder.exists():
        pytest.skip(f"there is no sample {kind}; set CHUNKWELL_SAMPLES")
    for path in folder.iterdir():
        if kind == "parquet":
            table = pq.read_table(path)
        else:
            file = next(path.glob("*.arrow")) if path.is_dir() else path
            opened = pa.ipc.open_file if path.suffix == ".arrow_file" else pa.ipc.open_stream
            table = opened(file).read_all()
        (records,) = imported(path).values()
        assert_holds(records, table)


@pytest.mark.parametrize(
    ("form", "options"),
    [("file", {}), ("stream", {"compression": "zstd"}), ("stream", {"use_legacy_format": True})],
)
def test_arrow_files_of_every_type_are_told_by_their_contents(form, options):
    table = pa.table({str(i): array for i, array in enumerate(ARRAYS)})
    write("data.parquet", table, form, **options)
    assert_holds(imported("data.parquet")["data"], table)


def test_every_type_that_parquet_holds_goes_in_and_out(store):
    held = {}
    for i, array in enumerate(ARRAYS):
        try:
            write("one", {"x": array})
            pq.read_table("one")
        except (pa.ArrowException, OSError):
            continue
        held[str(i)] = array
    write("all", held, row_group_size=2)
    assert_holds(imported("all")["all"], pq.read_table("all"))
    assert cw.convert.export("out.cw", "out.parquet").records == {"all": 5}
    assert repr(pq.read_table("out.parquet").to_pylist()) == repr(pq.read_table("all").to_pylist())
    store.create_records("r", pa.table({"odd": pa.nulls(1, pa.month_day_nano_interval())}))
    with pytest.raises(cw.UnsupportedError, match="column 'odd'"):
        cw.convert.export(store, "odd.parquet")
    assert not Path("odd.parquet").exists()


def test_the_command_imports_and_exports():
    write("train-00000-of-00001.parquet", TABLE)
    done = chunkwell("import", "train-00000-of-00001.parquet", "out.cw")
    assert 'imported 3 records named "train"' in done.stderr
    assert chunkwell("export", "out.cw", "copy", "--format", "parquet").returncode == 0
    assert pq.read_table("copy") == TABLE
    done = chunkwell("import", "copy", "out.cw", "--name", "train")
    assert (done.returncode, done.stderr) == (
        1,
        'error: copy: records "train": "train" is a group already; '
        "remove it or choose another name\n",
    )


def test_shards_are_taken_with_numbers_as_numbers():
    for n in (1, 2, 10):
        write(f"set/part-{n}.parquet", {"n": [n]})
    assert values("set") == {"set": {"n": [1, 2, 10]}}
    assert values("set/part-*.parquet") == {"part": {"n": [1, 2, 10]}}
    listed = [f"set/part-{n}.parquet" for n in (10, 1, 2)]
    assert values(listed, name="a/b") == {"a/b": {"n": [10, 1, 2]}}
    write("set/_metadata", TABLE)
    Path("set/README.md").write_text("# A dataset")
    with pytest.warns(cw.Warning, match="_metadata.*1 more"):
        assert values("set") == {"set": {"n": [1, 2, 10]}}


def test_shards_may_differ_in_their_columns():
    first = {"id": pa.array([1], pa.int8()), "late": [None], "tokens": [[]], "s": [{"a": 1}]}
    second = {"s": [{"b": "x"}], "id": [2**53 + 1], "late": ["here"], "tokens": [[1]], "new": [0.5]}
    write("set/1", {**first, "kind": pa.array(["a"]).dictionary_encode()})
    write("set/2", {**second, "kind": ["b"]})
    assert values("set")["set"] == {
        "id": [1, 2**53 + 1],
        "late": [None, "here"],
        "tokens": [[], [1]],
        "s": [{"a": 1, "b": None}, {"a": None, "b": "x"}],
        "kind": ["a", "b"],
        "new": [None, 0.5],
    }
    assert imported("set")["set"]["tokens"].shape == (2, None)
    for value, culprit in [("text", "3"), (0.5, "2")]:
        write("set/3", {"id": [value]})
        with pytest.raises(cw.Error, match=f'set.{culprit}: .*column "id"'):
            imported("set")
        assert os.listdir() == ["set"]


def test_folders_name_splits_and_partitions():
    for split in ("train", "test"):
        write(f"hub/data/{split}-00000-of-00001.parquet", {"split": [split]})
    assert values("hub") == {"test": {"split": ["test"]}, "train": {"split": ["train"]}}
    assert values("hub", name="all") == {"all": {"split": ["test", "train"]}}
    columns = {"x": [1, 2, 3], "year": [10, 9, None], "code": ["007", "a/b", "007"]}
    pq.write_to_dataset(pa.table(columns), "hive", ["year", "code"])
    expected = {"x": [2, 1, 3], "year": [9, 10, None], "code": ["a/b", "007", "007"]}
    assert values("hive") == {"hive": expected}


def save(folder, names):
    for name in names:
        write(f"{folder}/{Path(name).name}", {"name": [name]}, "stream")
    state = {"_data_files": [{"filename": name} for name in names]}
    Path(folder, "state.json").write_text(json.dumps(state), "utf-8-sig")
    Path(folder, "dataset_info.json").write_text('{"license": "none"}')


def test_a_saved_dataset_is_taken_in_the_order_of_its_index():
    save("saved/train", ["b.arrow", "a.arrow"])
    save("saved/test", ["c.arrow"])
    write("saved/train/cache-1.arrow", TABLE, "stream")
    Path("saved/dataset_dict.json").write_text('{"splits": ["train", "test"]}')
    assert values("saved/train") == {"train": {"name": ["b.arrow", "a.arrow"]}}
    records = imported("saved", name="set")
    assert list(records) == ["set/test", "set/train"]
    assert records["set/test"].attrs["dataset_info"] == {"license": "none"}
    save("saved/test", ["../train/a.arrow"])
    with pytest.raises(cw.CorruptionError, match=r"state\.json: .*not a name in its own folder"):
        imported("saved")
    Path("saved/train/a.arrow").unlink()
    with pytest.raises(FileNotFoundError, match=r"a\.arrow"):
        imported("saved/train")


@pytest.mark.parametrize("form", ["parquet", "file", "stream"])
def test_a_damaged_shard_is_named_and_leaves_the_store_as_it_was(store, form):
    for name in ("1", "2"):
        write(f"set/{name}", {"x": [["text"] * 50] * 50}, form)
    Path("set/2").write_bytes(Path("set/2").read_bytes()[:-100])
    with pytest.raises(cw.CorruptionError, match=r"set.2: cannot read it as"):
        cw.convert.import_("set", store)
    assert store.record_names() == []
    store.write(timeout=0).abort()


def test_offsets_in_a_file_are_checked():
    write("data", {"x": ["a" * 77, "b"]}, "stream")
    offsets = np.array([0, 77, 78], "i4").tobytes()
    contents = Path("data").read_bytes()
    Path("data").write_bytes(contents.replace(offsets, np.array([0, 2**30, 78], "i4").tobytes()))
    with pytest.raises(cw.CorruptionError, match="data: "):
        imported("data")
    Path("data").write_bytes(contents * 2)
    with pytest.raises(cw.InvalidError, match="more bytes follow"):
        imported("data")


def test_a_file_that_expands_hugely_is_refused(monkeypatch):
    write("nulls", {"x": pa.Array.from_buffers(pa.null(), 2**31 - 1, [None])}, "stream")
    with pytest.raises(cw.InvalidError, match="expands to more than the limit"):
        imported("nulls")
    monkeypatch.setattr(batches, "FREE_BYTES", 0)
    repeated = pa.DictionaryArray.from_arrays(np.zeros(50_000, "i1"), ["x" * 2**20])
    write("repeated", {"x": repeated}, compression="zstd", write_statistics=False)
    with pytest.raises(cw.InvalidError, match="expands to more than the limit"):
        imported("repeated")


def test_batches_stay_small_whatever_the_row_groups():
    repeated = pa.DictionaryArray.from_arrays(np.zeros(1000, "i1"), [bytes(100_000)])
    write("data", {"x": repeated}, store_schema=False)
    assert max(batch.nbytes for batch, _ in batches.batches_of("parquet", "data")) < 5 << 20


def test_progress_reaches_the_end_and_may_stop_the_work():
    write("data", TABLE)
    calls = []
    cw.convert.import_("data", "out.cw", progress=lambda *counts: calls.append(counts))
    assert calls[-1] == (os.path.getsize("data"),) * 2

    def stop(done, total):
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        cw.convert.import_("data", "new.cw", progress=stop)
    with pytest.raises(KeyboardInterrupt):
        cw.convert.export("out.cw", "new.parquet", progress=stop)
    assert sorted(os.listdir()) == ["data", "out.cw"]


def test_export_says_which_records_it_takes_and_what_it_leaves(store):
    with pytest.raises(cw.InvalidError, match="has no records"):
        cw.convert.export(store, "a.parquet")
    store.create_records("train", TABLE)
    store["key"] = b"value"
    with pytest.warns(cw.Warning, match="the main table"):
        cw.convert.export(store, "a.parquet")
    store.create_records("test", TABLE[:0])
    with pytest.raises(cw.InvalidError, match="'test', 'train'"):
        cw.convert.export(store, "b.parquet")
    cw.convert.export(store, "b.parquet", name="test")
    assert (pq.read_table("a.parquet"), pq.read_table("b.parquet")) == (TABLE, TABLE[:0])
    with pytest.raises(FileExistsError):
        cw.convert.export(store, "a.parquet", name="test")


def test_a_missing_extra_is_named(monkeypatch):
    write("data", TABLE)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(cw.UnsupportedError, match=r"data: .*pip install 'chunkwell\[arrow\]'"):
        imported("data")
    assert os.listdir() == ["data"]
