"""Indexing and assignment, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import chunkwell as cw
from chunkwell import _indexing, _native


@st.composite
def keys(draw, shape):
    """Any mixture of basic and advanced indices, mostly valid."""
    points = draw(npst.array_shapes(min_dims=1, max_dims=2, min_side=0, max_side=3))
    parts, axis = [], 0
    while axis < len(shape) and draw(st.integers(0, 7)):
        length, width = shape[axis], 1
        integers = st.integers(-length, length - 1)
        kinds = ["slice", "mask"] + ["integer", "integer", "points", "points"] * (length > 0)
        kind = draw(st.sampled_from(kinds))
        if kind == "slice":
            part = draw(st.slices(length + 2))
        elif kind == "mask":
            width = draw(st.integers(1, len(shape) - axis))
            part = draw(npst.arrays(bool, shape[axis : axis + width]))
        elif kind == "integer":
            part = draw(st.sampled_from([int, np.int8, np.array]))(draw(integers))
        else:
            dtype = draw(st.sampled_from(["i8", ">i8", "i2"]))
            part = draw(
                npst.arrays(dtype, draw(st.sampled_from([points, (1,)])), elements=integers)
            )
            part = part.tolist() if draw(st.booleans()) else part
        parts.append(part)
        axis += width
    extras = [None] * draw(st.sampled_from([0, 0, 1, 2]))
    for extra in extras + [...] * (axis == len(shape) and draw(st.booleans())):
        parts.insert(draw(st.integers(0, len(parts))), extra)
    return parts[0] if len(parts) == 1 and draw(st.booleans()) else tuple(parts)


@st.composite
def cases(draw):
    shape = draw(npst.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5))
    chunks = tuple(draw(st.integers(1, 4)) for _ in shape)
    key = draw(st.one_of(keys(shape), keys(shape), npst.basic_indices(shape, allow_newaxis=True)))
    dtype = draw(st.sampled_from(["i4", "i4", np.dtypes.StringDType()]))
    expected = np.arange(1, np.prod(shape) + 1, dtype="i4").reshape(shape).astype(dtype)
    return expected, {"chunks": chunks, "codec": draw(st.sampled_from([None, "lz4"]))}, key


def assert_same(result, expected):
    assert type(result) is type(expected)
    np.testing.assert_array_equal(result, expected, strict=True)


@given(cases())
def test_reads_give_numpys_answer(store, case):
    data, options, key = case
    x = store.create_array("x", data=data, overwrite=True, **options)
    try:
        expected = data[key]
    except IndexError:
        with pytest.raises(cw.IndexingError):
            x[key]
        return
    assert_same(x[key], expected)
    assert not isinstance(expected, np.ndarray) or x[key].flags.writeable
    try:
        view = x.view[key]
    except cw.UnsupportedError:
        return
    assert_same(view, expected)
    assert not isinstance(view, np.ndarray) or not view.flags.writeable


@given(cases(), st.data(), st.sampled_from([8, 40, _native.SLAB_BYTES]))
def test_writes_have_numpys_effect(store, monkeypatch, case, extra, slab_bytes):
    monkeypatch.setattr(_native, "SLAB_BYTES", slab_bytes)
    monkeypatch.setattr(_indexing, "SLAB_BYTES", slab_bytes)
    data, options, key = case
    x = store.create_array("x", data=data, overwrite=True, **options)
    try:
        shape = np.shape(data[key])
    except IndexError:
        with pytest.raises(cw.IndexingError):
            x[key] = 0
        return
    if extra.draw(st.booleans()):
        shape = shape[extra.draw(st.integers(0, len(shape))) :]
        shape = tuple(extra.draw(st.sampled_from([length, 1])) for length in shape)
    value = -np.arange(np.prod(shape), dtype="i4").reshape(shape)
    value = np.array(value, dtype=data.dtype, order=extra.draw(st.sampled_from("CF")))
    x[key] = value
    data[key] = value if shape else value[()]
    assert_same(x[...], data)


DATA = np.arange(6 * 4 * 3).reshape(6, 4, 3)


@pytest.mark.parametrize(
    "key",
    [
        [5, 1, 5, -1],
        [],
        np.s_[::-2],
        DATA[:, 0, 0] > 20,
        DATA % 7 == 0,
        [True, False] * 3,
        np.s_[0, :, [1, 2]],
        np.s_[:, [0, 1], ..., [1, 2]],
        np.s_[:, 1, None, [1, 2]],
        np.ix_([4, 0], [3, 1], [2]),
        (np.uint64(2), np.int8(-1)),
        np.arange(6)[::-2],
        np.s_[-(10**30) : 10**30 : 10**30],
        range(1, 4),
        ((0, 1), (2, 3)),
        (),
    ],
    ids=repr,
)
def test_common_and_curious_keys(store, key):
    x, expected = store.create_array("x", data=DATA, chunks=(4, 3, 2)), DATA.copy()
    assert_same(x[key], DATA[key])
    x[key] = expected[key] = -DATA[key]
    assert_same(x[:], expected)


@pytest.mark.parametrize(
    "key",
    [
        *(6, -7, 10**30, [0, 6], [10**30], np.array([2**64 - 1], "u8"), np.s_[0, 0, 0, 0]),
        *(
            1.0,
            "a",
            [0.5],
            [[0], [0, 1]],
            np.ones(5, bool),
            np.s_[..., ...],
            np.s_[[0, 1], [0] * 3],
        ),
        *(True, np.True_),
    ],
    ids=repr,
)
def test_bad_keys_raise_and_change_nothing(store, key):
    x = store.create_array("x", data=DATA)
    for call in (x.__getitem__, x.view.__getitem__, lambda key: x.__setitem__(key, 0)):
        with pytest.raises(cw.IndexingError):
            call(key)
    assert_same(x[:], DATA)


def test_six_hundred_thousand_indices(store):
    data = np.arange(1_000_000, dtype="i4")
    x = store.create_array("x", data=data, chunks=1000, codec="lz4")
    indices = np.random.default_rng(0).integers(0, len(data), 600_000)
    assert_same(x[indices], data[indices])
    x[indices] = data[indices] = -data[indices]
    assert_same(x[:], data)


def test_take(store):
    x = store.create_array("x", data=DATA)
    for out in (np.empty((3, 4, 3), int), np.empty((3, 4, 3), int, order="F")):
        assert x.take([5, -6, 5], out=out) is out
        assert_same(out, DATA[[5, 0, 5]])
    assert_same(x.take([[1], [2]], axis=-1), DATA.take([[1], [2]], axis=-1))
    frozen = x.view[:1]
    for out in (np.empty((2, 4, 3), int), np.empty((1, 4, 3)), np.empty((1, 4, 3), object), frozen):
        with pytest.raises(cw.InvalidError):
            x.take([0], out=out)


def test_a_view_shares_memory_or_says_why_it_cannot(store):
    x = store.create_array("x", data=DATA, blocks=(2, 4, 3))
    assert np.shares_memory(x.view[1], x.view[0:2]) and np.shares_memory(x.view[1], x.view[1, ...])
    packed = store.create_array("packed", data=DATA, codec="zstd")
    for array, key in ((x, np.s_[1:3]), (x, np.s_[:2, 0]), (x, [0, 3]), (packed, 0)):
        with pytest.raises(cw.UnsupportedError, match="view"):
            array.view[key]
