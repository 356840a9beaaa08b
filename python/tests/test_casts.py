"""A value goes into an array as it is, or the caller is warned."""

import datetime as dt
import warnings
from collections import deque
from decimal import Decimal
from fractions import Fraction

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import chunkwell as cw
from chunkwell import _indexing, _native

pytestmark = pytest.mark.filterwarnings("error", "ignore::numpy.exceptions.ComplexWarning")

TEXT = np.dtypes.StringDType()
BF16 = ml_dtypes.bfloat16

LOSSY = [
    ("u2", np.array([70_000])),
    ("u8", np.array([-1])),
    ("i8", np.array([2**63], "u8")),
    ("i8", np.array([2.0**63])),
    ("i4", np.array([np.nan])),
    ("u1", np.array([2.7], ">f4")),
    ("u1", [2.7]),
    ("i4", [Decimal("2.5")]),
    ("i4", np.array([1.5], BF16)),
    ("?", [2]),
    ("?", [None]),
    ("?", ["False"]),
    ("f4", [2**24 + 1]),
    ("f8", np.array([2**53 + 1])),
    ("f8", np.array([2**63 - 1])),
    ("f8", [2**70 + 1]),
    ("c8", np.array([2**24 + 1])),
    ("f2", np.array([70_000])),
    (BF16, np.array([257])),
    ("f4", np.array([1e300])),
    ("f4", [1e-300]),
    ("f2", np.array([1e5], "f4")),
    ("f2", np.array([1e30], BF16)),
    ("c8", np.array([1e300j])),
    ("f8", np.array([1 + 1j])),
    ("f8", [None]),
    ("f8", np.ma.masked_array([1.0], [True])),
    ("f8", pd.array([None], "Int64")),
    ("f8", pd.Series([None], dtype="Int64")),
    ("U3", ["abcdef"]),
    ("U3", np.array(["abcdef"])),
    ("U3", np.array(["abcdef"], TEXT)),
    ("U3", [12]),
    ("U4", [None]),
    ("S3", [b"a\0"]),
    ("S3", np.array([b"abcd"])),
    ("V3", np.array([b"abcd"], "V4")),
    (TEXT, [None]),
    (TEXT, [float("nan")]),
    (TEXT, np.array([7])),
    (TEXT, np.array([None], np.dtypes.StringDType(na_object=None))),
    (TEXT, pd.Series([None], dtype="string")),
    ("M8[D]", np.array(["2020-01-01T12"], "M8[h]")),
    ("M8[D]", ["2020-01-01T12"]),
    ("M8[s]", [dt.datetime(2020, 1, 1, microsecond=5)]),
    ("M8[us]", [pd.Timestamp("2020-01-01 00:00:00.000000001")]),
    ("M8[s]", [None]),
    ("m8[s]", np.array([1500], "m8[ms]")),
    ("m8[s]", np.array([1.5])),
    ("i8", np.array(["NaT"], "M8[s]")),
]

EXACT = [
    ("u1", np.array([255])),
    ("u1", [3.0]),
    ("i8", np.array([2**63 - 1], "u8")),
    ("i8", np.array([-(2.0**63)])),
    ("u8", [2**64 - 1]),
    ("i4", [Decimal(2)]),
    ("?", [1]),
    ("i1", [True]),
    ("f4", [True]),
    ("f4", [2**40]),
    ("f4", np.array([0.1])),
    ("f4", np.array([1e-40])),
    ("f4", [float("nan")]),
    ("f4", np.array([-np.inf])),
    ("f4", [Fraction(1, 3)]),
    ("f2", np.array([0.1])),
    (BF16, np.array([0.1])),
    ("f4", np.array([0.1], BF16)),
    ("f8", np.array([1 + 0j])),
    ("c8", [0.1 + 0.2j]),
    ("f8", np.ma.masked_array([1.0], [False])),
    ("f8", pd.Series([np.nan])),
    ("U3", ["abc"]),
    ("U3", np.array(["abc"], "U9")),
    ("S3", ["abc"]),
    ("V3", [b"ab\0"]),
    (TEXT, ["a\0"]),
    (TEXT, ["é".encode()]),
    (TEXT, np.array(["abc"])),
    ("M8[D]", np.array(["2020-01-01T00"], "M8[h]")),
    ("M8[ns]", ["2020-01-01"]),
    ("M8[s]", [dt.date(2020, 1, 1)]),
    ("M8[s]", np.array(["NaT"], "M8[ms]")),
    ("M8[s]", ["NaT"]),
    ("m8[s]", [dt.timedelta(minutes=1)]),
    ("m8[s]", [5]),
]


def create(store, dtype, value):
    return store.create_array("x", data=value, dtype=dtype, overwrite=True)


def assign(store, dtype, value):
    x = store.create_array("x", 1, dtype, overwrite=True)
    x[:] = value
    return x


def assign_points(store, dtype, value):
    x = store.create_array("x", 1, dtype, overwrite=True)
    x[[0]] = value
    return x


def append(store, dtype, value):
    x = store.create_array("x", 0, dtype, overwrite=True)
    x.append(value)
    return x


WAYS = [create, assign, assign_points, append]


def as_numpy_casts(value, dtype):
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(value, dtype)


def assert_holds(x, expected):
    assert x.dtype == expected.dtype and str(x[:].tolist()) == str(expected.tolist())


@pytest.mark.parametrize(("dtype", "value"), LOSSY, ids=repr)
def test_a_value_that_is_changed_warns_once_and_is_cast_as_numpy_does(store, dtype, value):
    for way in WAYS:
        with pytest.warns(cw.LossyCastWarning, match="'x'") as warned:
            x = way(store, dtype, value)
        assert [it.filename for it in warned if it.category is cw.LossyCastWarning] == [__file__]
        assert_holds(x, as_numpy_casts(value, dtype))


@pytest.mark.parametrize(("dtype", "value"), EXACT, ids=repr)
def test_a_value_that_is_kept_or_only_rounded_is_quiet(store, dtype, value):
    for way in WAYS:
        assert_holds(way(store, dtype, value), as_numpy_casts(value, dtype))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("u1", 2.5), ("u1", np.int16(-1).reshape(())), ("U1", "ab"), (str, 7), ("f4", np.ma.masked)],
)
def test_a_scalar_or_fill_value_that_is_changed_warns(store, dtype, value):
    with pytest.warns(cw.LossyCastWarning):
        x = store.create_array("x", (2, 2), dtype, fill_value=value)
    with pytest.warns(cw.LossyCastWarning):
        x[0] = value


@pytest.mark.parametrize(
    "data",
    [
        [2**53 + 1, 0.5],
        [2**63 + 1, -1],
        [np.array([2**53 + 1]), np.array([0.5])],
        np.ma.masked_equal([1, 2], 2),
        [np.ma.masked_equal([1, 2], 2)],
        deque([2**53 + 1, 0.5]),
        pd.DataFrame({"id": [2**53 + 1], "weight": [0.5]}),
        [np.datetime64("3000-01-01"), np.datetime64(1, "ns")],
    ],
    ids=repr,
)
def test_data_that_no_inferred_type_holds_warns(store, data):
    with pytest.warns(cw.LossyCastWarning):
        x = store.create_array("x", data=data)
    assert_holds(x, np.asarray(data))


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame({"id": [2**60], "weight": [0.5]}),
        [np.datetime64("2000-01-01"), np.datetime64(1, "ns"), np.datetime64("NaT", "s")],
        [np.timedelta64(-1, "D"), np.timedelta64(-1, "ns")],
    ],
    ids=["table", "times", "durations"],
)
def test_parts_of_several_types_that_one_type_holds_are_quiet(store, data):
    assert_holds(store.create_array("x", data=data), np.asarray(data))


def test_text_with_a_gap_is_refused_when_no_type_is_given(store):
    with pytest.raises(cw.WrongTypeError, match="str with NoneType"):
        store.create_array("x", data=["cat", None])


def test_a_masked_index_warns(store):
    x = store.create_array("x", data=[5, 6])
    rows = np.ma.masked_equal([0, 1], 1)
    for call in (x.__getitem__, x.take, lambda key: x.__setitem__(key, 0)):
        with pytest.warns(cw.LossyCastWarning, match="mask"):
            call(rows)


def test_the_warning_as_an_error_changes_nothing(store):
    with store.write() as txn:
        x = txn.create_array("x", data=np.ones(2, "u1"))
        for call in (
            x.append,
            lambda value: x.__setitem__(..., value),
            lambda value: txn.create_array("x", data=value, dtype="u1", overwrite=True),
        ):
            with pytest.raises(cw.LossyCastWarning):
                call(np.array([7, 300]))
    assert store.arrays["x"][:].tolist() == [1, 1]


def test_a_loss_in_the_later_slabs_of_a_large_value_warns_once(store, monkeypatch):
    for module in (_native, _indexing):
        monkeypatch.setattr(module, "SLAB_BYTES", 64)
    x, values = store.create_array("x", 0, "u1", blocks=8), np.arange(1000)
    with pytest.raises(cw.LossyCastWarning):
        x.append(values)
    with pytest.warns(cw.LossyCastWarning) as warned:
        x.append(values)
    assert len(warned) == 1
    assert_array_equal(x, values % 256)


def test_rows_of_text_must_be_equally_long(store):
    with pytest.raises(cw.InvalidError):
        store.create_array("x", data=[["a"], ["b", "c"]])
