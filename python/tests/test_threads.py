"""Threads and signal handlers that share a transaction."""

import random
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import chunkwell as cw
from chunkwell._access import writing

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


@pytest.mark.parametrize("take", [lambda txn, key: txn.pop(key, None), lambda txn, _: txn.popitem()[1]])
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
