"""Reprs, as text and as HTML: helpful, short, harmless, and there whatever state a thing is in."""

import functools
import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import chunkwell as cw

ROWS = [
    {"image": np.zeros((2, 2), "u1"), "label": 1, "tokens": [1, 2], "meta": {"url": "a"}},
    {"image": np.ones((2, 2), "u1"), "label": None, "tokens": [3], "meta": {"url": "b"}},
]
MARKUP = "<script>&\"'$x$\x1b[31m\u202e\x9b"


def decode(item):
    raise AssertionError("a repr called the transform")


def cells(thing):
    """The text of each row of a thing's HTML, which must be a table and nothing else."""
    table = ElementTree.fromstring(thing._repr_html_())
    assert {it.tag for it in table.iter()} <= {"table", "thead", "tbody", "tr", "th", "td", "code"}
    return [tuple(it.text or "" for it in row.iter("code")) for row in table.iter("tr")]


def all_that_is_shown(thing):
    rows = cells(thing) if hasattr(thing, "_repr_html_") else []
    return " ".join([repr(thing), *(text for row in rows for text in row)])


def parts_of(root):
    x = root.arrays["x"]
    return [root, root.table("labels"), root.arrays, x, x.attrs, root.records("train"), root.keys()]


@pytest.fixture
def filled(store):
    store["key"] = b"value"
    store.create_table("labels").update(a=b"1", b=b"2")
    store.create_array("x", data=np.zeros((1000, 4), "f4"), chunks=(500, 4), attrs={"unit": "K"})
    store.create_records("train", ROWS)
    store.attrs["by"] = "me"
    store.tag("v1")
    return store


def test_a_store_says_what_it_holds(filled):
    path, counts = repr(str(filled.path)), "1 keys, 1 tables, 5 arrays, records 'train'"
    assert repr(filled) == f"<chunkwell.Store {path}, {counts}>"
    snapshot = filled.read()
    at = f"at commit {snapshot.commit_number}"
    assert repr(snapshot) == f"<chunkwell.Snapshot {path} {at}, {counts}>"
    columns = (
        "2 rows of 'image': uint8[2, 2], 'label': int64 or None, 'tokens': int64[None], "
        "'meta': struct"
    )
    assert repr(filled.records("train")) == f"<chunkwell.RecordSet 'train', {columns}>"
    assert cells(filled) == [
        (f"chunkwell.Store {path}",),
        ("main table", "1 key"),
        ("table 'labels'", "2 keys"),
        ("records 'train'", columns),
        ("array 'x'", "shape=(1000, 4) dtype=float32 chunks=(500, 4) codec=None"),
        ("attribute 'by'", "'me'"),
        ("tags", "'v1'"),
    ]
    assert ("column 'meta'", "struct ('url': text)") in cells(filled.records("train"))
    assert {("shape", "(1000, 4)"), ("attribute 'unit'", "'K'")} < set(cells(filled.arrays["x"]))
    with filled.write() as txn:
        txn["other"] = b""
        assert repr(txn).startswith(f"<chunkwell.Transaction {path}, 2 keys")
        assert ("main table", "2 keys") in cells(txn)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"shape": (3, None), "dtype": "u2"}, "shape=(3, None) dtype=uint16 packed codec=None"),
        ({"data": ["a", None], "packed": True}, "shape=(2,) dtype=text packed nullable codec=None"),
        ({"data": [b"a"]}, "shape=(1,) dtype=bytes chunks="),
        ({"data": [{}], "dtype": "json"}, "shape=(1,) dtype=json packed"),
        ({"data": 1.5, "codec": "lz4"}, "shape=() dtype=float64 chunks=() codec=lz4"),
    ],
)
def test_an_array_says_how_it_is_stored(store, arguments, text):
    array = store.create_array("a", **arguments)
    assert repr(array).startswith(f"<chunkwell.Array 'a' {text}")
    assert cells(array)[1] == ("shape", str(array.shape)) and cells(array)[-1][0] == "codec"


def test_a_dataset_says_how_it_was_made(filled):
    where = f"in {str(filled.path)!r}"
    x, train = cw.Dataset(filled.arrays["x"]), cw.Dataset(filled.records("train"), decode)
    rows, fields = f"array 'x' {where}", "fields 'image', 'label', 'tokens', 'meta'"
    labels, mixed = filled.table("labels"), cw.mix([x, train], [3, 1], length=8)
    mix = "mix (weights 3, 1; seed 0) of 2 datasets"
    for data, text in [
        (x, f"1,000 samples: {rows}"),
        (train, f"2 samples: records 'train' {where}; {fields}; transform decode"),
        (cw.Dataset(filled), f"1 sample: the main table {where}"),
        (cw.Dataset(labels, prefix="a"), f"1 sample: prefix b'a' of table 'labels' {where}"),
        (cw.Dataset(labels, keys=["b"]), f"1 sample: 1 key of table 'labels' {where}"),
        (cw.Dataset((filled.arrays["x"],) * 2), f"1,000 samples: array 'x', {rows}"),
        (x.subset([3, 1]), f"2 samples: subset of {rows}"),
        (x.split([0.9, 0.1])[1], f"100 samples: part 1 of a split (0.9, 0.1; seed 0) of {rows}"),
        (cw.windows(x, 500, 250), f"3 samples: windows (size 500, stride 250) of {rows}"),
        (x + x + train, "2,002 samples: concat of 3 datasets; transform decode"),
        (mixed.at_epoch(2), f"8 samples: epoch 2 of {mix}; transform decode"),
    ]:
        assert repr(data) == repr(pickle.loads(pickle.dumps(data)))
        assert repr(data) == f"<chunkwell.Dataset of {text}>"
    assert cells(mixed)[1:] == [
        ("8 samples", mix),
        ("1,000 samples", f"  {rows}"),
        ("2 samples", f"  records 'train' {where}"),
        ("transform", "decode"),
    ]


def test_a_subclass_has_its_own_name_and_length(filled):
    class Halved(cw.Dataset):
        def __len__(self):
            return super().__len__() // 2

    data = Halved(filled.arrays["x"])
    assert repr(data).startswith("<Halved of 500 samples: array 'x'")
    assert repr(data.subset([0])).endswith("subset of the items of a subclass>")


def test_samplers_and_loaders_show_their_settings(filled):
    data = cw.Dataset(filled.arrays["x"])
    start = "<chunkwell.Sampler length=1000 seed=0 epoch=0"
    assert repr(cw.Sampler(data)) == f"{start}, rank 0 of 1>"
    sampler = cw.Sampler(data, 0, 1, 2, pad=False, block_size=10, split="blocks")
    assert repr(sampler) == f"{start} pad=False block_size=10 split='blocks', rank 1 of 2>"
    loader = cw.Loader(data, 8, collate=functools.partial(decode, "secret"))
    assert repr(loader) == f"<chunkwell.Loader batch_size=8 threads=2 collate=partial of {data!r}>"


def test_shards_are_shown_without_opening_them(tmp_path):
    paths = [tmp_path / f"{i}.cw" for i in range(3)]
    for path in paths:
        with cw.open(path, "x") as store:
            store.create_array("x", data=[1, 2])
            store["key"] = b""
    pickled = pickle.dumps([cw.shards(paths, array="x"), cw.shards(paths)])
    for path in paths:
        path.unlink()
    rows, values = pickle.loads(pickled)
    text = f"array 'x' in 3 shards, {str(paths[0])!r} to {str(paths[2])!r}"
    assert repr(rows) == f"<chunkwell.Dataset of 6 samples: {text}>"
    assert cells(rows)[1:] == [("6 samples", text)]
    assert "concat of 6 datasets" in repr(rows + values)


def test_what_has_ended_says_so(filled):
    with filled.write() as txn:
        things = parts_of(txn)
    with filled.read() as snapshot:
        things += parts_of(snapshot)
    with cw.open(filled.path) as store:
        things += [*parts_of(store), store.tags]
    for thing in things:
        assert "closed>" in repr(thing)
        assert not hasattr(thing, "_repr_html_") or cells(thing)[1:] == [("closed", "")]


def test_what_was_deleted_says_so(filled):
    _, labels, _, x, attrs, train, _ = parts_of(filled)
    filled.drop_table("labels")
    filled.arrays.drop_group("train")
    del filled.arrays["x"]
    assert all(repr(it).endswith(", dropped>") for it in (labels, x, attrs, train))
    assert cells(x)[1:] == cells(train)[1:] == [("dropped", "")]


def test_damage_is_no_reason_to_raise(filled, tmp_path):
    filled.copy_to(path := tmp_path / "copy.cw")
    with cw.open(path, verify="always") as store:
        things = parts_of(store)
        with open(path, "r+b") as file:
            for found in re.finditer(b"labels", file.read()):
                file.seek(found.start())
                file.write(b"L")
        assert all(repr(it).endswith(", unreadable>") for it in things[:3])
        assert cells(store)[-1] == ("...", "unreadable")
        assert all(map(all_that_is_shown, things))


@pytest.mark.parametrize("kind", [cw.Dataset, cw.Sampler, cw.Loader, cw.Ragged, cw.Tags])
def test_an_object_whose_constructor_failed_can_be_shown(kind):
    assert f"<chunkwell.{kind.__name__}, unreadable>" in all_that_is_shown(object.__new__(kind))


def test_names_and_attributes_stay_text(store):
    class Key:
        def __repr__(self):
            return MARKUP

    attrs = {MARKUP: [MARKUP]}
    store.attrs.update(attrs)
    x = store.create_array(f"x{MARKUP}", data=[1], attrs=attrs, dimension_names=[MARKUP])
    records = store.create_records(MARKUP, [{MARKUP: {MARKUP: 1}}], attrs=attrs)
    transform = functools.partial(decode)
    transform.__name__ = MARKUP
    things = [store, store.create_table(MARKUP), store.arrays, store.attrs, x, records]
    things += [cw.Dataset(records), cw.Dataset({Key(): x}, transform)]
    for text in map(all_that_is_shown, things):
        assert text.isprintable() and "<script>&" in text and "\\x1b[31m\\u202e\\x9b" in text


def test_many_things_make_a_short_repr(store):
    names = [f"{i:04}{'n' * 500}" for i in range(300)]
    with store.write() as txn:
        for name in names:
            txn.create_table(name)
            txn.create_array(name, shape=(1,))
        txn.create_records("wide", {name: [1] for name in names})
        txn.attrs.update(dict.fromkeys(names, "v" * 500))
    wide = deep = cw.Dataset(store.records("wide"))
    for _ in range(20):
        deep = cw.mix([deep] * 5, length=5).split([1.0])[0]
    things = [store, store.arrays, store.attrs, store.records("wide"), wide, deep]
    things += [cw.concat([wide] * 2000), cw.Dataset(dict(store.arrays))]
    for thing in things:
        assert len(repr(thing)) < 2100 and "unreadable" not in all_that_is_shown(thing)
        assert not hasattr(thing, "_repr_html_") or len(cells(thing)) < 40
    assert {("...", "290 more tables"), ("...", "290 more arrays")} < set(cells(store))
    assert repr(store.records("wide")).endswith(" and 290 more>")
