"""Pickle, fork, and the command and imports of the package."""

import copy
import multiprocessing
import pickle
import subprocess
import sys

import numpy as np
import pytest

import chunkwell as cw

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def in_forked_child(work):
    """Starts `work` in a child. The function returned waits for it, and says if it succeeded."""
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    return lambda: child.join() or child.exitcode == 0


@pytest.mark.parametrize("mode", ["w", "x"])
def test_unpickling_clears_nothing(tmp_path, monkeypatch, mode):
    monkeypatch.chdir(tmp_path)
    store = cw.open("data.cw", mode)
    store["k"] = b"v"
    objects = store, store.create_table("t"), store.create_array("x", data=[1]), store.arrays
    monkeypatch.chdir("/")
    twin, table, x, arrays = pickle.loads(pickle.dumps(objects))
    table["k"], x[0] = b"t", 2
    assert type(twin) is cw.Store and twin != store and list(arrays) == ["x"]
    assert (twin["k"], store.table("t")["k"], store.arrays["x"][0]) == (b"v", b"t", 2)
    assert copy.deepcopy(cw.open(store.path)).read_only


def test_a_transaction_refuses_to_pickle(store):
    with store.write() as txn:
        for part in (txn, txn.create_table("t"), txn.create_array("x", 1)):
            with pytest.raises(cw.WrongTypeError, match="transaction"):
                pickle.dumps(part)


def test_a_pickled_snapshot_lasts_while_someone_holds_it(store, run_python, tmp_path):
    store["k"] = b"old"
    snap = store.read()
    (tmp_path / "snap").write_bytes(pickle.dumps(snap))
    store["k"] = b"new"
    assert run_python("import pickle; print(pickle.load(open('snap', 'rb'))['k'])") == "b'old'\n"
    snap.close()
    with pytest.raises(cw.ExpiredError):
        pickle.loads((tmp_path / "snap").read_bytes())


def test_a_forked_child_keeps_its_snapshot_while_the_parent_overwrites(store):
    x = store.create_array("x", data=np.ones((50, 1000)))
    snap = store.read()
    fixed, overwritten = snap.arrays["x"], multiprocessing.get_context("fork").Event()

    def child():
        overwritten.wait()
        assert (fixed[:] == 1).all() and (x[:] == 9).all()
        store["child"] = b"wrote"

    succeeded = in_forked_child(child)
    snap.close()
    for i in range(10):
        x[:] = i
        store.sync()
    overwritten.set()
    assert succeeded() and store["child"] == b"wrote"


def test_a_forked_child_cannot_use_its_parents_transaction_but_may_wait_for_it(store):
    with store.write() as txn:
        txn["k"] = b"parent"

        def child():
            with pytest.raises(cw.TransactionError, match="fork"):
                txn["k"] = b"child"
            with pytest.raises(cw.BusyError):
                store.write(timeout=0)
            txn.abort()

        assert in_forked_child(child)()
    assert store["k"] == b"parent"


def test_a_forked_child_cannot_go_on_with_its_parents_loader(store):
    batches = iter(cw.Loader(cw.Dataset(store.create_array("x", data=np.arange(500)))))
    next(batches)

    def child():
        with pytest.raises(cw.TransactionError, match="fork"):
            next(batches)

    assert in_forked_child(child)()
    assert len(list(batches)) == 499


def test_a_write_survives_a_process_that_never_closes(store, run_python):
    run_python(
        "import chunkwell, os; s = chunkwell.open('data.cw', 'a'); s['k'] = b'v'; os._exit(0)"
    )
    assert store["k"] == b"v"


def test_only_numpy_is_imported(run_python):
    script = """
        import sys, chunkwell
        list(chunkwell.Sampler(3))
        print({"torch", "zarr", "ml_dtypes", "lmdb"} & set(sys.modules))
    """
    assert run_python(script) == "set()\n"


def test_the_command(store):
    store["k"] = b"no newline\xff"

    def command(*args):
        done = subprocess.run([sys.executable, "-m", "chunkwell", *args], capture_output=True)
        return done.returncode, done.stdout

    assert command("get", store.path, "k") == (0, b"no newline\xff")
    assert command("get", store.path, "missing") == (1, b"")
    assert command("frobnicate") == (2, b"")


def test_a_forked_child_closes_without_waiting_for_its_parents_transaction(store):
    store["deferred"] = b"v"
    with store.write():
        child = multiprocessing.get_context("fork").Process(target=store.close, daemon=True)
        child.start()
        child.join(20)
        assert child.exitcode == 0
