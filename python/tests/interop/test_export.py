"""Exports, read back by zarr-python, TensorStore, NumPy and xarray."""

import ml_dtypes
import numpy as np
import pytest
import tensorstore as ts
import xarray as xr
import zarr
from specimens import FIXED, NUMBERS, TEXT, assert_same, specimen

import chunkwell as cw
from chunkwell.convert import export, import_


def tensorstore(path):
    spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}}
    return ts.open(spec, read=True).result()


@pytest.mark.parametrize("codec", [None, "lz4"])
def test_zarr_python_and_tensorstore_read_every_type(store, tmp_path, codec):
    arrays = {f"g/{i}": specimen(dtype) for i, dtype in enumerate([*FIXED, TEXT])}
    for name, data in arrays.items():
        store.create_array(name, data=data, chunks=(3, 2, 3), codec=codec)
    assert export(store, tmp_path / "out.zarr").arrays == len(arrays)
    root = zarr.open_group(tmp_path / "out.zarr", mode="r")
    for name, data in arrays.items():
        assert_same(root[name][:], data)
        if data.dtype.kind in "biufc":
            assert_same(tensorstore(tmp_path / "out.zarr" / name).read().result(), data)


def test_tensorstore_reads_bfloat16(store, tmp_path):
    data = np.linspace(-2, 2, 9).astype(ml_dtypes.bfloat16)
    store.create_array("x", data=data, chunks=4)
    export(store, tmp_path / "x.zarr", name="x")
    assert tensorstore(tmp_path / "x.zarr").read().result().tobytes() == data.tobytes()


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        *[("f4", fill) for fill in (np.nan, -np.inf, -0.0, 0.1)],
        ("f2", 0.1),
        ("u8", 2**64 - 1),
        ("i8", -(2**63)),
        ("?", True),
        ("c8", complex(np.nan, 1)),
        ("M8[s]", np.datetime64("NaT", "s")),
        ("S3", b"ab"),
        ("U2", "é"),
        (TEXT, "none"),
    ],
    ids=str,
)
def test_unwritten_chunks_read_as_the_fill_value(store, tmp_path, dtype, fill):
    store.create_array("x", shape=(5, 4), dtype=dtype, chunks=(2, 2), fill_value=fill)
    export(store, tmp_path / "x.zarr", name="x")
    expected = np.full((5, 4), fill, dtype)
    assert_same(zarr.open_array(tmp_path / "x.zarr", mode="r")[:], expected)
    if dtype in NUMBERS:
        assert_same(tensorstore(tmp_path / "x.zarr").read().result(), expected)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (300, 500)], ids=str)
def test_every_reader_takes_every_shape(store, tmp_path, shape):
    data = specimen("i4", shape)
    store.create_array("x", data=data, chunks=False)
    export(store, tmp_path / "x.zarr", name="x")
    export(store, tmp_path / "x.npy")
    assert_same(zarr.open_array(tmp_path / "x.zarr", mode="r")[...], data)
    assert_same(tensorstore(tmp_path / "x.zarr").read().result(), data)
    assert_same(np.load(tmp_path / "x.npy"), data)


def test_attributes_and_dimension_names_go_along(store, tmp_path):
    attrs = {"unit": "°C", "range": [0, 2**63], "nested": {"none": None}}
    store.attrs["title"] = "水"
    store.create_array("a/x", data=np.eye(2), dimension_names=["y", None], attrs=attrs)
    store.arrays.attrs("a")["level"] = 1
    export(store, tmp_path / "out")
    root = zarr.open_group(tmp_path / "out", mode="r")
    assert (dict(root.attrs), dict(root["a"].attrs)) == ({"title": "水"}, {"level": 1})
    assert (dict(root["a/x"].attrs), root["a/x"].metadata.dimension_names) == (attrs, ("y", None))
    assert tensorstore(tmp_path / "out/a/x").domain.labels == ("y", "")


@pytest.mark.parametrize("dtype", FIXED)
def test_numpy_loads_and_maps_every_type(store, tmp_path, dtype):
    data = specimen(dtype)
    store.create_array("x", data=data, chunks=(3, 2, 2), codec="zstd")
    export(store, tmp_path / "x.npy")
    assert_same(np.load(tmp_path / "x.npy", mmap_mode="r"), data)


def test_records_keep_their_fields_through_a_store(store, tmp_path):
    records = np.array([(1, [0.5, 2]), (2, [3, 4])], [("id", "<i2"), ("at", ">f4", 2)])
    np.save(tmp_path / "in.npy", records)
    import_(tmp_path / "in.npy", store)
    export(store, tmp_path / "out.npy")
    loaded = np.load(tmp_path / "out.npy")
    assert (loaded.dtype, loaded.tobytes()) == (records.dtype, records.tobytes())


def test_xarray_reads_an_export(store, tmp_path):
    store.create_array("x", data=np.eye(3), dimension_names=["a", "b"])
    export(store, tmp_path / "out.zarr")
    assert xr.open_zarr(tmp_path / "out.zarr", consolidated=False).x.sum("b").values.all()


def test_a_snapshot_is_exported_as_it_was(store, tmp_path):
    x = store.create_array("x", data=[1, 2])
    with store.read() as snapshot:
        x.append([3])
        export(snapshot, tmp_path / "old", format="npy")
        assert not snapshot.closed
    export(store.path, tmp_path / "new.npy")
    assert np.load(tmp_path / "old").tolist() == [1, 2]
    assert np.load(tmp_path / "new.npy").tolist() == [1, 2, 3]


def test_refusals_leave_no_destination(store, tmp_path):
    store.create_array("x", data=["text"])
    with pytest.raises(cw.UnsupportedError):
        export(store, tmp_path / "x.npy")
    with pytest.raises(cw.NotFoundError, match="absent"):
        export(store, tmp_path / "x.zarr", name="absent")
    with pytest.raises(cw.InvalidError, match="csv"):
        export(store, tmp_path / "x", format="csv")
    with pytest.raises(FileExistsError):
        export(store, store.path)
    with pytest.raises(FileNotFoundError):
        export(store, tmp_path / "absent" / "x.zarr")
    assert list(tmp_path.iterdir()) == [store.path]
