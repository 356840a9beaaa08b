"""Deleting rows, and giving the space back."""

import os
import pickle

import numpy as np
import pytest

import chunkwell as cw

KEYS = [
    3,
    -1,
    np.int8(2),
    slice(2, 7),
    slice(None, None, -3),
    slice(50, 60),
    [7, 0, 7, -2],
    [],
    range(4),
    np.array([1, 5], "u1"),
    np.arange(10) % 3 == 0,
    [True, False] * 5,
]


@pytest.mark.parametrize("key", KEYS, ids=repr)
def test_rows_are_deleted_as_numpy_does(store, key):
    kept = np.ones(10, bool)
    kept[key] = False
    numbers, words = np.arange(30).reshape(10, 3), np.array([f"word {i}" for i in range(10)], "T")
    ragged = store.create_array("ragged", shape=(0, None), dtype="i8")
    ragged.append([list(range(i)) for i in range(10)])
    assert ragged.delete(key) == 10 - kept.sum()
    assert [len(row) for row in ragged] == np.flatnonzero(kept).tolist()
    for name, data, packed in [("x", numbers, False), ("y", words, False), ("z", words, True)]:
        array = store.create_array(name, data=data, packed=packed)
        del array[key]
        assert array[...].tolist() == data[kept].tolist()


@pytest.mark.parametrize("key", KEYS[3:7] + KEYS[-2:], ids=repr)
def test_records_lose_the_same_rows_in_every_column(store, key):
    rows = [
        {"id": i, "image": bytes([i]) * 3000 * i, "meta": {"tags": ["a"] * i} if i % 4 else None}
        for i in range(10)
    ]
    train = store.create_records("train", rows)
    gone = set(np.arange(10)[key].tolist())
    with pytest.raises(cw.InvalidError, match="selection"):
        del train.select("id")[key]
    del train[key]
    assert list(train) == [row for row in rows if row["id"] not in gone]


@pytest.mark.parametrize(
    ("key", "error"),
    [
        (10, IndexError),
        ([0, -11], IndexError),
        ([True, False], IndexError),
        (True, IndexError),
        (1.0, IndexError),
        ([[0, 1]], IndexError),
        (np.ma.array([0, 1], mask=[0, 1]), IndexError),
        ((0, 1), TypeError),
        (..., TypeError),
        ("0", TypeError),
    ],
    ids=repr,
)
def test_a_bad_choice_of_rows_deletes_nothing_and_spares_the_transaction(store, key, error):
    with store.write() as txn:
        x = txn.create_array("x", data=np.zeros((10, 2)))
        with pytest.raises(error) as raised:
            del x[key]
        assert isinstance(raised.value, cw.Error)
    assert store.arrays["x"].shape == (10, 2)
    with pytest.raises(cw.ReadOnlyError):
        del store.read().arrays["x"][0]


def test_deleting_rows_keeps_the_memory_flat(run_python):
    grown = run_python("""
        import re, numpy as np, chunkwell as cw
        def status(name):
            return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        x = cw.open("big.cw", "x").create_array("x", shape=(0, 1000), dtype="u1")
        for i in range(60):
            x.append(np.full((5000, 1000), i + 1, "u1"))
        open("/proc/self/clear_refs", "w").write("5")
        before = status("VmRSS")
        del x[::1000]
        assert len(x) == 299_700 and x[-1][0] == 60
        print(status("VmHWM") - before)
    """)
    assert int(grown) < 100 << 20


def images(store):
    """An array of 40 long rows, of which every second one has been deleted since a tag."""
    rows = np.random.default_rng(0).integers(0, 256, (40, 100_000), "u1")
    x = store.create_array("x", data=rows)
    store.tag("v1")
    del x[::2]
    return x, rows


def test_compact_returns_the_bytes_and_says_what_stayed_and_why(store):
    x, rows = images(store)
    kept = store.compact()
    assert (kept.tags, kept.readers, kept.reader_bytes) == (["v1"], [], 0)
    assert kept.tag_bytes >= 2_000_000
    assert "tags=['v1']" in repr(kept)

    with store.read(tag="v1") as snapshot:
        del store.tags["v1"]
        kept = store.compact()
        assert (kept.tags, len(kept.readers), kept.tag_bytes) == ([], 1, 0)
        assert kept.reader_bytes >= 2_000_000
        assert np.array_equal(snapshot.arrays["x"], rows)

    # Having read through the store itself keeps nothing.
    assert np.array_equal(x, rows[1::2])
    before = os.stat(store.path).st_blocks * 512
    freed = store.compact()
    after = os.stat(store.path)
    assert freed == pytest.approx(before - after.st_blocks * 512, abs=16 << 10)
    assert isinstance(freed, int)
    assert f"{freed}" == str(freed) == str(int(freed))
    assert pickle.loads(pickle.dumps(freed)).file_bytes == after.st_size < 2_400_000
    assert np.array_equal(x, rows[1::2])


def test_an_exception_from_progress_stops_it(store):
    x, rows = images(store)
    del store.tags["v1"]

    def progress(so_far):
        store["steps"] = b"the lock is free"
        if so_far.moved_bytes:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        store.compact(progress)
    assert np.array_equal(x, rows[1::2])


def test_it_needs_a_store_that_this_thread_may_write(store):
    with pytest.raises(cw.ReadOnlyError):
        cw.open(store.path).compact()
    with store.write(), pytest.raises(cw.TransactionError):
        store.compact()


def test_the_first_release_reads_and_writes_beside_it_and_afterwards(store, run_released):
    values = {f"{i:03}": os.urandom(110_000) for i in range(40)} | {"long": os.urandom(20 << 20)}
    store["gap"] = bytes(21 << 20)
    store.update(values)
    for key in ["gap", *list(values)[:40:2]]:
        del store[key]
        values.pop(key, None)
    script = """
        import sys, chunkwell as cw
        with cw.open(sys.argv[1], "r+") as store:
            store[sys.argv[2]] = sys.argv[2].encode() * 20_000
            print(store.check()["entries"])
    """

    def write_with_the_first_release():
        key = f"released {len(values)}"
        values[key] = key.encode() * 20_000
        assert int(run_released(script, store.path, key)) == len(values)

    def between_steps(so_far):
        # One of these falls between the steps that copy the long value.
        if so_far.moved_bytes >= 16 << 20 and len(values) < 23:
            write_with_the_first_release()

    assert store.compact(between_steps) > 21 << 20
    write_with_the_first_release()
    assert len(values) == 24
    assert {key.decode(): value for key, value in store.items()} == values
