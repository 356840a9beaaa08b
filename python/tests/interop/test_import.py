"""Imports of what zarr-python, TensorStore, NumPy and xarray have just written."""

import ml_dtypes
import numcodecs
import numpy as np
import pytest
import tensorstore as ts
import xarray as xr
import zarr
from specimens import FIXED, TEXT, assert_same, specimen
from zarr import codecs

import chunkwell as cw
from chunkwell.convert import import_
from chunkwell.zarr import view

pytestmark = pytest.mark.filterwarnings(
    "ignore:The data type:FutureWarning", "ignore:invalid value:RuntimeWarning"
)

SWAPPED = [">i2", ">u8", ">f2", ">f8", ">c8", ">M8[ms]", ">U4"]
LAYOUTS = {
    "v2 Fortran": {"zarr_format": 2, "order": "F"},
    "v2 slashes": {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}},
    "v2 raw": {"zarr_format": 2, "compressors": None},
    "v2 zlib": {"zarr_format": 2, "compressors": numcodecs.Zlib()},
    "v2 gzip": {"zarr_format": 2, "compressors": numcodecs.GZip()},
    "v2 lz4": {"zarr_format": 2, "compressors": numcodecs.LZ4()},
    "v2 shuffle": {"zarr_format": 2, "filters": [numcodecs.Shuffle(4)]},
    **{
        f"v2 blosc {name} {shuffle}": {
            "zarr_format": 2,
            "compressors": numcodecs.Blosc(name, shuffle=shuffle),
        }
        for name in ("blosclz", "lz4", "lz4hc", "zlib", "zstd")
        for shuffle in range(3)
    },
    "v3 dots": {"chunk_key_encoding": {"name": "default", "separator": "."}},
    "v3 with v2 keys": {"chunk_key_encoding": {"name": "v2", "separator": "."}},
    "v3 big-endian": {"serializer": codecs.BytesCodec(endian="big")},
    "v3 transposed": {"filters": [codecs.TransposeCodec(order=(2, 0, 1))]},
    "v3 gzip crc32c": {"compressors": [codecs.GzipCodec(), codecs.Crc32cCodec()]},
    "v3 blosc": {"compressors": codecs.BloscCodec(cname="zstd", shuffle="bitshuffle")},
    "v3 shards": {"shards": (32, 18, 7)},
    "v3 transposed shards, index first": {
        "shards": {"shape": (32, 18, 14), "index_location": "start"},
        "filters": [codecs.TransposeCodec(order=(1, 2, 0))],
    },
}


@pytest.mark.parametrize("version", [2, 3])
def test_zarr_of_every_type(store, tmp_path, version):
    root = zarr.open_group(tmp_path / "in.zarr", mode="w", zarr_format=version)
    arrays = {f"g/{i}": specimen(dtype) for i, dtype in enumerate([*FIXED, *SWAPPED, TEXT])}
    for name, data in arrays.items():
        root.create_array(name, data=data, chunks=(4, 5, 2))
    assert import_(tmp_path / "in.zarr", store).arrays == len(arrays)
    for name, data in arrays.items():
        assert_same(store.arrays[name][:], data)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_zarr_in_every_layout_with_missing_chunks(store, tmp_path, layout):
    data = np.arange(40 * 20 * 10, dtype="f4").reshape(40, 20, 10) % 97
    data[16:] = np.nan
    data[39, 19, 9] = 1
    options = {"chunks": (16, 9, 7), "fill_value": np.nan, **LAYOUTS[layout]}
    zarr.create_array(tmp_path / "x.zarr", data=data, **options)
    import_(tmp_path / "x.zarr", store)
    assert_same(store.arrays["x"][:], data)
    assert store.arrays["x"].chunks == (16, 9, 7)


@pytest.mark.parametrize("driver", ["zarr", "zarr3"])
def test_bfloat16_from_tensorstore(store, tmp_path, driver):
    data = np.linspace(-2, 2, 12).astype(ml_dtypes.bfloat16).reshape(4, 3)
    spec = {"driver": driver, "kvstore": {"driver": "file", "path": str(tmp_path / "x")}}
    ts.open(spec, create=True, dtype=ts.bfloat16, shape=data.shape).result().write(data).result()
    import_(tmp_path / "x", store)
    found = store.arrays["x"][:]
    assert (found.dtype, found.tobytes()) == (data.dtype, data.tobytes())


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
def test_an_xarray_dataset_comes_back_through_the_view(store, tmp_path, version):
    dataset = xr.Dataset(
        {
            "heat": (("time", "site"), [[1.5, np.nan], [2, 3], [4, 5]], {"units": "°C"}),
            "packed": ("time", [0.5, np.nan, 1.5]),
            "count": ("time", [0, 1, 2]),
            "height": ((), 2.0),
        },
        {"time": np.arange(3).astype("M8[D]").astype("M8[ns]"), "site": ["Bern", "Łódź"]},
        {"title": "test", "missing": float("nan")},
    )
    encoding = {"packed": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1}}
    dataset.to_zarr(tmp_path / "in.zarr", zarr_format=version, encoding=encoding)
    import_(tmp_path / "in.zarr", store, name="weather")
    xr.testing.assert_identical(xr.open_zarr(view(store), group="weather", chunks=None), dataset)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_of_every_type(store, tmp_path, order, save):
    arrays = {str(i): specimen(it).copy(order) for i, it in enumerate([*FIXED, *SWAPPED])}
    arrays |= {"scalar": np.array(3.5), "empty": np.ones((0, 2))}
    save(tmp_path / "in.npz", **arrays)
    import_(tmp_path / "in.npz", store)
    for name, data in arrays.items():
        assert_same(store.arrays[name][...], data)
        assert store.arrays[name].codec == (None if save is np.savez else "zstd:3")


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)], ids=str)
def test_npy_makes_a_new_store(tmp_path, order, version):
    data = specimen(">f4", (300, 70, 11)).copy(order)
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, data, version)
    assert import_(tmp_path / "x.npy", tmp_path / "new.cw", codec="lz4").bytes == data.nbytes
    with cw.open(tmp_path / "new.cw") as store:
        assert_same(store.arrays["x"][:], data)
        assert store.arrays["x"].codec == "lz4"


def test_an_unsupported_codec_is_named_or_skipped(store, tmp_path):
    root = zarr.open_group(tmp_path / "in.zarr", mode="w", zarr_format=2)
    root.create_array("good", data=np.arange(5))
    root.create_array("odd", data=np.arange(5), compressors=numcodecs.BZ2())
    with pytest.raises(cw.UnsupportedError, match="bz2"):
        import_(tmp_path / "in.zarr", store)
    assert not store.arrays
    with pytest.warns(UserWarning, match="'odd'.*bz2"):
        summary = import_(tmp_path / "in.zarr", store, skip_unsupported=True, codec=None)
    assert [name for name, _ in summary.skipped] == ["odd"]
    assert [(name, x.codec) for name, x in store.arrays.items()] == [("good", None)]


def test_pickles_and_existing_arrays_are_refused(store, tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(cw.UnsupportedError, match="pickle"):
        import_(tmp_path / "objects.npy", store)
    np.save(tmp_path / "x.npy", [2])
    store.create_array("x", data=[1])
    with pytest.raises(cw.ExistsError):
        import_(tmp_path / "x.npy", store)
    with pytest.raises(FileNotFoundError, match="absent"):
        import_(tmp_path / "absent.npy", store)
    assert {name: x[:].tolist() for name, x in store.arrays.items()} == {"x": [1]}
