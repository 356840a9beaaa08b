"""An array of every Arrow type, each with five rows, and a way to compare what is read from one."""

import datetime as dt
import math
import uuid
from decimal import Decimal

import numpy as np
import pyarrow as pa

DAY, MOMENT = dt.date(2020, 2, 29), dt.datetime(2021, 3, 28, 1, 30, 5)
PAIR = pa.struct([("a", pa.int64()), ("b", pa.string())])


def _of(type, first, second):
    return pa.array([first, second, None, second, first], type)


def _scalars():
    for name in ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"):
        yield _of(pa.type_for_alias(name), np.iinfo(name).min, np.iinfo(name).max)
    for type in (pa.float16(), pa.float32(), pa.float64()):
        yield _of(type, 0.1, -math.inf)
    yield _of(pa.bool_(), True, False)
    yield pa.nulls(5)
    for type in (pa.string(), pa.large_string(), pa.string_view()):
        yield _of(type, "", 'a "long" line of text, é\0\n')
    for type in (pa.binary(), pa.large_binary(), pa.binary_view()):
        yield _of(type, b"", b"\xff" * 20 + b"\0")
    yield _of(pa.binary(3), b"a\0\0", b"\xff\xfe\xfd")
    for unit in ("s", "ms", "us", "ns"):
        yield _of(pa.timestamp(unit), MOMENT, dt.datetime(1901, 1, 1))
        yield _of(pa.duration(unit), dt.timedelta(seconds=-1), dt.timedelta(days=400))
    for zone in ("UTC", "Europe/Paris", "-03:30"):
        yield _of(pa.timestamp("us", zone), MOMENT, dt.datetime(1969, 12, 31, 23, 59, 59, 1))
    for type in (pa.date32(), pa.date64()):
        yield _of(type, DAY, dt.date(1, 1, 1))
    for type in (pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns")):
        yield _of(type, dt.time(0), dt.time(23, 59, 59))
    for type in (pa.decimal32(7, 2), pa.decimal64(12, 2), pa.decimal128(38, 2)):
        yield _of(type, Decimal("-0.05"), Decimal("99999.10"))
    yield _of(pa.decimal256(76, 0), Decimal("-" + "9" * 76), Decimal(0))
    yield _of(pa.decimal128(5, -2), Decimal("1.2E+4"), Decimal(0))
    yield _of(pa.month_day_nano_interval(), (1, -2, 2**62), (0, 0, 0))
    yield _of(pa.uuid(), uuid.UUID(int=1).bytes, uuid.UUID(int=2**128 - 2).bytes)
    yield _of(pa.json_(), '{"a": 1}', "[]")


def _nested():
    for kind in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view):
        yield _of(kind(pa.uint16()), [1, 2, 3], [])
        yield _of(kind(kind(pa.float32())), [[1, 2], [3, 4], [5, 6]], [[], []])
        yield _of(kind(pa.string()), ["a", None], [])
    yield pa.ListViewArray.from_arrays([3, 0, 1, 0, 4], [2, 3, 0, 5, 1], [1, 2, 3, 4, 5])
    yield _of(pa.list_(pa.list_(pa.int8())), [[1], [2, 3]], [None])
    yield _of(pa.list_(pa.bool_()), [True, False], [])
    yield _of(pa.list_(pa.date32()), [DAY], [])
    yield _of(pa.list_(pa.field("x", pa.int8(), False, {"k": "v"})), [1], [])
    for size in (0, 2):
        yield _of(pa.list_(pa.float32(), size), [1, 2][:size], [3, 4][:size])
    yield pa.array([[[1, 2]] * 3] * 5, pa.list_(pa.list_(pa.int8(), 2), 3))
    yield _of(pa.list_(pa.list_(pa.int8(), 2)), [[1, 2], [3, 4]], [])
    yield _of(pa.list_(pa.list_(pa.int8()), 2), [[1], [2]], [[], []])
    yield _of(pa.list_(pa.int8(), 2), [1, None], [3, 4])
    yield pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(30, dtype="f4").reshape(5, 2, 3))
    yield _of(PAIR, {"a": 2**62 + 1, "b": None}, {"a": None, "b": "x"})
    yield _of(pa.struct([("s", PAIR)]), {"s": None}, {"s": {"a": 1, "b": "x"}})
    yield _of(pa.struct([pa.field("a", pa.int8(), False)]), {"a": 1}, {"a": 2})
    yield _of(pa.struct([("$bytes", pa.string())]), {"$bytes": "a"}, {"$bytes": None})
    yield _of(pa.struct([]), {}, {})
    yield _of(pa.map_(pa.string(), pa.int64()), [("b", 1), ("a", None)], [])
    yield _of(pa.map_(pa.int8(), PAIR, keys_sorted=True), [(1, {"a": 1, "b": ""})], [(2, None)])
    members = [pa.array([1, None, 3, 4, 5]), pa.array(list("abcde"))]
    ids = pa.array([0, 0, 1, 1, 0], pa.int8())
    yield pa.UnionArray.from_sparse(ids, members)
    yield pa.UnionArray.from_dense(ids, pa.array([0, 1, 0, 1, 2], pa.int32()), members)


def _encoded():
    keys = pa.array([2, 0, None, 0, 2], pa.uint8())
    for values in (
        ["low", "unused", "high"],
        [30, 10, 20],
        [[1], [], [2, 3]],
        [{"a": 1}] * 2 + [{"a": 2}],
    ):
        yield pa.DictionaryArray.from_arrays(keys, values)
    yield pa.DictionaryArray.from_arrays(keys, ["low", "unused", "high"], ordered=True)
    for values in (["a", None, "b"], [1.5, 2.5, None]):
        yield pa.RunEndEncodedArray.from_arrays(pa.array([2, 3, 5], pa.int16()), values)


ARRAYS = [*_scalars(), *_nested(), *_encoded()]


def in_lists(array):
    """The same values one level down, where most of them need JSON."""
    return pa.ListArray.from_arrays([0, 2, 2, 5], array)


def same(ours, theirs, type):
    """Whether a value of a record is what pyarrow gives for a value of `type`."""
    if isinstance(type, pa.FixedShapeTensorType) and ours is not None:
        ours = np.ravel(ours)
    type = getattr(type, "storage_type", type)
    if pa.types.is_dictionary(type) or pa.types.is_run_end_encoded(type):
        return same(ours, theirs, type.value_type)
    if ours is None or theirs is None:
        return ours is None and theirs is None
    if pa.types.is_struct(type):
        names = [field.name for field in type]
        return list(ours) == names and all(same(ours[f.name], theirs[f.name], f.type) for f in type)
    if pa.types.is_map(type):
        pairs = list(ours.items()) if isinstance(ours, dict) else ours
        return len(pairs) == len(theirs) and all(
            same(a[0], b[0], type.key_type) and same(a[1], b[1], type.item_type)
            for a, b in zip(pairs, theirs, strict=True)
        )
    if isinstance(theirs, list):
        return len(ours) == len(theirs) and all(
            same(a, b, type.value_type) for a, b in zip(ours, theirs, strict=True)
        )
    if isinstance(ours, np.datetime64 | np.timedelta64):
        return ours.astype("i8") == pa.scalar(theirs, type).value
    return ours == theirs or (ours != ours and theirs != theirs)


def assert_holds(records, table, same_types=True):
    """The records give the table's values row by row, and the table itself to pyarrow."""
    assert (len(records), records.columns) == (len(table), table.column_names)
    row = pa.struct(table.schema)
    for ours, theirs in zip(records, table.to_pylist(), strict=True):
        assert same(ours, theirs, row), (ours, theirs)
    back = pa.table(records)
    back.validate(full=True)
    assert (back.schema == table.schema) == same_types
    assert repr(back.to_pylist()) == repr(table.to_pylist())
