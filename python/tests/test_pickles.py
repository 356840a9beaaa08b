"""Pickles that the first release made still load. `pickles/make.py` shows what is in them."""

import pickle
import shutil
from pathlib import Path

import pytest
import zarr
from zarr.core.buffer import default_buffer_prototype

import chunkwell as cw
from chunkwell.convert import Summary

PICKLES = Path(__file__).parent / "pickles"
ROWS = [[0, 1, 2], [3, 4, 5]]
VALUES = {b"a/1": b"one", b"a/2": b"two", b"b": b"three"}
SHARE = [19, 9, 8, 16, 6, 13, 7, 12, 0, 3]


@pytest.fixture
def load(tmp_path):
    shutil.copy(PICKLES / "data.cw", tmp_path)

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference):
            is_path, name = reference
            return tmp_path / name if is_path else str(tmp_path / name)

    def load(name):
        with (PICKLES / f"{name}.pickle").open("rb") as file:
            loaded = Unpickler(file).load()
        # A worker may pass it on.
        pickle.loads(pickle.dumps(loaded))
        return loaded

    return load


def test_stores_snapshots_and_tables(load):
    store, snapshot = load("store"), load("snapshot")
    assert dict(load("table")) == {b"cat": b"0", b"dog": b"1"}
    store["new"] = b"value"
    assert dict(snapshot) == VALUES
    assert dict(store) == VALUES | {b"new": b"value"}
    store.close()


def test_arrays_and_attributes(load):
    for array in load("array"), load("snapshot_array"), load("arrays")["g/x"]:
        assert array[...].tolist() == ROWS
    assert dict(load("attributes")) == {"unit": "m"}


def test_datasets(load):
    assert list(load("dataset")) == [b"one", b"two"]
    label, row = load("paired_dataset")[1]
    assert (label, row.tolist()) == (b"1", ROWS[1])
    assert list(load("transformed_dataset")) == [3, 12]


def test_loaders(load):
    assert list(load("loader")) == [[b"two", b"one"], [b"three"]]
    assert [batch.tolist() for batch in load("plain_loader")] == [ROWS]


def test_samplers_keep_their_order_and_position(load):
    sampler = load("sampler")
    assert (sampler.rank, sampler.world_size, list(sampler)) == (1, 2, SHARE)
    assert list(load("resumed_sampler")) == SHARE[4:]
    fresh = cw.Sampler(20, seed=7, rank=1, world_size=2, block_size=4, window=2)
    fresh.load_state_dict(load("sampler_state"))
    assert list(fresh) == SHARE[4:]


async def test_a_zarr_store(load):
    with load("zarr_store") as store:
        assert (await store.get("key", default_buffer_prototype())).to_bytes() == b"chunk"


def test_a_zarr_view(load):
    assert zarr.open_group(load("zarr_view"), mode="r")["g/x"][...].tolist() == ROWS


def test_lmdb_objects(load):
    assert load("lmdb_environment").begin().get(b"b") == b"three"
    assert load("lmdb_transaction").get(b"cat") == b"0"
    env, labels = load("lmdb_database")
    assert env.begin(db=labels).get(b"dog") == b"1"


def test_errors_and_summaries(load):
    assert isinstance(load("error"), cw.PathNotFoundError)
    assert load("summary") == Summary(1, 2, 3, [("name", "reason")])
