"""Threads that share a transaction, and signals."""

import itertools
import random
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import chunkwell as cw
from chunkwell import lmdb
from chunkwell._access import writing

pytestmark = pytest.mark.usefixtures("no_collection")
needs_timers = pytest.mark.skipif(sys.platform == "win32", reason="uses an interval timer")


def interleaved(work, count=4):
    """Runs `work(n)` on `count` threads, which give way to each other after every line."""
    barrier = threading.Barrier(count)

    def give_way(*_):
        time.sleep(1e-6)
        return give_way

    def run(n):
        barrier.wait()
        sys.settrace(give_way)
        return work(n)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


@contextmanager
def alarm(seconds, handler=signal.default_int_handler):
    previous = signal.signal(signal.SIGALRM, handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def test_only_one_thread_sets_a_default(store):
    with store.write() as txn:
        for key in map(str, range(20)):
            answers = interleaved(lambda n, key=key: txn.setdefault(key, b"%d" % n))
            assert set(answers) == {txn[key]}


@pytest.mark.parametrize(
    "take", [lambda txn, key: txn.pop(key, None), lambda txn, _: txn.popitem()[1]]
)
def test_each_value_is_popped_once(store, take):
    values = [b"%02d" % i for i in range(40)]
    with store.write() as txn:
        txn.update(zip(values, values, strict=True))
        taken = interleaved(lambda n: [take(txn, key) for key in values[n // 2 * 10 :][:10]])
        taken = [value for part in taken for value in part if value is not None]
        assert sorted([*taken, *txn.values()]) == values and len(taken) >= 20


@pytest.mark.parametrize("form", [dict, iter])
def test_no_thread_sees_half_an_update(store, form):
    keys = list("abcdefgh")

    def work(n):
        txn.update(form([(key, b"%d" % n) for key in keys]))
        return len(set(txn.get_many(keys)))

    with store.write() as txn:
        assert interleaved(work) == [1] * 4


def test_threads_keep_each_others_attributes(store):
    with store.write() as txn:
        interleaved(lambda n: [txn.attrs.update({f"{n}.{i}": i}) for i in range(3)])
        chosen = interleaved(lambda n: txn.attrs.setdefault("owner", n))
        assert len(txn.attrs) == 13 and set(chosen) == {txn.attrs["owner"]}


def test_rows_that_threads_append_stay_together(store):
    with store.write() as txn:
        x = txn.create_array("x", shape=(0, 2), dtype="i2")
        interleaved(lambda n: [x.append([[n, row] for row in range(3)]) for _ in range(3)])
        appends = x[:].reshape(12, 3, 2)
    assert (appends[:, :, 1] == np.arange(3)).all()
    assert (appends[:, :, 0] == appends[:, :1, 0]).all()


def test_each_call_on_a_shared_lmdb_cursor_is_atomic(tmp_path):
    # Values this long are read and written without the GIL.
    values = [bytes([n]) * 300_000 for n in range(4)]

    def work(n):
        key = b"%d" % n
        for _ in range(40):
            cursor.put(key, values[n])
            assert cursor.get(key) == values[n]
            shown, value = cursor.item()
            assert value == (values[int(shown)] if shown else b"")
            assert cursor.pop(key) == values[n]

    with lmdb.open(tmp_path) as env, env.begin(write=True) as txn:
        cursor = txn.cursor()
        interleaved(work)
        assert txn.stat()["entries"] == 0


def test_no_thread_sees_half_a_putmulti(tmp_path):
    keys = [b"a", b"b", b"c", b"d"]

    def work(n):
        txn.cursor().putmulti((key, b"%d" % n) for key in keys)
        return len(set(txn.get_many(keys)))

    with lmdb.open(tmp_path) as env, env.begin(write=True) as txn:
        assert interleaved(work) == [1] * 4


def test_an_update_may_wait_for_threads_that_use_its_transaction(store):
    def produce(key):
        txn[key + "/source"] = b"v"
        return key, txn[key + "/source"]

    with store.write() as txn, ThreadPoolExecutor(1) as pool:
        txn.update(pool.submit(produce, key).result() for key in "abc")
    assert len(store) == 6


def test_a_call_that_waits_for_a_reader_lets_it_in_but_keeps_writers_out(store):
    with store.write() as txn, ThreadPoolExecutor(2) as pool:
        with writing(txn._source):
            txn["k"] = b"first"
            write = pool.submit(txn.__setitem__, "k", b"second")
            assert pool.submit(txn.get, "k").result() == b"first"
            assert not write.done()
        write.result()
    assert store["k"] == b"second"


def test_half_an_update_cannot_be_committed_from_inside(store):
    def pairs():
        yield "k", b"v"
        txn.commit()

    with pytest.raises(cw.TransactionError, match="inside"), store.write() as txn:
        txn.update(pairs())
    assert len(store) == 0


@needs_timers
@pytest.mark.parametrize("block", [True, False], ids=["with block", "single call"])
def test_ctrl_c_at_any_moment_frees_the_writer_lock(store, block):
    delays = random.Random(0)
    with cw.open(store.path, "r+") as rival:
        for _ in range(300):
            with pytest.raises(KeyboardInterrupt) as caught, alarm(delays.uniform(5e-5, 5e-4)):
                while block:
                    with store.write(durable=False) as txn:
                        txn["k"] = b"v"
                while True:
                    store.update(k=b"v")
                    store.pop("k")
            # `caught` keeps every frame alive, as a notebook does.
            rival.write(timeout=0).abort()
            assert caught.tb is not None


@needs_timers
def test_ctrl_c_ends_the_wait_for_a_turn_and_aborts(store):
    entered, done = threading.Event(), threading.Event()

    def hog():
        with writing(txn._source):
            entered.set()
            done.wait()

    with ThreadPoolExecutor(1) as pool:
        try:
            with pytest.raises(KeyboardInterrupt), alarm(0.3), store.write() as txn:
                txn["k"] = b"v"
                pool.submit(hog)
                entered.wait()
            store.write(timeout=0).abort()
        finally:
            done.set()
    assert len(store) == 0


@needs_timers
def test_a_signal_handler_closes_an_lmdb_environment_during_a_call(tmp_path):
    env = lmdb.open(tmp_path / "data.cw", subdir=False, sync=False)
    with env.begin(write=True) as txn:
        txn.put(b"committed", b"v")
    txn = env.begin(write=True)
    txn.put(b"k", bytes(200 << 20))
    with pytest.raises(lmdb.Error, match="closed"), alarm(0.01, lambda *_: env.close()):
        while True:
            txn.get(b"k")
    with cw.open(tmp_path / "data.cw", "r+") as store:
        stats = store.stats()
        assert stats["durable_commit"] == stats["commit"] and list(store) == [b"committed"]
        store.write(timeout=0).abort()


@needs_timers
def test_ctrl_c_stops_a_long_put_and_the_transaction_goes_on(store):
    with store.write() as txn:
        # Untouched zeros take no memory.
        value = np.zeros(4 << 30, "u1")
        with pytest.raises(KeyboardInterrupt), alarm(0.01):
            txn["long"] = value
        txn["short"] = b"v"
    assert list(store) == [b"short"]


@needs_timers
def test_ctrl_c_stops_a_batch_of_endless_keys(store, tmp_path):
    with lmdb.open(tmp_path / "env") as env, env.begin() as txn:
        for call in (store.get_many, store.prefetch, txn.get_many, txn.cursor().getmulti):
            keys = itertools.repeat(b"k", 10**8)
            with pytest.raises(KeyboardInterrupt), alarm(0.01):
                call(keys)
            assert next(keys, None) is not None


@needs_timers
def test_ctrl_c_stops_a_list_of_an_lmdb_cursor(store):
    store.update((b"%06d" % i, b"") for i in range(200_000))
    records = []
    with lmdb.open(store.path, readonly=True) as env, env.begin() as txn:
        cursor = txn.cursor()
        with pytest.raises(KeyboardInterrupt), alarm(0.002):
            records.extend(cursor)
    assert len(records) < len(store)


def test_a_deletion_that_takes_several_steps_has_exact_bounds(store):
    table = store.create_table("t")
    table.update((b"%06d" % i, b"") for i in range(200_000))
    with store.write() as txn:
        assert txn.table("t").delete_range(start=b"000002", stop=b"199999") == 199_997
        assert list(txn.table("t")) == [b"000000", b"000001", b"199999"]
        txn.abort()
    store.drop_table("t")
    assert store.table_names() == []


@needs_timers
def test_a_deletion_that_ctrl_c_stops_is_never_committed_in_part(tmp_path):
    with lmdb.open(tmp_path, sync=False) as env:
        with env.begin(write=True) as txn:
            for i in range(20_000):
                env.open_db(b"%d" % i, txn)
        main, txn = env.open_db(), env.begin(write=True)
        with pytest.raises(KeyboardInterrupt), alarm(0.005):
            while True:
                txn.drop(main)
        # A fast machine finishes the deletion before it looks for signals.
        try:
            txn.commit()
            expected = 0
        except lmdb.BadTxnError:
            expected = 20_000
        assert len(env.dbs()) == expected
        env.begin(write=True).abort()
