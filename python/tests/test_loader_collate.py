"""What `collate=True` makes of each kind of field."""

import collections
import datetime

import numpy as np
import pytest

import chunkwell as cw

Pair = collections.namedtuple("Pair", "left right")
TEXT = np.dtypes.StringDType()
LARGE = 20_000


@pytest.fixture
def collate(store):
    ids = store.create_array("ids", data=np.arange(8))

    def run(*items, size=8, **options):
        data = cw.Dataset(ids, items.__getitem__)
        batches = list(cw.Loader(data, size, range(len(items)), collate=True, **options))
        return batches[0] if size == 8 else batches

    return run


def described(batch):
    if isinstance(batch, dict):
        return [(name, described(field)) for name, field in batch.items()]
    if isinstance(batch, tuple):
        return tuple(map(described, batch))
    if isinstance(batch, cw.Ragged):
        return batch.values.dtype, [None if row is None else row.tolist() for row in batch]
    return type(batch), batch.dtype, batch.shape, batch.tolist()


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([1, -2], "i8"),
        ([2**63 + 1, 1, None], "u8"),
        ([2**63, -1], object),
        ([[2**63 + 1, 1], [2, 3]], object),
        ([2**70, 1], object),
        ([True, False], bool),
        ([0.5, 2], "f8"),
        ([1j, 2], "c16"),
        ([np.uint16(1), np.uint32(70_000)], "u4"),
        ([np.float16(1), np.float16(2)], "f2"),
        ([np.datetime64("2020-01-02"), np.datetime64("2021-03-04")], "M8[D]"),
        (["a", "", "ü\0"], TEXT),
        ([b"a\0", b""], object),
        ([[1, 2], [3, 4]], "i8"),
        ([["a"], []], object),
        ([[{"box": 1}], [[1], [2, 3]]], object),
        (["a", 1], object),
        ([datetime.date(2020, 1, 2), None], object),
        ([None, None], object),
        (["a", None], np.dtypes.StringDType(na_object=None)),
        ([2**60 + 1, None], "i8"),
    ],
)
def test_values_keep_their_type_and_nulls(collate, values, dtype):
    batch = collate(*values)
    assert (batch.tolist(), batch.dtype) == (values, dtype)


@pytest.mark.parametrize("width", [0, 3, LARGE])
@pytest.mark.parametrize("dtype", ["u1", ">f4", "bfloat16", "U2", "M8[s]", TEXT, object])
def test_arrays_of_any_layout_are_stacked(collate, width, dtype):
    pytest.importorskip("ml_dtypes")
    rows = (np.arange(6 * width).reshape(3, width, 2) % 50).astype(dtype)
    batch = collate(*(row.T for row in rows))
    assert batch.flags.c_contiguous and batch.flags.writeable
    assert batch.dtype.name == rows.dtype.name and np.array_equal(batch, rows.transpose(0, 2, 1))


@pytest.mark.parametrize("width", [2, LARGE])
def test_structures_are_kept_at_any_depth(collate, width):
    def item(i):
        return {"z": (i, Pair(np.full(width, i), {"a": str(i)})), "a": [i, np.ones(1)], "none": {}}

    batch = collate(item(0), dict(reversed(item(1).items())))
    numbers, pair = batch["z"]
    assert list(batch) == ["z", "a", "none"] and batch["none"] == {} and type(batch["a"]) is list
    assert numbers.tolist() == batch["a"][0].tolist() == pair.left[:, -1].tolist() == [0, 1]
    assert pair.right["a"].tolist() == ["0", "1"]


@pytest.mark.parametrize("width", [2, LARGE])
def test_a_null_row_or_struct_and_a_mask_never_become_values(collate, width):
    row = np.arange(width, dtype="u2")
    batch = collate({"x": row, "name": "a"}, None, {"x": np.ma.masked_equal(row, 1), "name": None})
    assert batch["x"][:, :2].tolist() == [[0, 1], [None, None], [0, None]]
    assert batch["x"].dtype == "u2" and batch["name"].tolist() == ["a", None, None]
    assert batch.nulls.tolist() == [False, True, False]
    assert described(collate(np.int8(1), np.ma.masked))[1:] == ("i1", (2,), [1, None])


@pytest.mark.parametrize("size", [4, 200])
def test_images_and_tensors_are_arrays(collate, size):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    from PIL import Image

    items = [(Image.new("L", (size, size), i), torch.full((size, size), i + 0.5)) for i in range(3)]
    images, tensors = collate(*items)
    assert described(images[:, 0, 0])[1:] == ("u1", (3,), [0, 1, 2])
    assert described(tensors[:, -1, -1])[1:] == ("f4", (3,), [0.5, 1.5, 2.5])


@pytest.mark.parametrize(
    ("usual", "odd", "message"),
    [
        (np.zeros(2), np.zeros(3), r"sample 1 has shape \(3,\), and sample 0 has shape \(2,\)"),
        (np.zeros(LARGE), np.zeros(LARGE + 1), "sample 1 has shape"),
        (np.zeros((LARGE, 1)), np.zeros(LARGE), "sample 1 has shape"),
        ({"a": {"b": [1]}}, {"a": {"b": [1, 2]}}, r"'a/b': sample 1 .*ragged=\['a/b'\]"),
        (np.zeros(1), 0.0, "sample 1 has shape"),
        ({"a": 1}, {"a": 1, "b": 2}, r"sample 1 has fields \['a', 'b'\]"),
        ((1, 2), (1,), r"sample 1 has fields \[0\]"),
        ((1, 2), 1, "sample 1 has no fields"),
        (np.zeros(2), "missing", "sample 1 is str"),
        (np.zeros(2), np.array(["a", "b"]), "sample 1 has type <U1"),
        (0.5, 2**60 + 1, "sample 1 has type int64"),
    ],
)
def test_a_sample_that_does_not_fit_is_named(collate, usual, odd, message):
    with pytest.raises(cw.InvalidError, match=message):
        collate(usual, odd, usual, usual)
    with pytest.raises(cw.InvalidError, match=r"stack [^:]*: sample 0 "):
        collate(odd, usual, usual)


@pytest.mark.parametrize("width", [1, LARGE])
def test_a_field_that_is_named_ragged_is_so_in_every_batch(collate, width):
    rows = [[1] * width, [2] * width, [], [3, 4], None, [5]]
    items = [{"ids": row and np.array(row), "pair": [i, i]} for i, row in enumerate(rows)]
    batches = collate(*items, size=2, ragged="ids")
    assert [described(it["ids"]) for it in batches] == [("i8", rows[i : i + 2]) for i in (0, 2, 4)]
    assert batches[0]["pair"].shape == (2, 2)


@pytest.fixture
def records(store):
    def record(i):
        return {
            "x": np.full((2, 2), i, "f4"),
            "tokens": np.arange(i, dtype="u2"),
            "meta": {"name": f"n{i}", "score": None if i % 2 else i},
            "blob": b"%d" % i,
        }

    return store.create_records("train", map(record, range(8)))


@pytest.mark.parametrize("transform", [None, dict])
def test_records_come_as_a_batched_read_gives_them(records, transform):
    data = cw.Dataset(records, transform)
    for rows in [7, 0, 2, 3], [5, 4, 1]:
        [batch] = cw.Loader(data, 4, rows, collate=True)
        assert described(batch) == described(records[rows])


def test_a_transform_may_cut_or_pad_a_ragged_field(records):
    def transform(sample):
        return sample["tokens"][:3], np.resize(sample["tokens"], 4)

    batches = list(cw.Loader(cw.Dataset(records, transform), 4, memory=0, collate=True))
    assert [[len(row) for row in cut] for cut, _ in batches] == [[0, 1, 2, 3], [3] * 4]
    assert all(type(cut) is cw.Ragged and padded.shape == (4, 4) for cut, padded in batches)


def test_a_ragged_column_that_a_transform_leaves_alone_is_always_ragged(records):
    def pad(sample):
        sample["tokens"] = np.resize(sample["tokens"], 4)
        return sample

    for transform, kind in (lambda sample: sample, cw.Ragged), (pad, np.ndarray):
        batches = cw.Loader(cw.Dataset(records, transform), 1, collate=True)
        assert {type(batch["tokens"]) for batch in batches} == {kind}


def test_tables_and_unlike_sources_are_stacked_too(store):
    store.update({"a": b"1", "b": b"2\0"})
    small, wide = (store.create_array(t, data=np.array([1, 2], t)) for t in ("u1", "i4"))
    [(values, numbers)] = cw.Loader(cw.Dataset((store, small)), 2, collate=True)
    assert (values.dtype, values.tolist(), numbers.tolist()) == (object, [b"1", b"2\0"], [1, 2])
    [batch] = cw.Loader(cw.Dataset(small) + cw.Dataset(wide, np.negative), 4, collate=True)
    assert (batch.dtype, batch.tolist()) == ("i4", [1, 2, -1, -2])
    assert list(cw.Loader(cw.Dataset(store), 2, collate=b"+".join)) == [b"1+2\0"]
