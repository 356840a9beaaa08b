"""A fork must not catch another thread in the middle of something that a process does only once."""

import sys

import pytest

TOUR = """
    import os, pickle, signal, sys, threading, time
    import numpy as np, chunkwell as cw, chunkwell.lmdb

    def tour():
        os.mkdir(folder := f"{os.getpid()}")
        with cw.open(f"{folder}/a.cw", "x") as store:
            store["key"] = memoryview(np.arange(4))[::2]
            x = store.create_array("x", data=np.arange(6.0))
            x[[np.int8(1)]] = x[[2]]
            x.append([7.0])
            rows = [{"text": "a", "ids": np.arange(n), "more": {"n": n}} for n in range(1, 5)]
            records = store.create_records("r", data=rows)
            assert records[1]["text"] == records[:2]["text"][0]
            store.tag("v1")
            for mistake in (lambda: store["none"], lambda: x[9], lambda: store.table(1)):
                try:
                    mistake()
                except (cw.Error, TypeError):
                    pass
            shards = cw.shards([store.path], array="x")
            for data in (cw.Dataset(store), cw.Dataset(records), shards):
                data = pickle.loads(pickle.dumps(cw.mix([data, data], length=4)))
                assert len(list(cw.Loader(data, 2, cw.Sampler(data), threads=1))) == 2
            data = cw.Dataset(records, lambda row: row["ids"])
            assert len(list(cw.Loader(data, 2, collate=True, ragged=[""], threads=1))) == 2
        with cw.lmdb.open(f"{folder}/b") as env, env.begin(write=np.True_) as txn:
            txn.cursor().putmulti([(b"a", b"b")])
"""

IMPORTS = """
    before = set(sys.modules)
    tour()
    print(*sorted(set(sys.modules) - before), end="")
"""

FORKS = """
    import ctypes

    # On one core, the main thread gets the GIL almost whenever the other lets go of it.
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    thread = threading.Thread(target=lambda: (os.nice(19), tour()))
    thread.start()
    forks, status = 0, ctypes.c_int()
    while thread.is_alive():
        if (child := os.fork()) == 0:
            signal.alarm(60)
            tour()
            os._exit(0)
        # This keeps the GIL, so the other thread stays where it is.
        ctypes.PyDLL(None).waitpid(child, ctypes.byref(status), 0)
        assert status.value == 0, f"child {forks} ended with {status.value}"
        forks += 1
        time.sleep(1e-5)
    print(forks)
"""


def test_nothing_is_imported_on_first_use(run_python):
    assert run_python(TOUR + IMPORTS) == ""


@pytest.mark.skipif(sys.platform != "linux", reason="it needs fork and Linux's scheduler")
def test_a_child_can_do_what_a_thread_of_its_parent_was_doing_for_the_first_time(run_python):
    assert int(run_python(TOUR + FORKS)) > 0
