"""The types that new records get from Python's values. No value is ever changed to fit one."""

import math
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chunkwell as cw
from chunkwell import _batches, _json

NOON = datetime(2020, 1, 2, 12, 0, 0, 5)


@pytest.fixture(params=[1, 1024], ids=["row by row", "at once"])
def column_of(request, store, monkeypatch):
    """Stores values as one column, in batches that must make no difference."""
    monkeypatch.setattr(_batches, "_BATCH_ROWS", request.param)
    return lambda values: store.create_records("r", ({"x": it} for it in values), overwrite=True)


def plain(value):
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


@pytest.mark.parametrize(
    ("values", "dtype", "row_shape"),
    [
        ([None, None, 2**53 + 1], "int64", ()),
        ([1, 2**64 - 1], "uint64", ()),
        ([1, 2.5, None], "float64", ()),
        ([0.5, 3], "float64", ()),
        ([1, 2j], "complex128", ()),
        ([True, None, False], "bool", ()),
        ([np.uint8(200), np.int8(-1)], "int16", ()),
        ([np.float32(0.1), 0.1], "float64", ()),
        ([NOON, None, datetime.min], "datetime64[us]", ()),
        ([date(2020, 1, 2)], "datetime64[D]", ()),
        ([timedelta(1, 2, 3)], "timedelta64[us]", ()),
        ([None, "é\0", ""], "text", ()),
        ([b"\0", bytearray(b"a"), None], "bytes", ()),
        ([[1, 2], [3, 4]], "int64", (2,)),
        ([[1, 2], [3, 4], [5]], "int64", (None,)),
        ([[], None, [], [1], [0.5, 2]], "float64", (None,)),
        ([[], [[1, 2]], [], [[3, 4], [5, 6]]], "int64", (None, 2)),
        ([np.ones((2, 3, 1), "u1"), None, np.ones((1, 4, 1), "u1")], "uint8", (None, None, 1)),
        ([np.ones((3, 0)), np.ones((2, 0))], "float64", (None, None)),
        ([[[1, 0.5], [2**53, 0]]], "float64", (2, 2)),
        ([np.arange(2, dtype=">i2")], "int16", (2,)),
    ],
    ids=repr,
)
def test_values_get_the_type_that_holds_them_all(column_of, values, dtype, row_shape):
    records = column_of(values)
    assert (records["x"]._layout()["dtype"], records["x"].shape[1:]) == (dtype, row_shape)
    assert records["x"].nullable == any(it is None for it in values)
    assert [plain(row["x"]) for row in records] == list(map(plain, values))


@pytest.mark.parametrize(
    "values",
    [
        [None, None],
        [[], []],
        [2**53 + 1, 0.5],
        [0.5, 2**63 - 1],
        [-1, 2**64 - 1],
        [1, 2**200],
        [True, 1],
        [0, False],
        [1, "1", b"1"],
        ["a", "\udc80"],
        [NOON, NOON.date()],
        [NOON, NOON.replace(tzinfo=timezone(timedelta(hours=2)))],
        [timedelta(1), timedelta.max],
        [[1, 2], [[1], [2, 3]]],
        [[1], 1],
        [[1, None], [True, 2]],
        [["a", "b"], []],
        [[{"a": 1}]],
        [{"a": 1}, {"b": [2]}, None, 3],
        [{"a": None}, {1: "one", "1": b"", (1, 2): None}],
        [Decimal("1.10"), UUID(int=5), time(1, 2, tzinfo=UTC), (1, "a"), {"$bytes": "", 1: 1}],
        [[{"$bytes": "AA=="}, {"$map": []}, math.inf, -0.0, 1j]],
    ],
    ids=repr,
)
def test_what_no_array_holds_is_json(column_of, values):
    records = column_of(values)
    assert records["x"]._layout()["dtype"] == "json"
    assert repr([row["x"] for row in records]) == repr(values)


def test_numpy_values_inside_json_keep_their_types():
    values = [np.eye(2, dtype="f2"), np.datetime64(5, "ns"), np.timedelta64("NaT", "s"), math.nan]
    assert repr(_json.loads(_json.dumps(values))) == repr(values)


@pytest.mark.parametrize("value", [object(), {1}, [np.longdouble(1)], "\ud83d\ude00"], ids=type)
def test_what_nothing_holds_is_refused_by_row_and_column(column_of, value):
    with pytest.raises(cw.WrongTypeError, match='row 1, column "x/y": cannot store'):
        column_of([{"y": 1}, {"y": value}])


def test_the_columns_are_the_union_of_the_fields(store):
    rows = [{}] * 1500 + [{"a": 2**53 + 1}] * 1500 + [{"s": {"t": {}}, "b": "late"}]
    records = store.create_records("r", iter(rows))
    assert (len(records), records.columns) == (3001, ["a", "s", "b"])
    assert records[0] == {"a": None, "s": None, "b": None}
    assert records[2999] == {"a": 2**53 + 1, "s": None, "b": None}
    assert records[3000] == {"a": None, "s": {"t": {}}, "b": "late"}


def test_dicts_with_ever_new_keys_are_a_map(store):
    counts = [{f"word{i // 8}": i} for i in range(1024)] + [{str(i): i} for i in range(1000)]
    records = store.create_records("r", ({"counts": it} for it in counts))
    assert records["counts"][:].tolist() == counts


def test_columns_may_be_arrays_of_any_kind(store):
    stored = store.create_array("stored", data=[[1, 2], [3, 4]], dtype="u1")
    columns = {
        "stored": stored,
        "range": range(2),
        "generator": (str(i) for i in range(2)),
        "strided": np.arange(4, dtype=">f4")[::2],
        "masked": np.ma.array([2**60 + 1, 0], mask=[False, True]),
        "partly": np.ma.array([[1, 2], [3, 4]], mask=[[False, True], [True, True]]),
        "ragged": cw.Ragged.from_rows([[1], [2]], "u2"),
        "words": np.array(["a", "bc"]),
        "compound": np.array([(1, b"a"), (2, b"")], "i1,S1"),
        "nested": {"x": (None, 1.5)},
    }
    records = store.create_records("r", columns)
    assert list(map(plain, records[0].values())) == [
        *([1, 2], 0, "0", 0.0, 2**60 + 1, [1, None], [1], "a"),
        *({"f0": 1, "f1": b"a"}, {"x": None}),
    ]
    assert records[1]["masked"] is records[1]["partly"] is None
    kept = [records[name].dtype for name in ("stored", "strided", "ragged", "compound/f0")]
    assert (kept, records["ragged"].shape) == (["u1", "f4", "u2", "i1"], (2, None))
    empty = store.create_records(
        "empty",
        {name: it[:0] for name, it in records[:].items() if name in ("ragged", "words", "strided")},
    )
    assert [empty[name]._layout()["dtype"] for name in empty.columns] == [
        "float32",
        "uint16",
        "text",
    ]
    with pytest.raises(cw.InvalidError, match="'a' has 1 rows and 's/b' has 2"):
        store.create_records("unequal", {"a": [1], "s": {"b": [1, 2]}})


def test_columns_of_other_libraries_keep_their_nulls(store):
    pandas, polars, pyarrow = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
    values, moment = [2**53 + 1, None], pandas.Timestamp("2020-01-02T03:04:05.000000006")
    columns = {
        "pandas": pandas.Series(values, dtype="Int64"),
        "polars": polars.Series(values),
        "pyarrow": pyarrow.array(values),
        "small": pyarrow.array([1, 2], "uint8"),
        "moment": [moment, None],
    }
    records = store.create_records("r", columns)
    assert [records[name][:].tolist() for name in ("pandas", "polars", "pyarrow")] == [values] * 3
    assert (records["small"].dtype, records[0]["moment"]) == ("u1", moment.to_numpy())


def test_tensors_keep_their_types(store):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    rows = [{"x": torch.ones(n, dtype=torch.bfloat16), "y": torch.tensor(n)} for n in (1, 2)]
    records = store.create_records("rows", rows)
    assert (records["x"].dtype.name, plain(records[1])) == ("bfloat16", {"x": [1, 1], "y": 2})
    records = store.create_records("columns", {"x": torch.ones(2, 3, requires_grad=True)})
    assert (records["x"].dtype, records["x"].shape) == ("f4", (2, 3))


LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.sampled_from([0, -1, 2**53 + 1, 2**63, 2**64, 0.5, 1e300, "", "a", b"b", NOON]),
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)


def same(read, given):
    """Equal, with bools apart from numbers. An absent field of a struct reads as None."""
    read = plain(read)
    if isinstance(given, dict):
        keys = read.keys() | given.keys()
        return all(same(read.get(key), given.get(key)) for key in keys)
    if isinstance(given, list):
        return isinstance(read, list) and len(read) == len(given) and all(map(same, read, given))
    return read == given and isinstance(read, bool) == isinstance(given, bool)


@settings(max_examples=120)
@given(values=st.lists(VALUES, min_size=1, max_size=5))
def test_any_values_come_back_equal(column_of, values):
    read = [row["x"] for row in column_of(values)]
    assert same(read, values), read
