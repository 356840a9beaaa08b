"""Dask and xarray on a store, from threads and from a cluster of processes."""

import os
import pickle
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from dask.distributed import Client

import chunkwell as cw
from chunkwell.zarr import ChunkwellStore, view

DATA = np.random.default_rng(0).integers(0, 1000, (60, 40))


@pytest.fixture(scope="module")
def cluster():
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=2, set_as_default=False, **addresses) as client:
        assert len({os.getpid(), *client.run(os.getpid).values()}) == 3
        yield client


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    return request.getfixturevalue("cluster") if request.param == "cluster" else "threads"


def test_from_array_reads_a_native_array(store, scheduler):
    x = store.create_array("x", data=DATA, chunks=(16, 16), codec="zstd")
    lazy = da.from_array(x, chunks=x.chunks)
    np.testing.assert_array_equal(lazy.sum(0).compute(scheduler=scheduler), DATA.sum(0))
    picked = lazy[[50, 3, 3], ::-7].compute(scheduler=scheduler)
    np.testing.assert_array_equal(picked, DATA[[50, 3, 3], ::-7])
    assert da.from_array(x).max().compute(scheduler=scheduler) == DATA.max()


def mapped_bytes():
    status = Path("/proc/self/status").read_text()
    return int(status.partition("RssFile:")[2].split()[0]) * 1024


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="only Linux tells")
@pytest.mark.parametrize("through_zarr", [False, True])
def test_what_a_task_has_read_does_not_count_as_the_workers_memory(store, through_zarr):
    store.create_array("x", data=np.ones((1 << 16, 1024), "u1"), chunks=(2048, 1024))
    x = zarr.open_array(view(store), path="x") if through_zarr else store.arrays["x"]
    x = pickle.loads(pickle.dumps(x))
    assert x[:2048].all()
    before = mapped_bytes()
    assert all(x[start : start + 2048].all() for start in range(0, 1 << 16, 2048))
    assert mapped_bytes() - before < 16 << 20


def test_from_array_of_a_snapshot_ignores_later_writes(store, scheduler):
    store.create_array("x", data=DATA)
    with store.read() as snapshot:
        lazy = da.from_array(snapshot.arrays["x"], chunks=20)
        store.arrays["x"][:] = 0
        assert lazy.sum().compute(scheduler=scheduler) == DATA.sum()
    assert da.from_array(store.read().arrays["x"], chunks=20).name != lazy.name


@pytest.mark.parametrize("codec", [None, "zstd"])
def test_store_needs_no_lock_where_tasks_share_a_chunk(store, scheduler, codec):
    y = store.create_array("y", shape=DATA.shape, dtype="i8", chunks=False, codec=codec)
    da.store(da.from_array(DATA, chunks=(13, 11)) + 1, y, lock=False, scheduler=scheduler)
    np.testing.assert_array_equal(y[:], DATA + 1)


def test_one_array_is_computed_from_another_of_the_same_store(store, scheduler):
    x = store.create_array("x", data=DATA, chunks=(16, 16))
    y = store.create_array("y", shape=DATA.T.shape, dtype="f8")
    da.store(da.from_array(x, chunks=x.chunks).T / 2, y, lock=False, scheduler=scheduler)
    np.testing.assert_array_equal(y[:], DATA.T / 2)


def test_xarray_computes_on_a_view(store, scheduler):
    x = store.create_array("x", data=DATA, chunks=(16, 40), dimension_names=["t", "site"])
    dataset = xr.open_zarr(view(store))
    x[:] = 0
    assert dataset.x.chunks == ((16, 16, 16, 12), (40,))
    np.testing.assert_array_equal(dataset.x.sum("t").compute(scheduler=scheduler), DATA.sum(0))


def test_xarray_writes_and_reads_a_zarr_store(store, scheduler):
    dataset = xr.Dataset({"x": (("t", "site"), DATA)}, {"t": np.arange(60)}, {"title": "test"})
    with ChunkwellStore(store.path) as target:
        write = dataset.chunk(t=7).to_zarr(target, compute=False, consolidated=False)
        write.compute(scheduler=scheduler)
        read = xr.open_zarr(target, consolidated=False)
        xr.testing.assert_identical(read.compute(scheduler=scheduler), dataset)


@pytest.mark.parametrize("native", [True, False], ids=["native", "zarr"])
def test_tasks_do_not_sync_and_closing_the_original_does(store, cluster, native):
    lazy = da.from_array(DATA, chunks=(2, 40)) + 1
    if native:
        store.create_array("y", shape=DATA.shape, dtype="i8")
        target = cw.open(store.path, "r+")
        write = da.store(lazy, target.arrays["y"], lock=False, compute=False)
    else:
        target = ChunkwellStore(store.path)
        dataset = xr.Dataset({"y": (("t", "site"), lazy)})
        write = dataset.to_zarr(target, compute=False, consolidated=False)
    store.sync()
    before = store.stats()
    write.compute(scheduler=cluster)
    assert store.stats()["commit"] >= before["commit"] + 30
    assert store.stats()["durable_commit"] == before["durable_commit"]
    target.close()
    assert store.stats()["durable_commit"] == store.stats()["commit"]


def test_processes_agree_on_who_set_a_key_first(store, cluster):
    def claim(name, target):
        value = zarr.core.buffer.cpu.Buffer.from_bytes(name)
        seen = []
        for key in map(str, range(100)):
            zarr.core.sync.sync(target.set_if_not_exists(key, value))
            seen.append(target.get_sync(key).to_bytes())
        return seen

    names = [b"a", b"b", b"c", b"d"]
    answers = cluster.gather(cluster.map(claim, names, target=ChunkwellStore(store.path)))
    assert answers == [[store[str(key)] for key in range(100)]] * 4


def test_the_shards_example_reads_every_sample_once(run_python):
    example = Path(__file__).parents[2] / "examples" / "dask_shards.py"
    assert run_python(example.read_text()).splitlines() == [
        "merged 6 shards: 12000 keys, 2 arrays",
        *(f"rank {rank} read 4000 samples" for rank in range(3)),
        "12000 different samples in all",
    ]
