"""Native arrays, read through zarr-python and xarray."""

import pickle

import numpy as np
import pytest
import xarray as xr
import zarr
from specimens import FIXED, TEXT, assert_same, specimen
from zarr.abc.store import SuffixByteRequest
from zarr.core.buffer import cpu

import chunkwell as cw
from chunkwell.convert import import_, merge
from chunkwell.zarr import ChunkwellStore, view


@pytest.mark.parametrize("dtype", [*FIXED, TEXT], ids=str)
def test_zarr_reads_every_type(store, dtype):
    data = specimen(dtype)
    store.create_array("g/x", data=data, chunks=(3, 2, 3), codec="zstd")
    x = zarr.open_group(view(store), mode="r")["g/x"]
    assert x.chunks == (3, 2, 3)
    assert_same(x[:], data)
    assert_same(x[6, 1::2], data[6, 1::2])


def test_zarr_reads_odd_shapes_and_unwritten_parts(store):
    store.create_array("scalar", data=np.float32(2.5))
    store.create_array("empty", shape=(0, 3), dtype="i2")
    store.create_array("huge", shape=(2**40, 4), dtype="f4", chunks=(8, 4), fill_value=np.nan)[
        9
    ] = 1
    root = zarr.open_group(view(store), mode="r")
    assert sorted(root.array_keys()) == ["empty", "huge", "scalar"]
    assert root["scalar"][()] == 2.5
    assert root["empty"][:].shape == (0, 3)
    np.testing.assert_array_equal(root["huge"][8:11, 0], [np.nan, 1, np.nan])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("chunks", [None, {}])
def test_xarray_finds_coordinates_attributes_and_groups(store, chunks):
    heat = np.arange(12, dtype="f4").reshape(4, 3)
    store.attrs["title"] = "Zürich"
    store.create_array("heat", data=heat, dimension_names=["time", "site"], attrs={"units": "K"})
    days = {"units": "days since 2020-01-01"}
    store.create_array("time", data=np.arange(4), dimension_names=["time"], attrs=days)
    store.create_array("site", data=["a", "b", "c"], dimension_names=["site"])
    store.create_array("raw/counts", data=np.ones((2, 5)))

    dataset = xr.open_zarr(view(store), chunks=chunks)
    assert (dataset.title, dataset.heat.units) == ("Zürich", "K")
    assert dataset.heat.sel(time="2020-01-03", site="b").values == heat[2, 1]
    raw = xr.open_zarr(view(store), group="raw", chunks=chunks)
    assert dict(raw.sizes) == {"counts_dim_0": 2, "counts_dim_1": 5}
    assert xr.open_datatree(view(store), engine="zarr")["raw/counts"].sum() == 10


def test_a_view_and_its_pickle_keep_their_commit(store):
    x = store.create_array("x", data=[1, 2, 3])
    with store.read() as snapshot:
        views = [view(store), view(snapshot), view(store.path)]
    x.append([4])
    x[0] = 9
    newer = view(store)
    store.close()
    for old in [*views, pickle.loads(pickle.dumps(views[0]))]:
        assert old == views[0] != newer
        assert zarr.open_array(old, path="x", mode="r")[:].tolist() == [1, 2, 3]
    assert zarr.open_array(newer, path="x", mode="r")[:].tolist() == [9, 2, 3, 4]


async def test_keys_are_listed_and_read_in_part(store):
    store["not an array"] = b""
    store.create_array("g/x", data=np.arange(4, dtype="u1"), chunks=2)
    keys = view(store)
    expected = ["g/x/c/0", "g/x/c/1", "g/x/zarr.json", "g/zarr.json", "zarr.json"]
    assert sorted([key async for key in keys.list()]) == expected
    assert sorted([name async for name in keys.list_dir("g/x")]) == ["c", "zarr.json"]
    assert [await keys.exists(key) for key in ("g/x/c/1", "g/x/c/2")] == [True, False]
    assert [await keys.is_empty(key) for key in ("g", "h")] == [False, True]
    assert (await keys.get("g/x/c/1", byte_range=SuffixByteRequest(1))).to_bytes() == b"\3"


async def test_every_write_is_refused(store):
    store.create_array("x", data=[1])
    keys, value = view(store), cpu.Buffer.from_bytes(b"")
    writes = [keys.set("k", value), keys.set_if_not_exists("zarr.json", value), keys.delete("k")]
    for write in [*writes, keys.delete_dir("x"), keys.clear()]:
        with pytest.raises(cw.ReadOnlyError):
            await write
    with pytest.raises(cw.ReadOnlyError):
        keys.with_read_only(False)
    with store.write() as txn, pytest.raises(cw.WrongTypeError, match="commit it"):
        view(txn)


def test_a_store_that_zarr_wrote_is_not_shown_as_empty(store):
    zarr.create_array(ChunkwellStore(store), name="x", data=np.arange(3))
    with pytest.raises(cw.InvalidError, match="ChunkwellStore"):
        view(store)


def test_xarray_opens_shards_that_were_merged_along_time(tmp_path):
    data = {"heat": (("day", "site"), np.arange(12.0).reshape(6, 2)), "height": ("site", [5, 6])}
    dataset = xr.Dataset(data, {"day": np.arange(6), "site": np.array(["a", "b"], object)})
    for part, days in enumerate([slice(4), slice(4, None)]):
        dataset.isel(day=days).to_zarr(tmp_path / f"{part}.zarr", consolidated=False)
        import_(tmp_path / f"{part}.zarr", tmp_path / f"{part}.cw")
    merge(tmp_path / "all.cw", [tmp_path / "0.cw", tmp_path / "1.cw"])
    xr.testing.assert_identical(xr.open_zarr(view(tmp_path / "all.cw")).load(), dataset)
