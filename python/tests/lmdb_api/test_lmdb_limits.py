"""Syncs that are put off, many databases, and little memory."""

import os
import sys

import pytest

import chunkwell as cw
from chunkwell import lmdb


@pytest.mark.parametrize("ending", ["commit", "abort", "forget"])
@pytest.mark.parametrize("earlier_commit", [False, True])
def test_a_sync_inside_a_transaction_happens_at_its_end(tmp_path, ending, earlier_commit):
    path = tmp_path / "data.cw"
    with lmdb.open(path, subdir=False, sync=False) as env, cw.open(path) as observer:
        if earlier_commit:
            with env.begin(write=True) as txn:
                txn.put(b"earlier", b"v")
        txn = env.begin(write=True)
        txn.put(b"k", b"v")
        env.sync()
        if ending != "forget":
            getattr(txn, ending)()
        del txn
        stats = observer.stats()
        assert stats["durable_commit"] == stats["commit"]
        assert ("k" in observer) == (ending == "commit")


@pytest.mark.parametrize("scans", [False, True], ids=["looked up", "listed"])
def test_the_main_database_follows_thousands_of_names(tmp_path, scans):
    names = [b"%04d" % i + b"\xff" * (i % 2) for i in range(3000)]
    with lmdb.open(tmp_path) as env:
        with env.begin(write=True) as txn:
            if scans:
                assert not txn.cursor().first()
            for name in names:
                txn.put(b"k", name, db=env.open_db(name, txn))
        with env.begin(write=True) as txn:
            if scans:
                assert txn.cursor().last()
            for name in names[::3]:
                assert txn.get(name) is not None
                txn.drop(env.open_db(name, txn))
                assert txn.get(name) is None
            with pytest.raises(lmdb.IncompatibleError):
                txn.put(names[1], b"v")
            del names[::3]
            assert list(txn.cursor().iternext(values=False)) == names
        assert env.dbs() == names


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_only_the_pages_in_use_of_an_lmdb_file_are_mapped(tmp_path, run_python):
    real = pytest.importorskip("lmdb")
    with real.open(str(tmp_path)) as env, env.begin(write=True) as txn:
        txn.put(b"k", b"v" * 50_000)
    os.truncate(tmp_path / "data.mdb", 1 << 38)
    printed = run_python("""
        import resource
        from chunkwell import lmdb
        resource.setrlimit(resource.RLIMIT_AS, (16 << 30, 16 << 30))
        print(len(lmdb.open(".", readonly=True).begin().get(b"k")))
    """)
    (tmp_path / "data.mdb").unlink()
    assert printed == "50000\n"


@pytest.mark.parametrize("of_lmdb", [False, True], ids=["store", "LMDB file"])
@pytest.mark.parametrize("buffers", [False, True])
def test_a_batch_longer_than_a_run_with_values_of_every_size(tmp_path, of_lmdb, buffers):
    writer = pytest.importorskip("lmdb") if of_lmdb else lmdb
    records = {b"%d" % size: os.urandom(size) for size in (0, 10, 5000, 40_000, 17 << 20)}
    with writer.open(str(tmp_path), map_size=1 << 26, max_dbs=1) as env:
        env.open_db(b"name")
        with env.begin(write=True) as txn:
            txn.cursor().putmulti(records.items())
    keys = [b"absent", b"10"] * 9000 + [b"name", *records, b"name"]
    with lmdb.open(tmp_path, readonly=True) as env, env.begin(buffers=buffers) as txn:
        records[b"name"] = txn.get(b"name")
        assert txn.get_many(keys) == [records.get(key) for key in keys]
        assert {bytes(key): value for key, value in txn.cursor()} == records
