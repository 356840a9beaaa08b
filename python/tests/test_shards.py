"""A dataset of many files."""

import itertools
import multiprocessing
import os
import pickle
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import chunkwell as cw

pytestmark = [
    pytest.mark.filterwarnings("error::chunkwell.Warning"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]


@pytest.fixture
def paths(tmp_path):
    """Four shards, one of them empty, whose numbers go from 0 to 8."""
    paths = [tmp_path / f"train-{number}.cw" for number in (1, 2, 3, 10)]
    for path, numbers in zip(paths, (range(3), range(3, 5), range(0), range(5, 9)), strict=True):
        with cw.open(path, "x") as store, store.write() as txn:
            txn.create_array("x", data=np.array(numbers, "i8"))
            txn.create_array("y", data=-np.array(numbers, "i1"))
            txn.create_table("named").update({f"{i * 3}.txt": b"%d" % i for i in numbers})
            txn.update({f"k{i}": b"%d" % i for i in numbers})
    return paths


def overwrite(path):
    with cw.open(path, "r+") as store:
        for value in range(4):
            with store.write() as txn:
                txn.arrays["x"][...] = 100 + value


def test_a_pattern_sorts_numbers_as_numbers_and_a_list_keeps_its_order(
    paths, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    data = cw.shards("train-*.cw", array="x")
    assert list(cw.shards("train-{1..2}.cw", array="x")) == [0, 1, 2, 3, 4]
    monkeypatch.chdir("/")
    assert list(data) == list(pickle.loads(pickle.dumps(data))) == list(range(9))
    assert list(cw.shards(paths[::-1], array="x")) == [5, 6, 7, 8, 3, 4, 0, 1, 2]
    odd = shutil.copy(paths[1], tmp_path / "[1]*.cw" if os.name != "nt" else tmp_path / "[1].cw")
    assert list(cw.shards(odd, array="x")) == [3, 4]


def test_shards_are_tables_or_arrays(paths):
    texts = [b"%d" % i for i in range(9)]
    assert list(cw.shards(paths)) == list(cw.shards(paths, table="named", keys="%d.txt")) == texts
    assert cw.shards(paths, prefix="k4", transform=lambda key, value: key)[:] == [b"k4"]
    assert cw.shards(paths, array=("x", "y"), transform=lambda x, y: x * y)[4] == -16
    assert cw.shards(paths, array={"a": "x", "b": "y"})[8] == {"a": 8, "b": -8}
    windows = cw.windows(cw.shards(paths, array="x"), 4, 2)
    assert np.array_equal(windows[::-1], [range(4, 8), range(2, 6), range(4)])
    [batch] = cw.Loader(cw.shards(paths, array=("x", "y")), 4, [8, 0, 4, 1])
    assert np.array_equal(batch, [[8, 0, 4, 1], [-8, 0, -4, -1]])


def value(number):
    """Some lie in their leaves or share a block, and some are long."""
    return b"<%d>" % number * (3000 if number % 97 == 0 else number % 5 + 1)


@pytest.mark.parametrize(("io", "codec"), [("auto", None), ("direct", None), ("auto", "zstd")])
def test_one_batch_spans_trees_of_different_heights(tmp_path, io, codec):
    starts = [0, 1, 3000, 3050]
    for start, stop in itertools.pairwise(starts):
        with cw.open(tmp_path / f"{start}.cw", "x") as store, store.write() as txn:
            values = list(map(value, range(start, stop)))
            txn.update((f"{number:05}", it) for number, it in enumerate(values, start))
            wide = np.arange(start, stop).repeat(600).reshape(-1, 600)
            txn.create_records("train", {"value": values, "wide": wide}, codec=codec)
    table, records = (cw.shards(tmp_path / "*.cw", io=io, records=it) for it in (None, "train"))
    order = [3049, 97, 0, *range(5, 3050, 43), 3007, 97]
    values = list(map(value, order))
    assert table[order] == next(iter(cw.Loader(table, 100, order))) == values
    assert [(it["value"], it["wide"][-1]) for it in records[order]] == list(
        zip(values, order, strict=True)
    )
    [batch] = cw.Loader(records, 100, order)
    assert (batch["value"].tolist(), batch["wide"][:, 0].tolist()) == (values, order)


@pytest.mark.parametrize("content", [{}, {"array": "packed"}, {"array": "fixed"}])
def test_damage_names_its_shard(tmp_path, content):
    for name in "ab":
        with cw.open(tmp_path / f"{name}.cw", "x") as store, store.write() as txn:
            txn["key"] = b"marker"
            txn.create_array("packed", data=[b"marker"], packed=True)
            txn.create_array("fixed", data=np.frombuffer(b"marker" * 900, "u1")[None])
    damaged = tmp_path / "b.cw"
    damaged.write_bytes(damaged.read_bytes().replace(b"marker", b"MARKER"))
    with pytest.raises(cw.CorruptionError, match=r"b\.cw"):
        cw.shards(tmp_path / "*.cw", **content)[[0, 1]]


def test_shards_are_read_at_a_tag(paths):
    for path in paths:
        with cw.open(path, "r+") as store:
            store.tag("v1")
        overwrite(path)
    data = cw.shards(paths, array="x", tag="v1")
    with cw.open(paths[0], "r+") as store:
        del store.tags["v1"]
    assert list(pickle.loads(pickle.dumps(data))) == list(range(9))


def test_a_mistake_names_its_shard(paths, tmp_path):
    for missing in (tmp_path / "test-*.cw", [paths[0], tmp_path / "test-1.cw"]):
        with pytest.raises(FileNotFoundError, match="test-"):
            cw.shards(missing)
    (tmp_path / "train-11.cw").write_text("not a store")
    with pytest.raises(cw.NotAStoreError, match="train-11"):
        cw.shards(tmp_path / "train-*.cw")
    with cw.open(paths[1], "r+") as store:
        del store.arrays["x"]
        store.drop_table("named")
    for options in ({"array": "x"}, {"table": "named"}):
        with pytest.raises(cw.NotFoundError, match=r"train-2\.cw"):
            cw.shards(paths, **options)
    for options in (
        {"array": "x", "table": "named"},
        {"array": "y", "keys": "%d"},
        {"columns": ["a"]},
    ):
        with pytest.raises(cw.InvalidError):
            cw.shards(paths, **options)
    for given, options in (
        (set(paths), {}),
        (7, {}),
        (paths, {"array": 1}),
        (paths, {"transform": 1}),
    ):
        with pytest.raises(cw.WrongTypeError):
            cw.shards(given, **options)
    with pytest.warns(cw.SamplingWarning, match="name their records, array or table"):
        assert list(cw.shards(paths[2])) == []


def test_a_reopened_shard_is_the_same_commit_or_an_error(paths):
    data = cw.shards(paths, array="x")
    pickled = pickle.dumps(data)
    overwrite(paths[0])
    assert list(pickle.loads(pickled)) == list(range(9))
    del data
    os.replace(shutil.copy(paths[3], paths[3].with_name("other")), paths[1])
    for index, name in ((0, "train-1"), (3, "train-2")):
        with pytest.raises(cw.ExpiredError, match=name):
            pickle.loads(pickled)[index]
    assert pickle.loads(pickled)[8] == 8


def read(data, indices):
    return [int(item) for item in data[indices]]


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_workers_read_the_same_commits_and_epoch(paths, method):
    shards = cw.shards(paths, array="x", transform=abs)
    data = cw.mix(shards.split([0.6, 0.4]), length=4)
    sampler = cw.Sampler(data)
    sampler.set_epoch(3)
    overwrite(paths[3])
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        assert pool.submit(read, data, list(sampler)).result() == data[list(sampler)]


MANY = """
    import os, pickle, resource, shutil, threading
    import numpy as np, chunkwell as cw

    with cw.open("0.cw", "x") as store:
        store.create_array("x", data=np.arange(3))
    for number in range(1, 2000):
        shutil.copy("0.cw", f"{number}.cw")
    with cw.open("1234.cw", "r+") as store:
        store.arrays["x"][...] = [7, 8, 9]
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    data, expected = cw.shards("*.cw", array="x"), np.tile(np.arange(3), 2000)
    expected[3702:3705] += 7

    def check(data, seed):
        order = list(cw.Sampler(6000, seed))[:700] + [3703, 0]
        assert data[order] == expected[order].tolist()
        batches = list(cw.Loader(data, 100, order, threads=8))
        assert np.array_equal(np.concatenate(batches), expected[order])
        passed.append(len(os.listdir("/dev/fd")))

    passed = []
    if os.uname().sysname == "Linux":
        # The first shard is closed by now, and still pinned.
        with cw.open("0.cw", "r+") as store:
            for value in range(5):
                with store.write() as txn:
                    txn.arrays["x"][...] = value
    threads = [threading.Thread(target=check, args=(data, seed)) for seed in range(2)]
    for thread in threads:
        thread.start()
    if os.fork() == 0:
        check(data, 7)
        os._exit(0)
    check(pickle.loads(pickle.dumps(data)), 8)
    for thread in threads:
        thread.join()
    assert np.array_equal(cw.windows(data, 3000)[1], expected[3000:])
    assert os.wait()[1] == 0 and len(passed) == 3 and max(passed) < 160, passed
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it needs fork")
def test_two_thousand_shards_need_few_descriptors(run_python):
    assert run_python(MANY) == ""
