"""A program hears of deferred commits that were lost."""

import pickle
import sys
import warnings
from contextlib import contextmanager

import pytest

import chunkwell as cw
from chunkwell import lmdb

HEADER_BYTES = 24 << 10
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


@pytest.mark.parametrize("kind", ["store", "lmdb"])
def test_a_write_that_finds_the_rollback_warns_once(kill_a_writer, tmp_path, kind):
    path = tmp_path / "data.cw"
    handle = cw.open(path, "r+") if kind == "store" else lmdb.open(path, subdir=False)
    before = path.read_bytes()[:HEADER_BYTES]
    kill_a_writer()
    # The one part of the header that has changed is the root of the deferred commit.
    with open(path, "r+b") as file:
        after = file.read(HEADER_BYTES)
        at = max(at for at in range(HEADER_BYTES) if before[at] != after[at])
        file.seek(at)
        file.write(bytes([after[at] ^ 1]))
    with warns(1), handle:
        for key in (b"a", b"b"):
            if kind == "store":
                handle[key] = b"v"
            else:
                with handle.begin(write=True) as txn:
                    txn.put(key, b"v")
    assert list(cw.open(path)) == [b"a", b"b", b"synced"]


def lose_the_deferred_commits(path):
    """Damages them, and has another handle go on without them."""
    damage(path)
    with warns(1), cw.open(path, "r+") as other:
        other["later"] = b"v"


@pytest.mark.parametrize("call", ["sync", "close"])
@pytest.mark.parametrize("kind", ["store", "lmdb", "zarr"])
def test_the_handle_that_made_lost_commits_raises(tmp_path, kind, call):
    path, value = tmp_path / "data.cw", MARK + bytes(5000)
    if kind == "store":
        handle = cw.open(path, "x")
        handle["lost"] = value
    elif kind == "lmdb":
        handle = lmdb.open(path, subdir=False, sync=False)
        with handle.begin(write=True) as txn:
            txn.put(b"lost", value)
    else:
        handle = pytest.importorskip("chunkwell.zarr").ChunkwellStore(path)
        buffers = pytest.importorskip("zarr.core.buffer.cpu")
        handle.set_sync("lost", buffers.Buffer.from_bytes(value))
    lose_the_deferred_commits(path)
    with pytest.raises(cw.CorruptionError, match="lost"):
        getattr(handle, call)()


def test_a_store_that_is_dropped_unclosed_prints_its_loss(tmp_path, monkeypatch):
    printed = []
    monkeypatch.setattr(sys, "unraisablehook", lambda event: printed.append(str(event.exc_value)))
    store = cw.open(tmp_path / "data.cw", "x")
    store["lost"] = MARK + bytes(5000)
    lose_the_deferred_commits(store.path)
    del store
    assert len(printed) == 1 and "lost" in printed[0]
