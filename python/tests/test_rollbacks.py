"""A program hears of deferred commits that were lost."""

import pickle
import warnings
from contextlib import contextmanager

import pytest

import chunkwell as cw
from chunkwell import lmdb

MARK = b"a value that will be damaged"


def damage(path):
    with open(path, "r+b") as file:
        file.seek(file.read().index(MARK))
        file.write(b"A")


@pytest.fixture
def kill_a_writer(tmp_path, run_python):
    """Makes a store. Returns a call that adds a deferred commit to it, and damages that."""
    with cw.open(tmp_path / "data.cw", "x") as store:
        store["synced"] = b"v"

    def kill():
        run_python(f"""
            import os, chunkwell
            store = chunkwell.open("data.cw", "r+")
            store["lost"] = {MARK!r} + bytes(5000)
            os._exit(0)
        """)
        damage(store.path)
        return store.path

    return kill


@contextmanager
def warns(times):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    found = [(warning.category, warning.filename) for warning in caught]
    assert found == [(cw.RollbackWarning, __file__)] * times


def test_open_check_and_copy_each_warn_once(kill_a_writer, tmp_path):
    path = kill_a_writer()
    with warns(1):
        store = cw.open(path, "r+")
    with warns(1):
        assert store.check()["rolled_back"] and store.check()["rolled_back"]
    with warns(1):
        store.copy_to(tmp_path / "a.cw")
        store.copy_to(tmp_path / "b.cw")
    with warns(0):
        store["later"] = b"v"
        store.close()
        assert list(cw.open(path)) == [b"later", b"synced"]


def test_the_warning_can_be_made_an_error(kill_a_writer):
    path = kill_a_writer()
    with warnings.catch_warnings(), pytest.raises(cw.RollbackWarning, match="--salvage"):
        warnings.simplefilter("error")
        cw.open(path)


def test_pickles_that_share_a_handle_warn_once(kill_a_writer):
    path = kill_a_writer()
    with warns(1):
        store = cw.open(path, "r+")
    with warns(1):
        assert [len(pickle.loads(pickle.dumps(store))) for _ in range(3)] == [1] * 3
    store.close()


def test_lmdb_warns_at_open_and_copy(kill_a_writer, tmp_path):
    path = kill_a_writer()
    with warns(1):
        env = lmdb.open(path, subdir=False)
    with warns(1):
        env.copy(tmp_path / "copy.cw")
    with warns(0), env, env.begin(write=True) as txn:
        txn.put(b"k", b"v")


def test_the_zarr_stores_warn(kill_a_writer):
    stores = pytest.importorskip("chunkwell.zarr")
    path = kill_a_writer()
    with warns(2):
        stores.ChunkwellStore(path, read_only=True).close()
        stores.view(path)
