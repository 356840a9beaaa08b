"""Records from and to Arrow streams."""

import datetime as dt
import functools
import uuid
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from arrow_types import ARRAYS, PAIR, assert_holds, in_lists

import chunkwell as cw


def stream(*batches):
    return pa.RecordBatchReader.from_batches(batches[0].schema, batches)


@pytest.mark.parametrize("array", ARRAYS, ids=lambda array: str(array.type))
def test_every_type_comes_back_as_it_went_in(store, array):
    in_struct = pa.StructArray.from_arrays(
        [array], ["x"], mask=pa.array([False, True] + [False] * 3)
    )
    forms = [
        array,
        array[1:4],
        array[3:],
        array[:0],
        in_lists(array),
        in_lists(array)[1:],
        in_struct[1:],
    ]
    with store.write() as txn:
        for i, form in enumerate(forms):
            txn.create_records(f"r{i}", pa.table({"x": form}))
        txn.records("r0").append(pa.table({"x": array[1:]}))
    forms[0] = pa.chunked_array([array, array[1:]])
    for i, form in enumerate(forms):
        # A dictionary in a list loses its order, and an append may bring nulls into any struct.
        is_looser = ("ordered=1" in str(array.type) and i in (4, 5)) or (
            i == 0 and "<a: int8 not" in str(array.type)
        )
        assert_holds(store.records(f"r{i}"), pa.table({"x": form}), same_types=not is_looser)


def test_values_that_python_cannot_hold_stay_exact(store):
    counts = pa.array([1, -(2**63), 2**63 - 1, None, 86_399_999_999_999])
    types = [
        pa.timestamp("ns", "Asia/Tokyo"),
        pa.timestamp("s"),
        pa.duration("ns"),
        pa.duration("s"),
    ]
    arrays = [counts.view(type) for type in types]
    arrays += [counts.take([0, 3, 4, 0, 0]).view(pa.time64("ns"))]
    arrays += [pa.array([2**31 - 1, -(2**31), None, 0, 0], pa.date32())]
    for i, array in enumerate(arrays + [in_lists(array) for array in arrays]):
        assert pa.table(store.create_records(f"r{i}", pa.table({"x": array}))) == pa.table(
            {"x": array}
        )
    assert store.records("r6")[0]["x"][0] == np.datetime64(1, "ns")


def test_columns_get_the_quickest_form_that_holds_them(store):
    table = pa.table({
        "label": [1, 2],
        "score": [0.5, None],
        "tokens": pa.array([[1, 2], []], pa.list_(pa.uint16())),
        "box": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
        "image": pa.FixedShapeTensorArray.from_numpy_ndarray(np.zeros((2, 3, 4), "u1")),
        "points": [[[1, 2]], [[3], [4]]],
        "kind": pa.array(["a", "b"]).dictionary_encode(),
    })  # fmt: skip
    records = store.create_records("r", table)
    columns = [records[name] for name in records.columns]
    assert [it.shape[1:] for it in columns] == [(), (), (None,), (2,), (3, 4), (None, None), ()]
    assert [it.nullable for it in columns] == [False, True] + [False] * 5
    assert [it.dtype.kind for it in columns] == list("ifufuiT")


@pytest.mark.parametrize("late", [[[1, None]], [[1], [2, 3]], [None]])
def test_lists_turn_into_json_in_a_late_batch(store, late):
    schema = pa.schema({"s": pa.struct([("x", pa.list_(pa.list_(pa.int64())))])})
    rows = [{"x": [[2**62 + 1, i]]} for i in range(700)] + [None, {"x": []}]
    parts = [rows, [{"x": late}], rows[:2]]
    table = pa.Table.from_batches([pa.record_batch({"s": part}, schema) for part in parts])
    assert_holds(store.create_records("r", table, codec="lz4"), table)
    assert list(store.arrays) == ["r/s/%valid", "r/s/x"]


def test_a_null_may_come_in_any_batch(store):
    schema = pa.schema({"id": pa.int64(), "late": pa.string(), "pair": PAIR})
    first = {"id": [2**53 + 1], "late": [None], "pair": [{"a": 1, "b": "x"}]}
    second = {"id": [None], "late": ["here"], "pair": [None]}
    batches = [pa.record_batch(part, schema) for part in (first, second)]
    assert_holds(store.create_records("r", stream(*batches)), pa.Table.from_batches(batches))


def test_names_and_metadata_are_kept(store):
    names = ["a/b", "a", "a.b", "", ".", "..", "%2F", " ", "é\n", "%valid"]
    fields = [pa.field(name, pa.int8(), False, {"unit": name}) for name in names]
    table = pa.table([[i] for i in range(len(names))], schema=pa.schema(fields, {"made": "here"}))
    records = store.create_records("r", table)
    assert_holds(records, table)
    assert pa.table(records).schema.equals(table.schema, check_metadata=True)
    assert pa.table(records.select("", "a/b")) == table.select(["", "a/b"])


def test_categories_keep_their_order_and_may_outnumber_their_keys(store):
    ordered = pa.DictionaryArray.from_arrays(
        pa.array([2, 0], pa.int8()), ["s", "m", "l"], ordered=True
    )
    assert pa.table(store.create_records("a", pa.table({"x": ordered})))["x"].chunk(0) == ordered
    keys = pa.array(range(100), pa.int8())
    parts = [pa.DictionaryArray.from_arrays(keys, [f"{n}-{i}" for i in range(100)]) for n in "abc"]
    table = pa.table({"x": pa.chunked_array(parts)})
    assert_holds(store.create_records("b", table), table)


def nested(depth):
    return functools.reduce(lambda inner, _: pa.list_(inner), range(depth), pa.string())


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (lambda: pa.table([[1], [2]], ["x", "x"]), '"x".*two fields'),
        (
            lambda: pa.table({"x": in_lists(pa.StructArray.from_arrays([range(5)] * 2, "aa"))}),
            '"x".*two',
        ),
        (lambda: pa.table({"x\0y": [1]}), "x.*zero byte"),
        (lambda: pa.table({"x": pa.nulls(1, nested(32))}), '"x".*at most 32 deep'),
        (lambda: pa.table({"x": pa.nulls(1, nested(3000))}), '"x".*at most 32 deep'),
        (lambda: pa.table({str(i): pa.nulls(0) for i in range(16_385)}), "at most 16384 columns"),
        (lambda: pa.chunked_array([[1]]), "one column"),
        (lambda: pa.chunked_array([[{"x": 1}, None]]), "whole record"),
    ],
)
def test_what_cannot_be_kept_is_refused(store, table, words):
    with pytest.raises(cw.Error, match=words):
        store.create_records("r", table())
    assert store.record_names() == []


def test_append_converts_what_its_columns_hold(store):
    first = {"n": np.array([1], "i2"), "f": np.array([0.5], "f4"), "t": np.array([1], "M8[s]")}
    records = store.create_records("r", {**first, "v": np.ones((1, 2), "u1"), "j": [["a"]]})
    good = {"n": [7], "f": [0.1], "t": [dt.datetime(1970, 1, 2)], "v": [[3, 4]], "j": [{"k": 1}]}
    records.append(pa.table(good))
    assert [records[1][name] for name in "nfj"] == [7, np.float32(0.1), {"k": 1}]
    assert (records[1]["t"], records[1]["v"].tolist()) == (np.datetime64("1970-01-02"), [3, 4])
    bad = [("n", 70_000), ("n", None), ("f", 1e-60), ("f", 1e60), ("v", [3, 256]), ("v", [1])]
    bad += [("v", [1, None]), ("t", dt.datetime(1970, 1, 1, microsecond=1))]
    with store.write() as txn:
        for name, value in bad:
            columns = {
                key: rows * 300 + ([value] if key == name else rows) for key, rows in good.items()
            }
            with pytest.raises(cw.Error, match=f'row 300, column "{name}"'):
                txn.records("r").append(pa.table(columns))
        for name, value in [("n", "7"), ("n", 7.0), ("n", True), ("extra", 1)]:
            with pytest.raises(cw.Error, match=f'row 0, column "{name}"'):
                txn.records("r").append(pa.table({**good, name: [value]}))
    assert len(records) == 2


def test_tables_may_come_one_after_another(store):
    records = store.create_records("r", [{"s": {"x": [1, 2]}}])
    longer = pa.table({"s": [{"x": [3, 4, 5]}]})
    with store.write() as txn:
        with pytest.raises(cw.WrongTypeError, match="followed by dict"):
            txn.records("r").append([longer, {}])
        assert len(txn.records("r")) == 1
    assert records["s/x"].shape == (1, 2)
    records.append(iter([longer, longer.to_batches()[0]]))
    assert records["s/x"].shape == (3, None)
    untyped = store.create_records("untyped", [])
    untyped.append(longer)
    assert_holds(untyped, longer)


def test_a_stream_that_fails_stores_nothing(store):
    batch = pa.record_batch({"x": [1]})

    def batches():
        yield batch
        raise KeyboardInterrupt

    records = store.create_records("r", batch)
    with store.write() as txn:
        for call in (txn.records("r").append, lambda data: txn.create_records("new", data)):
            with pytest.raises(KeyboardInterrupt):
                call(pa.RecordBatchReader.from_batches(batch.schema, batches()))
    assert (len(records), store.record_names()) == (1, ["r"])


def test_a_stream_shows_one_commit(store):
    records = store.create_records("r", {"x": np.arange(200_000)})
    reader = pa.RecordBatchReader.from_stream(records)
    records.append({"x": [1]})
    assert [len(batch) for batch in reader] == [65_536] * 3 + [3392]


def test_a_consumer_that_reads_without_end_yields_to_ctrl_c(run_python):
    script = """
        import collections, signal, threading, time, chunkwell as cw, pyarrow as pa
        store = cw.open("data.cw", "x")
        store.create_array("long/x", (2**50,), "u1")
        reader = pa.RecordBatchReader.from_stream(store.records("long"))
        try:
            try:
                threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
                collections.deque(reader, 0)
            finally:
                time.sleep(0)
        except KeyboardInterrupt:
            print("stopped")
    """
    assert run_python(script) == "stopped\n"


def test_arrays_that_did_not_come_from_arrow_get_the_nearest_type(store):
    import ml_dtypes

    columns = {
        "image": (np.arange(8, dtype="u1").reshape(2, 2, 2), pa.list_(pa.list_(pa.uint8(), 2), 2)),
        "half": (np.array([1.5, -2], ml_dtypes.bfloat16), pa.float32()),
        "code": (np.array([b"a", b"bcd"]), pa.binary()),
        "word": (np.array(["é", ""], "U3"), pa.string()),
        "raw": (np.array([b"a\0", b"bc"], "V2"), pa.binary(2)),
        "day": (np.array(["2020-01-02", "NaT"], "M8[D]"), pa.date32()),
        "hour": (np.array(["2020-01-02T03", "NaT"], "M8[h]"), pa.timestamp("s")),
        "span": (np.array([1, "NaT"], "m8[10ms]"), pa.duration("ms")),
    }
    for name, (values, _) in columns.items():
        store.create_array(f"r/{name}", data=values)
    store.create_array("r/boxes", (0, None, 2), "f4").append([[[1, 2]], np.zeros((0, 2))])
    table = pa.table(store.records("r"))
    for name, (values, type) in columns.items():
        assert (table[name].type, table[name].to_pylist()) == (type, values.tolist())
    assert table["boxes"].to_pylist() == [[[1, 2]], []]
    for values in (np.zeros(2, "c8"), np.zeros(2, "M8[Y]"), np.full((2, 2), "a", "T")):
        store.create_array("r/odd", data=values, overwrite=True)
        with pytest.raises(cw.UnsupportedError, match='column "odd"'):
            pa.table(store.records("r"))


@pytest.mark.parametrize(
    "values",
    [
        [["a", "b"], [], None],
        [[{"role": "user", "n": 1, "tags": []}], [{"role": "bot", "n": None, "tags": [b"\xff"]}]],
        [[1, None], [2.5]],
        [[2**64 - 1, None], [0]],
        [Decimal("1.5"), Decimal("-2.25"), Decimal("1E+3")],
        [[dt.date(2020, 1, 2), None], []],
        [dt.time(1, 2, 3, 4), None],
        [[dt.datetime(2020, 1, 2, tzinfo=dt.UTC), None], []],
        [[dt.timedelta(-1, 2, 3), None], []],
        [uuid.UUID(int=5), None],
    ],
)
def test_json_gets_a_type_that_holds_all_its_values(store, values):
    records = store.create_records("r", [{"x": value} for value in values])
    assert pa.table(records)["x"].to_pylist() == values


@pytest.mark.parametrize("values", [[[1, "a"]], [[2**53 + 1, 0.5, None]], [[2**200]], [[1j, None]]])
def test_json_of_no_one_type_stays_text_and_comes_back(store, values):
    table = pa.table(store.create_records("r", [{"x": value} for value in values]))
    assert table["x"].type == pa.json_()
    again = store.create_records("again", table)
    assert [row["x"] for row in again] == values
    assert pa.table(again) == table


def test_a_type_that_no_longer_holds_a_column_is_dropped(store):
    table = pa.table({"id": pa.array([b"ab"], pa.binary(2)), "price": [Decimal("1.5")], "n": [1]})
    records = store.create_records("r", table)
    records.append([{"id": b"abc", "price": Decimal("1.125"), "n": 2}])
    store.create_array("r/n", data=[0.5, 1.5], overwrite=True)
    assert pa.table(records).to_pydict() == {
        "id": [b"ab", b"abc"],
        "price": [Decimal("1.5"), Decimal("1.125")],
        "n": [0.5, 1.5],
    }
    edited = store.create_records("edited", table)
    edited["price"][0] = "free"
    assert pa.table(edited)["price"].to_pylist() == ["free"]
