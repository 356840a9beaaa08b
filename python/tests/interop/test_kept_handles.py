"""Unpickled stores share a handle that outlives them, as the tasks of a worker need."""

import contextlib
import os
import pickle
import shutil
import subprocess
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


def write_and_vanish(run_python, tmp_path, statement):
    source = f"import os, pickle; copy = pickle.load(open('pickled', 'rb')); {statement}"
    run_python(f"{source}; os._exit(0)")
    with cw.open(tmp_path / "a.cw") as reader:
        assert not is_synced(reader)


def test_closing_syncs_what_workers_wrote_after_a_sync(run_python, tmp_path):
    cw.open(tmp_path / "a.cw", "x").close()
    with cw.open(tmp_path / "a.cw", "r+") as store:
        (tmp_path / "pickled").write_bytes(pickle.dumps(store))
        store.sync()
        write_and_vanish(run_python, tmp_path, "copy['k'] = b'v'")
    assert is_synced(cw.open(tmp_path / "a.cw"))


def test_a_zarr_store_that_is_used_again_syncs_for_its_workers(run_python, tmp_path):
    store = ChunkwellStore(tmp_path / "a.cw")
    store.close()
    (tmp_path / "pickled").write_bytes(pickle.dumps(store))
    value = "zarr.core.buffer.cpu.Buffer.from_bytes(b'v')"
    write_and_vanish(run_python, tmp_path, f"import zarr; copy.set_sync('k', {value})")
    store.close()
    assert is_synced(cw.open(tmp_path / "a.cw"))


WORKER = """
import pickle, sys, chunkwell as cw
pickled = open("pickled", "rb").read()
pickle.loads(pickled)["k"] = bytes(5_000_000)
print(flush=True)
exec(sys.stdin.readline())
"""


@contextlib.contextmanager
def worker_that_wrote(store, tmp_path):
    """Yields a function that gives the worker its last statement and waits for its end."""
    (tmp_path / "pickled").write_bytes(pickle.dumps(store))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", WORKER], cwd=tmp_path, **pipes) as worker:

        def finish(statement):
            worker.communicate(statement, timeout=60)
            assert worker.returncode == 0

        try:
            worker.stdout.readline()
            yield finish
        finally:
            worker.kill()


@pytest.mark.parametrize("reader", ["cw.open('a.cw')", "pickle.loads(pickled)"])
def test_a_worker_closes_a_reader_while_its_parent_writes(tmp_path, reader):
    with cw.open(tmp_path / "a.cw", "x") as store, worker_that_wrote(store, tmp_path) as finish:
        with store.write() as txn:
            finish(f"{reader}.close()")
            txn["later"] = b"v"
        assert list(store) == [b"k", b"later"]


def test_a_closed_file_is_trimmed_and_no_worker_changes_it_later(tmp_path):
    path = tmp_path / "a.cw"
    cw.open(path, "x").close()
    with cw.open(path, "r+") as store, worker_that_wrote(store, tmp_path) as finish:
        store.close()
        closed = path.read_bytes(), path.stat().st_mtime_ns
        finish("pass")
    assert (path.read_bytes(), path.stat().st_mtime_ns) == closed
    assert os.name != "posix" or len(closed[0]) < 5_100_000


@pytest.mark.skipif(os.name != "posix", reason="changes a file that is open")
@pytest.mark.parametrize("length", [0, 4, 10_000, 30_000])
@pytest.mark.parametrize("then", ["pickle.loads(pickled)['k']", "raise cw.Error"])
def test_a_kept_handle_survives_its_file_being_cut(run_python, tmp_path, length, then):
    (tmp_path / "pickled").write_bytes(pickled_store(tmp_path / "a.cw"))
    output = run_python(f"""
        import os, pickle, chunkwell as cw
        pickled = open("pickled", "rb").read()
        pickle.loads(pickled)["k"] = bytes(100_000)
        os.truncate("a.cw", {length})
        try:
            {then}
        except cw.Error:
            print("refused")
    """)
    assert output == "refused\n"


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
