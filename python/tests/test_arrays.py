"""Creating, typing, growing and describing arrays."""

import math
import sys

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import chunkwell as cw

PLAIN = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16 M8[ns] m8[10s] M8[D] S5 V3".split()  # noqa: SIM905


@pytest.mark.parametrize("codec", [None, "lz4", "zstd"])
@pytest.mark.parametrize("dtype", [*PLAIN, ml_dtypes.bfloat16])
def test_type_and_bits_are_kept(store, dtype, codec):
    dtype = np.dtype(dtype)
    noise = np.random.default_rng(0).integers(
        0, 2 if dtype.kind == "b" else 256, 42 * dtype.itemsize
    )
    data = noise.astype("u1").view(dtype).reshape(7, 6)
    x = store.create_array("x", data=data, chunks=(3, 4), codec=codec)
    x.append(data)
    assert x.dtype == x[0].dtype == dtype and type(x[0, 0]) is type(data[0, 0])
    assert x[:].tobytes() == data.tobytes() * 2 and x[[8]].tobytes() == data[1].tobytes()


def test_bfloat16_says_what_to_install(store, run_python):
    store.create_array("x", 3, "bfloat16", fill_value=1.5)
    script = """
        import sys, chunkwell, pytest
        sys.modules["ml_dtypes"] = None
        with pytest.raises(chunkwell.UnsupportedError, match="ml_dtypes"):
            chunkwell.open("data.cw").arrays["x"]
    """
    run_python(script)
    assert store.arrays["x"][2] == 1.5 and "ml_dtypes" in sys.modules


def test_text_and_bytes_of_any_length(store):
    labels = store.create_array("labels", data=["cat", "犬"], fill_value="?")
    labels.append(["a much longer label\0", ""])
    labels.resize(5)
    assert labels[:].tolist() == ["cat", "犬", "a much longer label\0", "", "?"]
    assert (labels[1], labels.fill_value, labels.dtype) == ("犬", "?", np.dtypes.StringDType())
    blobs = store.create_array("blobs", (2, 2), bytes)
    blobs[0] = [b"\0", b"a\0"]
    blobs[1, 1] = b"\xff\0"
    assert blobs[:].tolist() == [[b"\0", b"a\0"], [b"", b"\xff\0"]]
    with pytest.raises(cw.WrongTypeError):
        blobs[0] = [b"fine", 7]
    fixed = store.create_array("fixed", data=np.array(["ab", "犬"], ">U2"))
    assert (fixed.dtype, fixed[:].tolist()) == ("U2", ["ab", "犬"])


def test_any_layout_and_byte_order_is_taken_and_cast_as_numpy_does(store):
    data = np.random.default_rng(0).standard_normal((6, 4)) * 100
    sources = [data.astype(">f8"), np.asfortranarray(data), data[::-1, ::-1], data.tolist()]
    for value in [*sources, data.astype(">f4"), np.broadcast_to(data[0], (6, 4))]:
        assert_array_equal(store.create_array("same", data=value, overwrite=True), value)
        for dtype in ("f4", "i2"):
            x, expected = (
                store.create_array("x", (6, 4), dtype, overwrite=True),
                np.empty((6, 4), dtype),
            )
            x[:] = expected[:] = value
            x.append(value)
            x[0] = value[0]
            assert_array_equal(x[:], np.concatenate([expected, expected]), strict=True)


def test_a_refused_value_leaves_the_transaction_usable(store):
    with store.write() as txn:
        x = txn.create_array("x", data=np.ones((2, 3), "u1"))
        for value in ([1, 2], np.zeros((3, 3), "u1"), "text", [[1], [2, 3]]):
            with pytest.raises(cw.InvalidError):
                x[:] = value
            with pytest.raises(cw.InvalidError):
                x.append(value if not isinstance(value, np.ndarray) else value[:, :2])
        with pytest.raises(OverflowError):
            x[0] = 256
        with pytest.raises(cw.ExistsError):
            txn.create_array("x", data=[1])
        with pytest.raises(cw.InvalidError):
            txn.create_array("x", 3, chunks=0, overwrite=True)
    assert store.arrays["x"][:].tolist() == [[1] * 3] * 2


@pytest.mark.parametrize("codec", [None, "lz4"])
def test_large_writes_and_appends(store, codec):
    data = np.arange(6_000_000.0).reshape(6, 1000, 1000)
    x = store.create_array("x", data=data, dtype="f4", codec=codec)
    x.append(data[:, ::-1], axis=1)
    x[::-1, 1000:] = data
    assert_array_equal(x, np.concatenate([data, data[::-1]], axis=1))


def test_append_and_resize(store):
    x = store.create_array("x", (0, 2), "i8", chunks=(2, None), fill_value=-1)
    x.append([[1, 2]])
    x.append([3, 4])
    x.append([])
    x.append(np.array([[5], [6]]), axis=-1)
    assert x[:].tolist() == [[1, 2, 5], [3, 4, 6]] and x.chunks == (2, 2)
    x.resize((1, 1))
    x.resize(2, 2)
    assert x[:].tolist() == [[1, -1], [-1, -1]]
    for shape in ((2,), (2, -1), (2, 2**64)):
        with pytest.raises(cw.InvalidError):
            x.resize(shape)
    assert [row.tolist() for row in reversed(x)] == [[-1, -1], [1, -1]]
    hollow = store.create_array("hollow", (0, 0), chunks=5)
    hollow.append(np.empty((3, 0)))
    assert (hollow[:].shape, hollow.chunks) == ((3, 0), (5, 5))


def test_an_array_acts_as_a_sequence(store):
    data = np.arange(400_000).reshape(-1, 100)
    x = store.create_array(
        "a/x", data=data, chunks=False, codec="zstd:5", dimension_names=["n", None]
    )
    assert (len(x), x.ndim, x.size, x.nbytes) == (4000, 2, data.size, data.nbytes)
    assert (x.chunks, x.codec, x.dimension_names) == (data.shape, "zstd:5", ("n", None))
    assert x.blocks[0] < 4000 and 0 < x.nbytes_stored < x.nbytes
    assert repr(x).startswith("<chunkwell.Array 'a/x' shape=(4000, 100) dtype=int64")
    rows = iter(x)
    x[-1] = 0
    assert_array_equal(list(rows), data)
    assert np.asarray(x, "f4").dtype == "f4" and np.sum(x) == data[:-1].sum() and 7 in x
    with pytest.raises(ValueError, match="copies"):
        np.asarray(x, copy=False)


def test_zero_dimensions(store):
    x = store.create_array("x", data=2.5)
    x[...] = 3.5
    assert x[()] == 3.5 and x[...].shape == () and x
    for call in (len, iter):
        with pytest.raises(TypeError):
            call(x)


def test_a_huge_array_is_cheap_and_too_large_a_read_is_an_error(store):
    x = store.create_array("x", (2**40, 2**20), "f8", fill_value=np.nan)
    x[2**39, 5] = 1
    assert x[2**39, 4:6].tobytes() == np.array([np.nan, 1]).tobytes()
    for array in (x, store.create_array("text", 2**60, str)):
        with pytest.raises(cw.OutOfMemoryError):
            array[:]


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"shape": -1},
        {"shape": 2.5},
        {"shape": 2, "chunks": 0},
        {"shape": 2, "chunks": (1, 1)},
        {"shape": 2, "codec": "zip"},
        {"shape": 2, "dtype": "nonsense"},
        {"shape": 2, "dtype": "i4,f4"},
        {"shape": 2, "dtype": np.longdouble},
        {"shape": 2, "fill_value": [1, 2]},
        {"shape": 2, "data": [1, 2, 3]},
        {"shape": 2, "attrs": {"a": object()}},
        {"data": [None]},
    ],
    ids=str,
)
def test_a_bad_description_creates_nothing(store, arguments):
    with pytest.raises(cw.Error):
        store.create_array("group/x", **arguments)
    assert not store.arrays and store.arrays.groups() == []


def test_the_hierarchy(store):
    x = store.create_array("/train/x", data=[1])
    store.create_array("train/y", data=[2])
    arrays = store.arrays
    arrays.attrs("train")["size"] = 1
    assert (x.name, list(arrays), arrays.groups()) == ("train/x", ["train/x", "train/y"], ["train"])
    assert "train/x" in arrays and "train" not in arrays and arrays.get("z") is None
    arrays.rename("train", "test")
    assert arrays["test/x"][0] == 1 and arrays.attrs("test") == {"size": 1}
    del arrays["test/x"]
    for call in (lambda: x[0], lambda: arrays["test/x"], lambda: arrays.attrs("train")):
        with pytest.raises(cw.NotFoundError):
            call()
    arrays.drop_group("test")
    assert len(arrays) == 0


def test_an_array_follows_other_handles(store):
    x = store.create_array("x", data=[1, 2])
    assert x[1] == 2
    with cw.open(store.path, "r+") as other:
        other.create_array("x", data=[0.5], overwrite=True)
    assert (x.shape, x[0]) == ((1,), 0.5)


def test_attributes_round_trip(store):
    attrs = store.create_array("x", 1, attrs={"unit": "K"}).attrs
    attrs.update(nan=np.float32("nan"), inf=-math.inf, big=np.uint64(2**64 - 1), flag=np.True_)
    attrs["温度"] = {"grid": np.eye(2, dtype="i1"), "text": "été 😀", "none": None, "f": 0.1}
    read = cw.open(store.path).arrays["x"].attrs.asdict()
    assert math.isnan(read.pop("nan")) and read.pop("flag") is True
    nested = {"grid": [[1, 0], [0, 1]], "text": "été 😀", "none": None, "f": 0.1}
    assert read == {"unit": "K", "inf": -math.inf, "big": 2**64 - 1, "温度": nested}
    loop = []
    loop.append(loop)
    for value in (b"bytes", 1j, {1: 2}, np.datetime64(1, "ns"), loop):
        with pytest.raises(cw.Error):
            attrs["bad"] = value
    del attrs["unit"]
    assert "bad" not in attrs and "unit" not in attrs and store.attrs == {}
    attrs.clear()
    assert repr(attrs) == "{}"
