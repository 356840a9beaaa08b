"""What `ChunkwellStore` promises beyond zarr's own suite."""

import asyncio
import os
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr
from zarr.abc.store import OffsetByteRequest, RangeByteRequest, SuffixByteRequest
from zarr.core.buffer import cpu

import chunkwell as cw
from chunkwell.zarr import ChunkwellStore

buffer = cpu.Buffer.from_bytes


async def listed(names):
    return [name async for name in names]


@pytest.mark.parametrize(
    "layout",
    [{"zarr_format": 2}, {"zarr_format": 3}, {"shards": (200, 400)}, {"chunks": (400, 400)}],
    ids=str,
)
def test_arrays_survive_reopening(tmp_path, layout):
    data = np.random.default_rng(0).random((500, 400))
    with ChunkwellStore(tmp_path / "a.cw") as store:
        zarr.create_array(store, name="g/x", data=data, **{"chunks": (100, 100), **layout})
    assert os.listdir(tmp_path) == ["a.cw"]
    x = zarr.open_group(ChunkwellStore(tmp_path / "a.cw", read_only=True), mode="r")["g/x"]
    np.testing.assert_array_equal(x[:], data)
    np.testing.assert_array_equal(x[150:160, 7], data[150:160, 7])


@pytest.mark.parametrize("length", [0, 10, 1_000_000])
async def test_byte_ranges_are_clipped_to_the_value(store, length):
    store["k"] = value = np.random.default_rng(0).bytes(length)
    zarr_store = ChunkwellStore(store)
    for request, expected in [
        (RangeByteRequest(3, 700_000), value[3:700_000]),
        (RangeByteRequest(7, 2), b""),
        (RangeByteRequest(2**70, 2**71), b""),
        (OffsetByteRequest(4), value[4:]),
        (SuffixByteRequest(0), b""),
        (SuffixByteRequest(3), value[-3:]),
        (SuffixByteRequest(2**70), value),
    ]:
        assert (await zarr_store.get("k", byte_range=request)).to_bytes() == expected
        assert zarr_store.get_sync("k", byte_range=request).to_bytes() == expected
        assert await zarr_store.get("absent", byte_range=request) is None
    with pytest.raises(cw.InvalidError, match="negative"):
        await zarr_store.get("k", byte_range=OffsetByteRequest(-1))


async def test_a_large_chunk_keeps_its_bytes_while_others_reuse_memory(store):
    values = {str(n): np.random.default_rng(n).bytes(1_000_000 - n) for n in range(4)}
    store.update(values)
    zarr_store = ChunkwellStore(store)
    held = (await zarr_store.get("0")).as_numpy_array()[5:]
    for key, value in [*values.items()] * 2:
        assert (await zarr_store.get(key)).to_bytes() == value
    assert held.tobytes() == values["0"][5:]


async def test_listing_a_folder_names_each_child_once(store):
    keys = ["a", "a-b", "a.b/c", "a/b", "a/b/c", "a0", "é/1", b"\xff/1"]
    store.update(dict.fromkeys(keys, b"v"))
    zarr_store = ChunkwellStore(store)
    assert await listed(zarr_store.list_dir("")) == ["a", "a-b", "a.b", "a0", "é", "\udcff"]
    assert await listed(zarr_store.list_dir("a/")) == ["b"]
    assert await listed(zarr_store.list_dir("a0")) == []
    assert all([await zarr_store.exists(key) async for key in zarr_store.list()])


async def test_listing_a_folder_seeks_past_the_chunks(store, monkeypatch):
    store.update({f"{name}/c/{i}": b"" for name in "xyz" for i in range(2000)})
    scanned, scan = [], cw.Table._scan

    def counting(table, *args):
        keys, values = scan(table, *args)
        scanned.extend(keys)
        return keys, values

    monkeypatch.setattr(cw._native, "Table", type("Counting", (cw.Table,), {"_scan": counting}))
    assert await listed(ChunkwellStore(store).list_dir("")) == ["x", "y", "z"]
    assert len(scanned) == 3


def test_chunks_are_synced_at_close_and_not_one_by_one(store):
    before = store.stats()["durable_commit"]
    with ChunkwellStore(store.path) as zarr_store:
        zarr.create_array(zarr_store, data=np.arange(1, 201), chunks=(1,))
        assert len(store) == 201
        assert store.stats()["durable_commit"] == before
    assert store.stats()["durable_commit"] == store.stats()["commit"]


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_chunks_survive_a_killed_writer(store, run_python):
    printed = run_python(
        """
        import os, signal, sys, numpy, zarr
        from chunkwell.zarr import ChunkwellStore
        if os.fork() == 0:
            x = zarr.create_array(ChunkwellStore(sys.argv[1]), data=numpy.arange(50), chunks=(5,))
            os.kill(os.getpid(), signal.SIGKILL)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        """,
        store.path,
    )
    assert int(printed) == -signal.SIGKILL
    assert zarr.open_array(ChunkwellStore(store), mode="r")[:].tolist() == list(range(50))


@pytest.mark.parametrize("pipeline", ["BatchedCodecPipeline", "FusedCodecPipeline"])
def test_threads_write_one_array(store, pipeline):
    if not hasattr(zarr.core.codec_pipeline, pipeline):
        pytest.skip(f"this zarr has no {pipeline}")
    with zarr.config.set({"codec_pipeline.path": f"zarr.core.codec_pipeline.{pipeline}"}):
        x = zarr.create_array(ChunkwellStore(store), shape=(40, 8), chunks=(1, 4), dtype="i4")
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda row: x.__setitem__(row, row), range(40)))
        assert x[:].tolist() == [[row] * 8 for row in range(40)]


async def test_set_if_not_exists_yields_to_a_write_that_it_had_to_wait_for(store):
    zarr_store = ChunkwellStore(store.path)
    with ThreadPoolExecutor(1) as other:
        txn = other.submit(store.write).result()
        txn["k"] = b"first"
        waiting = asyncio.create_task(zarr_store.set_if_not_exists("k", buffer(b"second")))
        await asyncio.sleep(0)
        # The loop still serves reads meanwhile.
        assert await zarr_store.get("k") is None
        assert not waiting.done()
        txn.commit()
    await waiting
    assert store["k"] == b"first"


def test_a_table_keeps_zarr_apart_from_other_keys(store):
    store["mine"] = b"kept"
    zarr.open_group(ChunkwellStore(store, table="zarr"), mode="w")
    assert dict(store) == {b"mine": b"kept"}
    assert list(store.table("zarr")) == [b"zarr.json"]
    with pytest.raises(cw.NotFoundError, match="other"):
        ChunkwellStore(store.path, table="other", read_only=True)


async def test_closing_leaves_twins_and_a_given_store_open(store):
    for source in (store, store.path):
        writer = ChunkwellStore(source)
        reader = writer.with_read_only(True)
        await writer.set("k", buffer(b"v"))
        writer.close()
        assert await reader.exists("k")
        reader.close()
        await writer.delete("k")
        assert "k" not in store


async def test_a_pickle_follows_the_file_and_never_creates_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ChunkwellStore("a.cw") as store:
        await store.set("k", buffer(b"v"))
        pickled = pickle.dumps(store)
    monkeypatch.chdir(tmp_path.parent)
    assert await pickle.loads(pickled).exists("k")
    store.path.unlink()
    with pytest.raises(FileNotFoundError):
        await pickle.loads(pickled).set("k", buffer(b"v"))


async def test_bad_input_is_refused_and_changes_nothing(store, tmp_path):
    zarr_store = ChunkwellStore(store)
    with pytest.raises(cw.InvalidError, match="1025"):
        await zarr_store._set_many([("short", buffer(b"")), ("k" * 1025, buffer(b""))])
    assert await zarr_store.get("k" * 1025) is None
    with pytest.raises(cw.WrongTypeError, match="Buffer, not bytes"):
        await zarr_store.set("k", b"v")
    with pytest.raises(cw.ReadOnlyError):
        await ChunkwellStore(cw.open(store.path)).set("k", buffer(b""))
    with pytest.raises(cw.WrongTypeError, match="Snapshot"):
        ChunkwellStore(store.read())
    with pytest.raises(FileNotFoundError):
        ChunkwellStore(tmp_path / "absent.cw", read_only=True)
    with pytest.raises(cw.NotAStoreError):
        ChunkwellStore(tmp_path)
    assert len(store) == 0


def test_only_this_module_needs_zarr(run_python):
    printed = run_python("""
        import sys
        sys.modules["zarr"] = None
        import chunkwell, chunkwell.convert
        try:
            import chunkwell.zarr
        except ImportError as error:
            print(error)
    """)
    assert "pip install" in printed


@pytest.mark.parametrize("length", [4, 1 << 20], ids=["on the loop", "on a thread"])
@pytest.mark.parametrize("by_path", [False, True])
def test_a_write_inside_the_callers_transaction_raises(store, length, by_path):
    target = ChunkwellStore(store.path if by_path else store)
    z = zarr.create_array(target, shape=length, chunks=(length,), dtype="u1", compressors=None)
    z[:] = 2
    with store.write():
        for value in (1, 0):  # Zeros delete the chunk.
            with pytest.raises(cw.TransactionError, match="end that transaction"):
                z[:] = value
        assert z[0] == 2
    z[:] = 3
    assert z[0] == 3


def test_a_transaction_on_another_file_does_not_hinder_a_write(store, tmp_path):
    z = zarr.create_array(ChunkwellStore(tmp_path / "other.cw"), shape=1 << 20, dtype="u1")
    data = np.random.default_rng(0).integers(256, size=1 << 20, dtype="u1")
    with store.write():
        z[:] = data
    assert (z[:] == data).all()
