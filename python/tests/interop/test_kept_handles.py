"""Unpickled stores share a handle that outlives them, as the tasks of a worker need."""

import contextlib
import os
import pickle
import shutil
import sys
from pathlib import Path

import pytest

import chunkwell as cw
from chunkwell.zarr import ChunkwellStore

linux = pytest.mark.skipif(sys.platform != "linux", reason="looks into /proc")


def pickled_store(path, value=b"v"):
    with cw.open(path, "x") as store:
        store["k"] = value
        return pickle.dumps(store)


def files_open_in(folder):
    names = set()
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            names.add(link.readlink())
    return {name.name for name in names if name.parent == folder}


def is_synced(store):
    return store.stats()["durable_commit"] == store.stats()["commit"]


def test_a_dropped_copy_neither_syncs_nor_holds_a_commit(store):
    pickled = pickle.dumps(store)
    for number in range(5):
        twin = pickle.loads(pickled)
        twin[str(number)] = b"v"
        assert len(twin) == number + 1
        del twin
    store.release()
    assert store.stats()["pinned_commits"] == []
    assert not is_synced(store)


def test_closing_a_copy_syncs_and_leaves_the_others_open(store):
    first, second = (pickle.loads(pickle.dumps(store)) for _ in range(2))
    first["a"] = b"v"
    first.close()
    assert is_synced(store)
    second["b"] = second["a"]


def test_a_worker_syncs_when_it_ends(store, run_python, tmp_path):
    (tmp_path / "pickled").write_bytes(pickle.dumps(store))
    run_python("import pickle; pickle.load(open('pickled', 'rb'))['k'] = b'v'")
    assert store["k"] == b"v"
    assert is_synced(store)


@pytest.mark.skipif(os.name != "posix", reason="changes a file that is open")
@pytest.mark.parametrize("replace", [os.replace, shutil.copyfile])
def test_a_copy_follows_the_path_to_another_file(tmp_path, replace):
    pickled = pickled_store(tmp_path / "a.cw")
    pickle.loads(pickled)["k"] = b"old"
    pickled_store(tmp_path / "b.cw", b"new")
    replace(tmp_path / "b.cw", tmp_path / "a.cw")
    assert pickle.loads(pickled)["k"] == b"new"
    (tmp_path / "a.cw").write_bytes(b"")
    with pytest.raises(cw.NotAStoreError):
        pickle.loads(pickled)
    (tmp_path / "a.cw").unlink()
    with pytest.raises(FileNotFoundError):
        pickle.loads(pickled)


@linux
@pytest.mark.parametrize("end", [cw.Store.close, lambda store: None], ids=["closed", "dropped"])
def test_the_original_takes_the_kept_handle_with_it(tmp_path, end):
    store = cw.open(tmp_path / "a.cw", "x")
    pickle.loads(pickle.dumps(store))["k"] = b"v"
    end(store)
    del store
    assert files_open_in(tmp_path) == set()


@linux
def test_a_closed_zarr_store_lets_the_file_go(tmp_path):
    with ChunkwellStore(tmp_path / "a.cw") as store:
        pickled = pickle.dumps(store)
    with pickle.loads(pickled) as twin:
        twin.sync()
    assert files_open_in(tmp_path) == set()


@linux
def test_only_the_latest_handles_are_kept(tmp_path):
    for number in range(40):
        pickle.loads(pickled_store(tmp_path / str(number)))
    assert files_open_in(tmp_path) == {str(number) for number in range(24, 40)}


@linux
def test_a_reader_is_kept_only_to_spare_it_verifying_deferred_commits(tmp_path):
    for name, settle in [("synced.cw", cw.Store.sync), ("deferred.cw", len)]:
        with cw.open(tmp_path / name, "x") as writer:
            writer["k"] = b"v"
            settle(writer)
            # A copy of the file is one that no handle of this process has open.
            shutil.copyfile(writer.path, tmp_path / f"copy-{name}")
        with cw.open(tmp_path / f"copy-{name}") as reader:
            pickled = pickle.dumps(reader)
        assert pickle.loads(pickled)["k"] == b"v"
    assert files_open_in(tmp_path) == {"copy-deferred.cw"}
