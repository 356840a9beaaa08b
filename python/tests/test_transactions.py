"""Transactions, snapshots and views, with threads and signals."""

import gc
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import chunkwell as cw


def test_a_transaction_is_atomic_and_durable(store):
    x = store.create_array("x", (0, 2), "i4")
    with store.write() as txn:
        txn["k"] = b"v"
        txn.arrays["x"].append([[1, 2]])
        assert (txn["k"], len(txn.arrays["x"])) == (b"v", 1)
        assert ("k" in store, len(x)) == (False, 0)
    assert (store["k"], len(x)) == (b"v", 1)
    assert store.stats()["durable_commit"] == store.stats()["commit"]
    with pytest.raises(ZeroDivisionError), store.write() as txn:
        del txn["k"]
        txn.arrays["x"].append([[3, 4]])
        raise ZeroDivisionError
    assert (store["k"], len(x)) == (b"v", 1)


def test_an_ended_transaction_refuses_everything(store):
    with store.write(durable=False) as txn:
        x = txn.create_array("x", data=[1])
        txn.commit()
    for call in (txn.commit, txn.__len__, lambda: x[0], lambda: x.append([2])):
        with pytest.raises(cw.ClosedError, match="ended"):
            call()
    txn.abort()
    assert store.arrays["x"][0] == 1


def test_a_forgotten_transaction_aborts_at_once(store):
    store.write()["k"] = b"v"
    store["other"] = b""
    assert list(store) == [b"other"]


def test_a_transaction_may_change_while_it_is_iterated(store):
    with store.write() as txn:
        txn.update((f"{i:03}", b"") for i in range(100))
        seen = []
        for key in txn:
            seen.append(int(key))
            del txn[f"{int(key) + 1:03}"]
    assert seen == list(range(0, 100, 2))


def test_a_snapshot_is_fixed_until_it_is_closed(store):
    store["k"] = b"old"
    x = store.create_array("x", data=[1, 2])
    with store.read() as snap:
        fixed = snap.arrays["x"]
        store["k"] = b"new"
        x.append([3])
        assert (snap["k"], fixed.shape, x.shape) == (b"old", (2,), (3,))
    for call in (lambda: snap["k"], lambda: fixed[0]):
        with pytest.raises(cw.ClosedError):
            call()


def test_views_outlive_transaction_growth_overwrite_and_close(store):
    value, rows = os.urandom(50_000), np.arange(4000.0).reshape(4, 1000)
    with store.write() as txn:
        txn.update(large=value, small=b"small")
        x = txn.create_array("x", data=rows)
        txn.create_array("blank", (4, 9), fill_value=7)
        views = [txn.view("large"), txn.view("small"), x.view[1], txn.arrays["blank"].view[1]]
    for source in (store, store.read()):
        views += [source.view("large"), source.view("small")]
        views += [source.arrays["x"].view[1], source.arrays["blank"].view[1]]
    del source
    for i in range(20):
        with store.write() as txn:
            txn.update({"large": bytes(50_000), "small": b"other", f"grow{i}": bytes(2 << 20)})
            txn.arrays["x"][:] = txn.arrays["blank"][:] = i
    store.close()
    gc.collect()
    assert [bytes(v) for v in views] == [
        value,
        b"small",
        *map(bytes, (rows[1], np.full(9, 7.0))),
    ] * 3


def test_views_cannot_be_made_writable(store):
    store["k"] = b"value"
    view = store.view("k")
    with pytest.raises(TypeError):
        view[0] = 0
    for array in (np.frombuffer(view.obj, "u1"), store.create_array("x", data=np.eye(3)).view[1]):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True


def test_writing_past_ones_own_transaction_is_an_error_not_a_hang(store, tmp_path):
    x = store.create_array("x", data=[1])
    os.link(store.path, tmp_path / "link.cw")
    shutil.copy(store.path, tmp_path / "copy.cw")
    with cw.open(tmp_path / "link.cw", "r+") as link, store.write() as txn:
        for call in (
            lambda: store.__setitem__("k", b""),
            lambda: link.__setitem__("k", b""),
            lambda: x.append([2]),
            lambda: x.attrs.update(a=1),
            lambda: cw.open(store.path, "w"),
            store.clear,
            store.write,
            store.sync,
        ):
            with pytest.raises(cw.TransactionError, match="this thread"):
                call()
        with cw.open(tmp_path / "copy.cw", "r+") as copy:
            copy["k"] = b"another file"
        txn["k"] = b"v"
    assert dict(store) == {b"k": b"v"}


def test_closing_a_store_does_not_wait_for_its_own_transaction(store):
    store["before"] = b""
    txn = store.write()
    txn["k"] = b"v"
    store.close()
    txn.commit()
    assert list(cw.open(store.path)) == [b"before", b"k"]


@contextmanager
def written_by_another_thread(store):
    with ThreadPoolExecutor(1) as pool:
        txn = pool.submit(store.write).result()
        try:
            yield
        finally:
            txn.abort()


def test_a_timeout_ends_the_wait_for_the_writer(store):
    with written_by_another_thread(store):
        for timeout in (0, 0.12):
            with pytest.raises(TimeoutError):
                store.write(timeout=timeout)
    for timeout in (-1, float("nan")):
        with pytest.raises(ValueError, match="timeout"):
            store.write(timeout=timeout)
    store.write(timeout=float("inf")).abort()


@contextmanager
def ctrl_c_soon():
    """Expects SIGINT to stop the block. The thread that sends it needs the GIL to be released."""
    timer = threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            yield
    finally:
        timer.cancel()


@pytest.mark.parametrize("wait", [cw.Store.write, cw.Store.clear, cw.Store.sync])
def test_ctrl_c_ends_the_wait_for_the_writer(store, wait):
    store["unsynced"] = b""
    with written_by_another_thread(store), ctrl_c_soon():
        wait(store)


def test_ctrl_c_stops_a_long_read_half_way(store):
    x = store.create_array("x", (64, 4_000_000), "u1", blocks=(1, 1), fill_value=1)
    out = np.zeros(x.shape, "u1")
    with ctrl_c_soon():
        x.take(range(64), out=out)
    assert out[-1, -1] == 0


def test_a_write_stopped_half_way_cannot_be_committed(store):
    store.create_array("x", (1 << 30, 1000), "u1", codec="lz4")
    with pytest.raises(cw.TransactionError, match="half-way"), store.write() as txn, ctrl_c_soon():
        txn.arrays["x"][:] = np.arange(1000)
    assert store.arrays["x"].nbytes_stored == 0


def test_a_buffer_that_changes_during_a_write_is_stored_with_its_checksum(store):
    shared, stop = np.zeros((64, 32_768), "u1"), threading.Event()
    x = store.create_array("x", shared.shape, "u1")
    packed = store.create_array("packed", shared.shape, "u1", codec="zstd")

    def scribble():
        while not stop.is_set():
            np.add(shared, 1, out=shared)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(scribble)
        try:
            for i in range(15):
                store["large"], store[f"small{i}"], x[:] = shared, shared[0], shared
                packed[:] = shared
                assert store.check()["entries"] >= i + 2 and packed[:].shape == shared.shape
        finally:
            stop.set()


def test_threads_share_a_store_and_a_transaction(store):
    store["count"] = b"0"
    store.create_array("x", (0, 70_000), "i4")

    def count(_):
        with store.write(durable=False) as txn:
            txn["count"] = b"%d" % (int(txn["count"]) + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(200)))
        with store.write() as txn:
            rows = [np.full((1, 70_000), i, "i4") for i in range(40)]
            list(pool.map(txn.arrays["x"].append, rows))
    assert store["count"] == b"200" and sorted(store.arrays["x"][:, -1]) == list(range(40))


def test_a_transaction_used_from_inside_its_own_call_raises(store):
    with store.write() as txn:
        x = txn.create_array("x", data=[1, 2])

        class Sneaky:
            def __index__(self):
                return len(txn)

        with pytest.raises(cw.TransactionError, match="inside"):
            x[Sneaky() :]
