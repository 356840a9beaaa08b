"""Records: reading them, appending to them, and their life in a store."""

import pickle
import tracemalloc

import numpy as np
import pytest

import chunkwell as cw
from chunkwell import convert

ROWS = [
    {"image": b"\xff\0", "label": 3, "tokens": [1, 2, 3], "meta": {"url": "a", "size": 0.5}},
    {"image": b"", "label": 1, "tokens": [], "meta": None},
    {"image": b"x" * 9000, "label": 2, "tokens": [4], "meta": {"url": None, "size": None}},
]


def plain(value):
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, cw.RecordSet):
        return [plain(row) for row in value]
    return value.tolist() if hasattr(value, "tolist") else value


@pytest.fixture
def train(store):
    return store.create_records("train", ROWS)


def test_rows_come_back_as_they_went_in(store, train):
    assert (len(train), train.columns) == (3, ["image", "label", "tokens", "meta"])
    assert [plain(train[i]) for i in (0, np.int8(1), -1)] == plain(train) == ROWS
    assert [plain(row) for row in reversed(train)] == ROWS[::-1]
    assert store.record_names() == ["train"]
    assert "label" in train and "other" not in train


@pytest.mark.parametrize(
    "key",
    [
        [2, 0, -1],
        [],
        slice(1, None),
        slice(None, None, -2),
        np.array([1, 0], "u1"),
        range(2),
        np.array([True, False, True]),
        [False] * 3,
        ...,
    ],
    ids=repr,
)
def test_a_batch_is_what_each_column_gives(train, key):
    batch, rows = train[key], np.arange(3)[key if not isinstance(key, range) else list(key)]
    for name in ("image", "label", "tokens"):
        assert type(batch[name]) is type(train[name][rows])
        assert plain(batch[name]) == [ROWS[row][name] for row in rows]
    assert plain(batch["meta"]["size"]) == [[0.5, None, None][row] for row in rows]
    assert batch["meta"].nulls.tolist() == [row == 1 for row in rows]


@pytest.mark.parametrize("key", [3, -4, [0, 3], [True], (0, 1), 1.0, None, [[0]], ["label"], 2**70])
def test_a_bad_index_is_refused(train, key):
    with pytest.raises(cw.IndexingError):
        train[key]


def test_a_column_is_an_array_and_a_struct_is_records(train):
    assert isinstance(train["label"], cw.Array) and not train["label"].packed
    assert train["image"].packed and not train["image"].nullable
    train["label"][1] = 9
    assert train[1]["label"] == 9
    assert train["meta/url"][:].tolist() == train["meta"]["url"][:].tolist() == ["a", None, None]
    assert plain(train["meta"]) == [row["meta"] for row in ROWS] and train["meta"][1] is None
    with pytest.raises(KeyError, match="lable"):
        train["lable"]


def test_a_selection_reads_only_its_columns(store, train):
    chosen = train.select("meta/url", "label")
    assert plain(chosen)[:2] == [{"meta": {"url": "a"}, "label": 3}, {"meta": None, "label": 1}]
    assert plain(pickle.loads(pickle.dumps(chosen.select("meta")))[0]) == {"meta": {"url": "a"}}
    assert chosen["meta"].columns == ["url"]
    for refused in (lambda: chosen.select("image"), lambda: chosen["image"]):
        with pytest.raises(KeyError):
            refused()
    with pytest.raises(cw.InvalidError, match="selection"):
        chosen.append([{"label": 1}])


def test_records_show_what_their_source_sees(store, train):
    snapshot, rows = store.read().records("train"), iter(train)
    with store.write() as txn:
        txn.records("train").append(train[[0, 1]])
        assert (len(txn.records("train")), len(train)) == (5, 3)
        assert plain(txn.records("train")) == ROWS + ROWS[:2]
    assert (len(train), len(snapshot), len(list(rows))) == (5, 3, 3)
    assert [len(pickle.loads(pickle.dumps(it))) for it in (train, snapshot)] == [5, 3]
    with pytest.raises(cw.ReadOnlyError):
        snapshot.append(ROWS)
    train.append(train)
    assert plain(train) == (ROWS + ROWS[:2]) * 2


def test_an_idle_store_holds_no_commit_for_its_records(store, train):
    train[0]
    store.release()
    assert store.stats()["pinned_commits"] == []
    store.close()
    with pytest.raises(cw.ClosedError):
        train[0]


GOOD = {"n": 1, "t": "a", "x": np.zeros(2, "f4"), "pair": [1, 2], "s": {"k": 1}, "note": None}


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("extra", {"extra": 1}),
        ("s/extra", {"s": {"k": 1, "extra": object()}}),
        ("n", {"n": None}),
        ("n", {"n": ...}),
        ("s/k", {"s": {}}),
        ("s", {"s": 5}),
        ("s", {"s": None}),
        ("n", {"n": "1"}),
        ("n", {"n": 1.5}),
        ("n", {"n": True}),
        ("n", {"n": 2**63}),
        ("n", {"n": [1]}),
        ("t", {"t": b"a"}),
        ("t", {"t": "\ud800"}),
        ("x", {"x": np.zeros(3, "f4")}),
        ("x", {"x": [1e300, 0]}),
        ("x", {"x": [2**24 + 1, 0]}),
        ("note", {"note": object()}),
    ],
    ids=repr,
)
def test_append_refuses_by_row_and_column_and_stores_nothing(store, column, change):
    store.create_records("r", [GOOD])
    bad = {name: value for name, value in (GOOD | change).items() if value is not ...}
    longer = GOOD | {"pair": [1, 2, 3]}
    with store.write() as txn:
        txn["kept"] = b""
        with pytest.raises(cw.Error, match=f'row 1100, column "{column}"'):
            txn.records("r").append([longer] * 1100 + [bad, GOOD])
    records = store.records("r")
    assert (plain(records), records["pair"].shape, "kept" in store) == ([plain(GOOD)], (1, 2), True)


def test_append_takes_what_the_columns_hold(store):
    records = store.create_records("r", {"n": np.uint8([1]), "x": np.float32([1]), "v": [[1, 2]]})
    records.append([{"v": [], "x": 0.1, "n": 255}])
    records.append({"n": np.int64([7]), "x": [3], "v": np.ones((1, 3), "i1")})
    assert plain(records[1:]) == {"n": [255, 7], "x": [np.float32(0.1), 3], "v": [[], [1, 1, 1]]}
    records.allow_nulls("x", "v")
    records.append([{"n": 0}])
    assert plain(records[3]) == {"n": 0, "x": None, "v": None}
    with pytest.raises(TypeError, match="put a single row in a list"):
        records.append({"n": 1, "x": 1, "v": [1]})


@pytest.mark.parametrize("nothing", [[], {}, {"b": [], "a": []}])
def test_empty_records_take_their_types_from_the_first_rows(store, nothing):
    records = store.create_records("r", nothing, codec="lz4", attrs={"k": 1})
    with pytest.raises(TypeError):
        records.append([{"b": object()}])
    records.append([{"b": b"x", "a": 1}])
    assert (records.columns, records["a"].dtype, records["b"].codec) == (["b", "a"], "i8", "lz4")
    assert (dict(records.attrs), store.arrays.groups()) == ({"k": 1}, ["r"])


def test_a_failed_creation_leaves_nothing_and_an_overwrite_may_read_the_old(store, train):
    def failing():
        yield from ROWS * 500
        raise KeyboardInterrupt

    with store.write() as txn:
        for path, overwrite in (("new/r", False), ("train", True)):
            with pytest.raises(KeyboardInterrupt):
                txn.create_records(path, failing(), overwrite=overwrite)
        with pytest.raises(cw.ExistsError):
            txn.create_records("train", ROWS)
        assert (txn.arrays.groups(), plain(txn.records("train"))) == (["train", "train/meta"], ROWS)
        txn.create_records("train", txn.records("train").select("label"), overwrite=True)
    assert plain(train) == [{"label": row["label"]} for row in ROWS]


def test_records_made_from_records_keep_their_types(store):
    pyarrow = pytest.importorskip("pyarrow")
    table = pyarrow.table({"at": pyarrow.array([1], pyarrow.timestamp("s", "UTC")), "v": [[1]]})
    source = store.create_records("source", table)
    copy = store.create_records("copy", source, codec="lz4")
    assert (pyarrow.table(copy), copy["v"].codec) == (table, "lz4")
    assert store.create_records("part", source.select("v"))["v"].shape == source["v"].shape


def test_any_group_of_equally_long_arrays_opens(store):
    store.create_array("g/y", data=[1, 2])
    store.create_array("g/words", data=[["a", "b"], ["c", "d"]])
    store.create_array("g/sub/code", data=np.array(["ab", "c"]))
    records = store.records("g")
    assert plain(records[1]) == {"sub": {"code": "c"}, "words": ["c", "d"], "y": 2}
    del store.arrays["g/words"]
    records.append([{"y": 3, "sub": {"code": "de"}}])
    with pytest.raises(TypeError, match="sub/code"):
        records.append([{"y": 3, "sub": {"code": "too long"}}])
    store.arrays["g/y"].append([4])
    with pytest.raises(cw.InvalidError, match="equally long"):
        records[0]
    with pytest.raises(KeyError):
        store.records("none")


def test_order_and_names_survive_attributes_renames_copies_and_merges(store, tmp_path):
    row = {name: i for i, name in enumerate(["z", "a/b", "", "..", "a.b", "%2F", "\0", "%valid"])}
    store.create_records("r", [row]).attrs.clear()
    store.arrays.rename("r", "moved/r")
    store.copy_to(tmp_path / "copy.cw")
    convert.merge(tmp_path / "all.cw", [store, tmp_path / "copy.cw"])
    with cw.open(tmp_path / "all.cw") as merged:
        records = merged.records("moved/r")
        assert [list(it.items()) for it in records] == [list(row.items())] * 2
        assert [records[name][1] for name in row] == list(row.values())


def test_the_first_release_reads_plain_columns_and_keeps_records(store, train, run_released):
    script = """
        import sys, chunkwell
        with chunkwell.open(sys.argv[1], "r+") as store:
            print(store.arrays["train/label"][:], dict(store.arrays.attrs("train")))
            store.arrays.rename("train", "old")
            store.copy_to("copy.cw")
    """
    assert run_released(script, store.path) == "[3 1 2] {}\n"
    with cw.open(store.path.with_name("copy.cw")) as copy:
        assert (plain(copy.records("old")), copy.records("old").columns) == (ROWS, list(ROWS[0]))


def test_a_stream_takes_flat_memory_and_may_reuse_its_buffers(store):
    def rows():
        row = {"x": np.zeros(1 << 15), "tokens": [0]}
        for number in range(400):
            row["x"][:], row["tokens"][0], row["n"] = number, number, number
            yield row

    tracemalloc.start()
    try:
        records = store.create_records("r", rows())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < records["x"].nbytes / 2
    for column in (records["x"][:, 0], records["tokens"][:, 0], records["n"][:]):
        assert column.tolist() == list(range(400))


def test_too_many_columns_and_too_deep_a_dict_are_refused(store):
    itself = {}
    itself["again"] = itself
    sparse = ({f"{row}.{key}": 1 for key in range(10)} for row in range(10**9))
    for data in ([dict.fromkeys(map(str, range(20_000)), 1)], sparse, [itself], itself):
        with pytest.raises(cw.InvalidError, match=r"at most|nested|fill under"):
            store.create_records("r", data)
    assert store.arrays.groups() == []
