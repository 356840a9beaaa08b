"""Waiting for the writer's lock, and sharing a file with other programs."""

import os
import subprocess
import sys
import time

import pytest

import chunkwell as cw

posix = pytest.mark.skipif(os.name != "posix", reason="uses fork, signals or fcntl")

RIVAL = """
import sys, time, chunkwell as cw
store = cw.open(sys.argv[1], "r+")
while True:
    with store.write(durable=False) as txn:
        txn["count"] = b"%d" % (int(txn["count"]) + 1)
        time.sleep(0.002)
"""


def test_a_writer_that_never_pauses_lets_a_waiter_in(store):
    store["count"] = b"0"
    passed = []
    with subprocess.Popen([sys.executable, "-c", RIVAL, store.path]) as rival:
        try:
            while len(passed) < 9 and rival.poll() is None:
                time.sleep(0.01)
                if before := int(store["count"]):
                    with store.write(timeout=20, durable=False) as txn:
                        passed.append(int(txn["count"]) - before)
        finally:
            rival.kill()
    assert sorted(passed)[6] <= 16


@posix
@pytest.mark.parametrize("call", ["store.write()", "store.sync()", "store.close()"])
def test_ctrl_c_ends_a_wait_for_the_writer(run_python, call):
    output = run_python(f"""
        import multiprocessing, signal, threading, chunkwell as cw
        store, other = cw.open("a.cw", "x"), cw.open("a.cw", "r+")
        worker = multiprocessing.get_context("fork").Process(target=lambda: store.update(k=b"v"))
        worker.start()
        worker.join()
        held = []
        thread = threading.Thread(target=lambda: held.append(other.write()))
        thread.start()
        thread.join()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            {call}
        except KeyboardInterrupt:
            held[0].abort()
            other.write(timeout=20).abort()
            print("interrupted")
    """)
    assert output == "interrupted\n"


@posix
def test_another_programs_lock_is_an_error_that_locks_false_avoids(store):
    import fcntl

    store["k"] = b"v"
    store.release()
    with store.path.open("r+b") as file:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with pytest.raises(cw.BusyError, match="another program has locked"):
            cw.open(store.path)
        assert cw.open(store.path, locks=False)["k"] == b"v"


def test_a_view_stays_the_same_with_locks_false(store):
    store["k"] = b"1" * 50_000
    view = cw.open(store.path, locks=False).view("k")
    for _ in range(8):
        with store.write() as txn:
            txn["k"] = b"2" * 50_000
    assert view == b"1" * 50_000
