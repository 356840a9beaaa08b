"""Subsets, splits, concatenations and windows, and the keys that a table's dataset takes."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chunkwell as cw
import chunkwell.lmdb

pytestmark = pytest.mark.filterwarnings("error::chunkwell.Warning")


def plain(item):
    """An item as lists and numbers, which compare as a whole."""
    if isinstance(item, dict):
        return {name: plain(value) for name, value in item.items()}
    if isinstance(item, list | tuple):
        return type(item)(map(plain, item))
    return item.tolist() if hasattr(item, "tolist") else item


def keyed(key, value):
    return key + b"=" + value


@pytest.fixture
def ids(store):
    return cw.Dataset(store.create_array("ids", data=np.arange(100)))


@pytest.fixture
def kinds(store):
    """A dataset of each kind, with its items."""
    store.update({f"k{i}": b"v" * i for i in range(6)})
    rows = np.arange(12, dtype="u2").reshape(6, 2)
    x = store.create_array("x", data=rows)
    z = store.create_array("z", data=rows + 50, codec="zstd")
    words = store.create_array("words", data=list("abcdef"))
    titles = store.create_array("titles", data=["a", None] * 3, packed=True)
    docs = store.create_array("docs", shape=(0, None), dtype="u2")
    docs.append([[i] * i for i in range(6)])
    values, lists = list(store.values()), rows.tolist()
    return [
        (cw.Dataset(store), values),
        (cw.Dataset(store, keyed), [keyed(*entry) for entry in store.items()]),
        (cw.Dataset(x), lists),
        (cw.Dataset(x, sum), [sum(row) for row in lists]),
        (cw.Dataset(z), (rows + 50).tolist()),
        (cw.Dataset(docs), [[i] * i for i in range(6)]),
        (
            cw.Dataset((words, store, titles)),
            list(zip("abcdef", values, ["a", None] * 3, strict=True)),
        ),
        (
            cw.Dataset({"x": x, "in": {"v": store}}),
            [{"x": a, "in": {"v": b}} for a, b in zip(lists, values, strict=True)],
        ),
        (cw.windows(x, 2, 3), [lists[:2], lists[3:5]]),
        (cw.windows(docs, 5, 1), [[[i] * i for i in range(at, at + 5)] for at in (0, 1)]),
        (cw.windows(words, 3), [list("abc"), list("def")]),
    ]


@settings(max_examples=60)
@given(st.data())
def test_any_nesting_of_any_kinds_reads_as_lists_do(kinds, choices):
    made = list(kinds)
    for _ in range(choices.draw(st.integers(1, 6))):
        (data, items), (other, more) = (choices.draw(st.sampled_from(made[::-1])) for _ in "ab")
        size = len(items)
        run = choices.draw(st.slices(size))
        picks = choices.draw(st.lists(st.integers(-size, size - 1), max_size=9)) if size else []
        mask = np.arange(size) % 3 > 0
        steps = [
            (data + other, items + more),
            (cw.concat([other, data, other]), more + items + more),
            (data.subset(run), items[run]),
            (data.subset(range(size)[run]), items[run]),
            (data.subset(picks), [items[at] for at in picks]),
            (data.subset(mask), [items[at] for at in np.flatnonzero(mask)]),
            (cw.Dataset(data, plain), items),
        ]
        made.append(choices.draw(st.sampled_from(steps)))
    data, items = made[-1]
    order = choices.draw(st.permutations(range(len(items))))
    for same in (data, pickle.loads(pickle.dumps(data))):
        assert plain(list(same)) == plain([same[at] for at in range(len(same))]) == items
        assert plain(same[order]) == plain(same.__getitems__(order)) == [items[at] for at in order]
        assert plain(same._items(same._fetch(order))) == [items[at] for at in order]


def test_a_subset_refuses_what_is_not_there(ids):
    for bad in ([100], [-101], range(101), range(-101, 0), [True], 3, [[1]], [1.5], [2**64], "a"):
        with pytest.raises(cw.IndexingError):
            ids.subset(bad)
    assert list(ids.subset(range(-2, 2))) == [98, 99, 0, 1]
    assert list(ids.subset(np.array([-1], "i1")) + ids.subset(i for i in (4, 2))) == [99, 4, 2]
    with pytest.raises(IndexError):
        ids.subset([5, 6])[2]


def test_a_subset_keeps_its_own_copy_of_the_indices(ids):
    indices = np.array([3, -1])
    some = ids.subset(indices)
    assert indices.tolist() == [3, -1]
    indices[:] = 0
    assert list(some) == list(pickle.loads(pickle.dumps(some))) == [3, 99]


def test_a_split_is_disjoint_and_whole_and_never_changes(ids):
    parts = [list(part) for part in ids.split([0.5, 0.255, 0.245], seed=1)]
    assert list(map(len, parts)) == [50, 26, 24]
    assert sorted(index for part in parts for index in part) == list(range(100)) != parts[0]
    assert list(ids.split([0.5, 0.5], seed=2)[0]) != parts[0]
    assert [list(it) for it in ids.subset(range(10)).split([7, 3])] == [
        [8, 3, 4, 9, 7, 5, 2],
        [6, 0, 1],
    ]
    for bad in ([0.8, 0.1], [80, 10], [1.5, -0.5], [float("nan")], []):
        with pytest.raises(cw.InvalidError):
            ids.split(bad)
    with pytest.raises(cw.WrongTypeError):
        ids.split(0.8)
    with pytest.warns(cw.SamplingWarning, match="part 1 .* is empty"):
        ids.split([0.999, 0.001])


def test_combinations_are_computed_and_not_stored(store):
    huge = cw.Dataset(store.create_array("x", shape=(10**15,), dtype="u1", fill_value=7))
    train, test = (huge + huge).split([0.9, 0.1])
    data = cw.mix([train.subset(slice(None, None, -7)), test]).at_epoch(5)
    assert len(pickle.dumps(data)) < 2000
    assert (len(train), data[-1]) == (18 * 10**14, 7)
    with pytest.raises(cw.Error, match="at most"):
        cw.concat([huge] * 10_000)


def test_long_chains_stay_flat_and_deep_ones_are_refused(ids):
    total = shrinking = deep = ids
    for step in range(300):
        total = total + cw.Dataset(ids, int) if step % 2 else ids + total
        shrinking = shrinking.subset(np.arange(100)[::-1] if step % 2 else slice(None, None, -1))
    assert copy.deepcopy(total)[-1] == 99 and list(copy.deepcopy(shrinking)) == list(ids)
    for _ in range(64):
        deep = deep.split([1])[0]
    assert sorted(copy.deepcopy(deep)) == sorted(pickle.loads(pickle.dumps(deep))) == list(ids)
    with pytest.raises(cw.Error, match="64 deep"):
        deep.split([1])


def test_a_combination_keeps_its_snapshots(store):
    x = store.create_array("x", data=np.arange(10))
    before = cw.Dataset(x).subset([1, 2])
    x[...] = 50
    both = before + cw.windows(x, 1).subset([0])
    del before
    for value in range(5):
        x[...] = value
    store.close()
    assert plain(list(both)) == plain(list(pickle.loads(pickle.dumps(both)))) == [1, 2, [50]]


def test_a_transform_is_replaced_in_one_dataset_only(store):
    store.update({"a": b"1", "b": b"2"})
    data = cw.Dataset(store, keyed)
    first, second = data.subset([0]), data.subset([1])
    assert first.transform is keyed
    first.transform = max
    data.transform = None
    assert list(first + second + data) == [b"a", b"b=2", b"1", b"2"]
    outer = cw.Dataset(first + second, len)
    assert list(outer) == [1, 3]
    outer.transform = bytes.upper
    assert list(pickle.loads(pickle.dumps(outer))) == [b"A", b"B=2"]


def test_a_subclass_reads_its_own_items_within_a_combination(store, ids):
    class Negated(cw.Dataset):
        def __getitem__(self, index):
            return -super().__getitem__(index)

    class Doubled(cw.Dataset):
        def transform(self, row):
            return 2 * row

    negated, doubled = Negated(ids.subset([5, 6])), Doubled(store.arrays["ids"])
    data = negated.subset([1, 0]) + doubled.subset([4]) + cw.Dataset(negated, abs)
    assert list(data) == [-6, -5, 8, 5, 6] and doubled[1] == 2
    with pytest.raises(cw.WrongTypeError, match="__getitem__"):
        cw.Loader(data)
    gc.disable()
    alive = weakref.ref(doubled)
    del data, doubled
    gc.enable()
    assert alive() is None


def test_an_error_in_a_transform_names_the_sample_and_its_file(store, ids):
    store.update({"good": b"1", "bad": b"x"})
    data = ids + cw.Dataset(store, lambda key, value: int(value))
    with pytest.raises(ValueError, match="invalid literal") as caught:
        data.__getitems__([0, 101, 100])
    assert caught.value.__notes__ == [
        f"in the transform of sample 100, key b'bad' in {str(store.path)!r}"
    ]


def test_windows_of_any_length_are_slices(store):
    tokens = np.arange(200_000, dtype="u4")
    array = store.create_array("tokens", data=tokens)
    halves = cw.Dataset(array).subset(slice(100_000)) + cw.Dataset(array).subset(
        slice(100_000, None)
    )
    for source in (array, halves):
        for size, stride in ((70_000, None), (65_537, 65_536), (200_000, 1), (3, 99_999)):
            data, step = cw.windows(source, size, stride), stride or size
            starts = range(0, len(tokens) - size + 1, step)
            assert np.array_equal(data[:], [tokens[start : start + size] for start in starts])
    assert cw.windows(array, 4, transform=sum)[1] == 4 + 5 + 6 + 7
    with pytest.warns(cw.SamplingWarning, match="longer than"):
        assert list(cw.windows(array, 200_001)) == []
    for size, stride in ((0, None), (-1, None), (1, 0), (1, -1)):
        with pytest.raises(cw.InvalidError):
            cw.windows(array, size, stride)
    store["key"] = b""
    rows = cw.Dataset(array)
    for bad in (cw.Dataset(store), cw.Dataset(array, int), cw.mix([rows]), cw.windows(array, 2)):
        with pytest.raises(cw.InvalidError, match="windows"):
            cw.windows(bad, 1)


def test_keys_come_from_a_pattern_or_a_list(store):
    store.update({str(i): b"%d" % i for i in range(12)} | {"num-samples": b"12"})
    labels = store.create_array("labels", data=np.arange(12))
    data = cw.Dataset((store, labels), keys="%d")
    del store["3"]
    assert list(pickle.loads(pickle.dumps(data))) == [(b"%d" % i, i) for i in range(12)]
    assert cw.Dataset(store, keys=b"%d")[2:4] == [b"2", b"4"]
    assert list(cw.Dataset(store, keyed, keys=["7", b"10", "7"])) == [b"7=7", b"10=10", b"7=7"]
    with pytest.raises(KeyError, match="eel"):
        cw.Dataset(store, keys=["7", "eel"])
    with pytest.warns(cw.SamplingWarning, match="no key fits"):
        cw.Dataset(store, keys="image-%09d")
    for source, bad in (
        (store, {"keys": "7"}),
        (store, {"keys": "%d", "prefix": ""}),
        (labels, {"keys": "%d"}),
    ):
        with pytest.raises(cw.InvalidError):
            cw.Dataset(source, **bad)
    for bad in ({"7"}, 7, [7]):
        with pytest.raises(cw.WrongTypeError):
            cw.Dataset(store, keys=bad)


@pytest.mark.parametrize("writer", ["lmdb", "chunkwell.lmdb"])
def test_an_lmdb_environment_is_a_table(tmp_path, writer):
    lmdb, path = (
        pytest.importorskip(writer, reason="py-lmdb is not installed"),
        str(tmp_path / "ocr"),
    )
    entries = {b"%s-%09d" % (name, i): name * i for name in (b"image", b"label") for i in (1, 2, 3)}
    with lmdb.open(path, max_dbs=1) as env, env.begin(write=True) as txn:
        txn.put(b"cat", b"meow", db=env.open_db(b"sounds", txn=txn))
        txn.cursor().putmulti([*entries.items(), (b"num-samples", b"3")])
    with chunkwell.lmdb.open(path, readonly=True, lock=False) as env:
        everything, images = cw.Dataset(env), cw.Dataset(env, keyed, prefix="image-")
        pairs = cw.Dataset(env, keys={"image": "image-%09d", "label": "label-%09d"})
    assert list(everything) == [*entries.values(), b"3"]
    assert images[[1]] == [b"image-000000002=imageimage"]
    assert pickle.loads(pickle.dumps(pairs))[0] == {"image": b"image", "label": b"label"}
    assert next(iter(cw.Loader(pairs, 1, [1]))) == {
        "image": [b"image" * 2],
        "label": [b"label" * 2],
    }
    sounds = cw.shards([path, path], table="sounds", transform=keyed)
    assert list(pickle.loads(pickle.dumps(sounds))) == [b"cat=meow"] * 2

    if writer == "lmdb":
        pickled = pickle.dumps(sounds)
        with lmdb.open(path) as env, env.begin(write=True) as txn:
            txn.put(b"new", b"")
        for changed in (pairs, sounds, pickle.loads(pickled)):
            with pytest.raises(cw.ExpiredError, match="ocr"):
                changed[0]
