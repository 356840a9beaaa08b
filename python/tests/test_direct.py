"""Reads that go past the page cache."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading

import numpy as np
import pytest

import chunkwell as cw

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux reads directly")

VALUES = {b"%04d" % i: os.urandom(3000 + 997 * i) for i in range(120)}
BYTES = sum(map(len, VALUES.values()))
ROWS = np.random.default_rng(0).integers(0, 256, (300, 16384), dtype="u1")


@pytest.fixture(scope="module")
def direct(tmp_path_factory):
    path = tmp_path_factory.mktemp("direct") / "data.cw"
    with cw.open(path, "x") as store:
        store.update(VALUES)
        store.create_array("rows", data=ROWS)
    with cw.open(path, io="direct") as store:
        yield store


def bytes_from_disk():
    with open("/proc/self/io") as counts:
        return int(dict(line.split(": ") for line in counts)["read_bytes"])


def read_all(store):
    return store.stats()["io"], dict(zip(VALUES, store.get_many(list(VALUES)), strict=True))


def test_the_way_is_chosen_at_open_and_stats_say_why(direct):
    assert direct.stats()["io"] == "direct"
    assert cw.open(direct.path, io="cached").stats()["io"] == "cached"
    stats = cw.open(direct.path).stats()
    assert (stats["io"], stats["io_reason"]) == ("cached", "the stores being read fit in memory")
    with pytest.raises(ValueError, match="'auto', 'cached' or 'direct'"):
        cw.open(direct.path, io="fast")


@pytest.mark.parametrize(
    "read",
    [
        lambda store: [store[key] for key in VALUES],
        lambda store: store.get_many(list(VALUES)),
        lambda store: list(store.values()),
        lambda store: cw.Dataset(store)[:],
        lambda store: [value for batch in cw.Loader(cw.Dataset(store), 32) for value in batch],
    ],
)
def test_calls_that_copy_read_from_the_disk_each_time(direct, read):
    for _ in range(2):
        before = bytes_from_disk()
        assert read(direct) == list(VALUES.values())
        assert 0.95 * BYTES < bytes_from_disk() - before < 1.3 * BYTES


def test_array_rows_are_read_directly_and_views_are_not(direct):
    rows, before = direct.arrays["rows"], bytes_from_disk()
    assert (rows[[7, 299, 7, 100]] == ROWS[[7, 299, 7, 100]]).all() and (rows[5] == ROWS[5]).all()
    assert (rows[:] == ROWS).all()
    assert bytes_from_disk() - before >= ROWS.nbytes
    assert (rows.view[9] == ROWS[9]).all() and direct.view(b"0100") == VALUES[b"0100"]


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_read_directly_while_their_parent_does(direct, method):
    assert read_all(pickle.loads(pickle.dumps(direct))) == ("direct", VALUES)
    done, seen = threading.Event(), []

    def keep_reading():
        while not done.is_set():
            seen.append(read_all(direct) == ("direct", VALUES))

    thread = threading.Thread(target=keep_reading)
    thread.start()
    try:
        with multiprocessing.get_context(method).Pool(3) as pool:
            assert pool.map(read_all, [direct] * 6) == [("direct", VALUES)] * 6
    finally:
        done.set()
        thread.join()
    assert seen and all(seen)


def test_ctrl_c_stops_a_batch_and_the_next_is_whole(direct, no_collection):
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            while True:
                direct.get_many(list(VALUES) * 40)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert read_all(direct) == ("direct", VALUES)
