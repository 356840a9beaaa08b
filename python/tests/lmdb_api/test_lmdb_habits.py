"""What dataset code does with py-lmdb, and the traps of LMDB that it then no longer meets."""

import gc
import multiprocessing
import os
import pickle
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import chunkwell
import chunkwell.lmdb as lmdb

RECORDS = {b"image-%09d" % i: bytes([i]) * (i * 700) for i in range(64)}
READER = {"readonly": True, "lock": False, "readahead": False, "meminit": False}
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")


@pytest.fixture(params=["store", "lmdb"])
def dataset(request, tmp_path):
    """A directory with `RECORDS`, in each kind of file."""
    module = lmdb if request.param == "store" else pytest.importorskip("lmdb")
    with module.open(str(tmp_path / "set"), 1 << 26) as env, env.begin(write=True) as txn:
        txn.cursor().putmulti(RECORDS.items())
    return tmp_path / "set"


def reads_everything(txn):
    return all(txn.get(key) == value for key, value in RECORDS.items())


def is_durable(path):
    with chunkwell.open(path) as store:
        stats = store.stats()
        return stats["durable_commit"] == stats["commit"]


def read_in_worker(env, db, txn):
    sys.exit(not (reads_everything(env.begin(db)) and dict(txn.cursor()) == RECORDS))


@pytest.mark.parametrize("map_size", [None, 0, 1, 1 << 40, 10**13, 1e13])
def test_any_map_size_and_one_reader_limit_nothing(dataset, map_size):
    env = lmdb.open(str(dataset), map_size=map_size, max_readers=1, **READER)
    transactions = [env.begin() for _ in range(200)]
    assert reads_everything(transactions[-1]) and env.max_readers() == 1
    assert env.info()["map_size"] >= max(map_size or 0, sum(map(len, RECORDS.values())))


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_an_environment_and_its_transaction_reach_workers(dataset, method, monkeypatch):
    monkeypatch.chdir(dataset.parent)
    env = lmdb.open("set", max_readers=1, **READER)
    monkeypatch.chdir(dataset)
    context, arguments = multiprocessing.get_context(method), (env, env.open_db(), env.begin())
    workers = [context.Process(target=read_in_worker, args=arguments) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0, 0]


def test_an_environment_opens_twice_is_true_and_serves_threads(dataset):
    first, second = lmdb.open(dataset), lmdb.open(dataset)
    assert first and second and first != second
    shared = second.begin()
    first.close()
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(reads_everything, [shared] * 8))


def test_buffers_outlive_everything(dataset):
    env = lmdb.open(dataset, **READER)
    with env.begin(buffers=True) as txn:
        views = [txn.get(key) for key in RECORDS]
        others = [txn.get_many(RECORDS), [value for _, value in txn.cursor()]]
    env.close()
    del env, txn
    gc.collect()
    for found in (views, *others):
        assert all(isinstance(view, memoryview) and view.readonly for view in found)
        assert found == list(RECORDS.values())


def test_buffers_and_endless_readers_are_untouched_by_writes(tmp_path):
    env = lmdb.open(tmp_path, sync=False)
    with env.begin(write=True, buffers=True) as txn:
        txn.put(b"k", b"a" * 50_000)
        from_writer = txn.get(b"k")
    endless, from_reader = env.begin(), env.begin(buffers=True).get(b"k")
    for size in range(1, 40):
        with env.begin(write=True) as txn:
            txn.put(b"k", b"b" * 50_000 * size)
        env.set_mapsize(size << 20)
    assert from_writer == from_reader == endless.get(b"k") == b"a" * 50_000


def test_a_directory_holds_data_mdb_and_the_users_own_files(tmp_path):
    (tmp_path / "meta_info.txt").write_text("mine")
    with lmdb.open(tmp_path) as env, env.begin(write=True) as txn:
        txn.put(b"k", b"v")
    assert sorted(os.listdir(tmp_path)) == ["data.mdb", "meta_info.txt"]
    for path in (tmp_path, tmp_path / "data.mdb"):
        with chunkwell.open(path) as store:
            assert store[b"k"] == b"v"
        command = [sys.executable, "-m", "chunkwell", "get", path, "k"]
        assert subprocess.run(command, capture_output=True, check=True).stdout == b"v"


def test_without_subdir_there_is_one_file(tmp_path):
    with lmdb.open(tmp_path / "0001.lmdb", subdir=False) as env, env.begin(write=True) as txn:
        txn.put(b"k", b"v")
    (found,) = tmp_path.iterdir()
    assert lmdb.open(found, subdir=False, **READER).begin().get(b"k") == b"v"


def test_an_empty_file_becomes_a_store_and_keeps_its_permissions(tmp_path):
    descriptor, path = tempfile.mkstemp(dir=tmp_path)
    os.close(descriptor)
    mode = os.stat(path).st_mode
    with pytest.raises(lmdb.Error):
        lmdb.open(path, subdir=False, readonly=True)
    with lmdb.open(path, subdir=False).begin(write=True) as txn:
        assert txn.put(b"k", b"v")
    assert os.stat(path).st_mode == mode


@pytest.mark.parametrize("per_commit", [1, 1000, 10**9])
def test_a_writer_that_expects_a_full_map_never_meets_one(tmp_path, per_commit):
    env = lmdb.open(tmp_path, map_size=1 << 16, map_async=True, writemap=True)
    txn = env.begin(write=True)
    for i in range(1, 2501):
        txn.put(b"%d" % i, b"v" * 500)
        if i % per_commit == 0:
            txn.commit()
            txn = env.begin(write=True)
    txn.commit()
    assert env.info()["map_size"] == 1 << 16
    env.set_mapsize(env.info()["map_size"] * 4096)
    assert (env.info()["map_size"], env.stat()["entries"]) == (1 << 28, 2500)
    assert [int(part) for part in lmdb.__version__.split(".")] == [3, 0, 0]


@pytest.mark.parametrize("option", [{}, {"sync": False}, {"metasync": False}, {"map_async": True}])
def test_three_options_defer_commits_until_sync(tmp_path, option):
    env = lmdb.open(tmp_path, **option)
    for finish in (env.sync, env.close):
        with env.begin(write=True) as txn:
            txn.put(b"k", b"v")
        assert is_durable(tmp_path) == (not option)
        finish()
        assert is_durable(tmp_path)


def test_sync_and_close_do_not_wait_for_the_callers_own_writer(tmp_path):
    env, other = lmdb.open(tmp_path, sync=False), lmdb.open(tmp_path, sync=False)
    for handle in (env, other):
        with handle.begin(write=True) as txn:
            txn.put(b"k", b"v")
    with env.begin(write=True) as txn:
        txn.put(b"k", b"w")
        env.sync()
        with pytest.raises(lmdb.Error, match="thread"):
            other.sync()
        other.close()
    assert env.begin().get(b"k") == b"w" and is_durable(tmp_path)


def test_threads_take_turns_to_write_and_one_thread_cannot_wait_for_itself(tmp_path):
    envs = [lmdb.open(tmp_path, sync=False) for _ in range(2)]

    def add(env):
        with env.begin(write=True) as txn:
            txn.put(b"n", b"%d" % (int(txn.get(b"n", b"0")) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, envs * 100))
    with envs[0].begin(write=True) as txn:
        assert txn.get(b"n") == b"200"
        for env in envs:
            with pytest.raises(lmdb.Error, match="thread"):
                env.begin(write=True)


@needs_fork
def test_a_forked_child_cannot_commit_its_parents_changes(tmp_path):
    env = lmdb.open(tmp_path)
    txn = env.begin(write=True)
    txn.put(b"k", b"v")

    def child():
        with pytest.raises(lmdb.BadTxnError):
            txn.commit()
        env.close()

    worker = multiprocessing.get_context("fork").Process(target=child)
    worker.start()
    worker.join()
    assert worker.exitcode == 0 and env.begin().get(b"k") is None
    txn.commit()
    assert env.begin().get(b"k") == b"v"


def test_unpickling_keeps_options_and_makes_nothing(tmp_path):
    env = lmdb.open(tmp_path / "set", 1 << 30, sync=False, max_readers=3, lib_version=1)
    saved = pickle.dumps(env)
    with pickle.loads(saved) as twin:
        assert (twin.flags(), twin.info(), twin.lib_version()) == (
            env.flags(),
            env.info(),
            (1, 0, 2),
        )
    with env.begin(write=True) as txn, pytest.raises(TypeError, match="write transaction"):
        pickle.dumps(txn)
    env.close()
    (tmp_path / "set/data.mdb").unlink()
    with pytest.raises(lmdb.Error):
        pickle.loads(saved)
    assert os.listdir(tmp_path / "set") == []


def test_a_refused_drop_leaves_the_database_and_its_cursors(tmp_path):
    with lmdb.open(tmp_path / "db", max_dbs=1) as env:
        db = env.open_db(b"d")
        with env.begin(db, write=True) as txn:
            txn.put(b"k", b"v")
        with env.begin(db) as txn:
            cursor = txn.cursor()
            with pytest.raises(lmdb.ReadonlyError):
                txn.drop(db)
            assert list(cursor) == [(b"k", b"v")]
