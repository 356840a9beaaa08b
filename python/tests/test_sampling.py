"""Datasets, samplers and the loader, without PyTorch."""

import itertools
import json
import pickle
import warnings

import numpy as np
import pytest

import chunkwell as cw


@pytest.fixture
def filled(store):
    with store.write() as txn:
        txn.update((f"img/{i:03}", b"%d" % i) for i in range(100))
        txn.update({"about": b"before", "meta": b"after"})
        txn.create_array("x", data=np.arange(200.0).reshape(100, 2), codec="lz4")
        txn.create_array("y", data=[f"label {i}" for i in range(100)])
    return store


def test_a_dataset_over_a_table(filled):
    assert list(cw.Dataset(filled)) == list(filled.values())
    data = cw.Dataset(filled, lambda key, value: (key, int(value)), prefix="img/")
    assert (len(data), data[np.int64(3)], data[-1]) == (100, (b"img/003", 3), (b"img/099", 99))
    assert data.__getitems__([7, 3, 7]) == [data[7], data[3], data[7]]
    for index in (100, -101):
        with pytest.raises(IndexError):
            data[index]


def test_a_dataset_over_arrays(filled):
    x, y = filled.arrays["x"], filled.arrays["y"]
    row, label, value = cw.Dataset((x, y, filled), prefix="img/")[5]
    assert (row.tolist(), label, value) == ([10, 11], "label 5", b"5") and row.flags.writeable
    assert cw.Dataset(y).__getitems__([2, 1]) == ["label 2", "label 1"]
    assert cw.Dataset((x, y), lambda row, label: (row.sum(), label))[1] == (5, "label 1")


def test_a_dataset_is_fixed_and_outlives_its_store(filled):
    with filled.read() as snap:
        data = cw.Dataset((snap, snap.arrays["y"]), prefix="img/")
    before = list(data)
    filled["img/000a"] = b"inserted"
    filled.arrays["y"][:] = "changed"
    filled.close()
    assert list(data) == list(pickle.loads(pickle.dumps(data))) == before


def test_a_batched_read_honours_a_subclass(filled):
    class Doubled(cw.Dataset):
        def __getitem__(self, index):
            return super().__getitem__(index) * 2

    data = Doubled(filled, prefix="img/")
    assert data.__getitems__([1, 2]) == [b"11", b"22"]
    with pytest.raises(TypeError, match="transform"):
        cw.Loader(data)


def test_bad_datasets_are_refused(filled):
    x = filled.arrays["x"]
    with pytest.raises(cw.InvalidError, match=r"\[102, 100\]"):
        cw.Dataset((filled, x))
    with pytest.raises(cw.InvalidError, match="prefix"):
        cw.Dataset(x, prefix="a")
    with filled.write() as txn:
        for source in ((), "data.cw", np.eye(2), txn):
            with pytest.raises(cw.WrongTypeError):
                cw.Dataset(source)


def test_each_epoch_is_another_permutation():
    sampler = cw.Sampler(3000, seed=1)
    first = list(sampler)
    assert list(sampler) == first and sorted(first) == list(range(3000)) != first
    sampler.set_epoch(1)
    assert list(sampler) != first != list(cw.Sampler(3000, seed=2))
    assert list(cw.Sampler("abc", shuffle=False)) == [0, 1, 2]
    blocks = list(cw.Sampler(3000, block_size=100, window=2))
    assert sorted(blocks) == sorted(first) and len({i // 100 for i in blocks[:200]}) <= 4
    assert len(set(itertools.islice(cw.Sampler(10**18), 5))) == 5


def interleaved(samplers):
    return [index for step in zip(*samplers, strict=True) for index in step]


@pytest.mark.parametrize(("before", "after"), [(1, 1), (2, 2), (4, 3), (2, 7)])
def test_training_resumes_with_the_rest_of_the_same_order(before, after):
    whole = cw.Sampler(101, seed=5)
    whole.set_epoch(3)
    order, states = list(whole), []
    for rank in range(before):
        sampler = cw.Sampler(101, 5, rank, before)
        sampler.set_epoch(3)
        assert list(itertools.islice(sampler, 10)) == order[rank::before][:10]
        states.append(json.dumps(sampler.state_dict()))
    assert len(set(states)) == 1

    resumed = [cw.Sampler(101, rank=rank, world_size=after) for rank in range(after)]
    for sampler in resumed:
        sampler.load_state_dict(json.loads(states[0]))
        sampler.set_epoch(3)
        assert sampler.state_dict() == json.loads(states[0])
    rest = order[10 * before :]
    assert len(resumed[0]) == -(-len(rest) // after)
    assert interleaved(resumed)[: len(rest)] == rest
    assert interleaved(resumed)[:101] == order


def test_a_state_can_count_only_what_was_used():
    sampler = cw.Sampler(50)
    order = list(sampler)
    for consumed in (8, 5):
        sampler.load_state_dict(sampler.state_dict(consumed))
        rest = list(sampler)
    assert rest == order[13:]


def test_bad_samplers_are_refused():
    for arguments in (
        {"rank": 2, "world_size": 2},
        {"world_size": 2},
        {"seed": -1},
        {"block_size": 0},
    ):
        with pytest.raises(cw.InvalidError):
            cw.Sampler(10, **arguments)
    for state in (cw.Sampler(11).state_dict(), {"epoch": 1}):
        with pytest.raises(cw.InvalidError):
            cw.Sampler(10).load_state_dict(state)


def test_the_loader_yields_batches_in_the_samplers_order(filled):
    data = cw.Dataset((filled.arrays["x"], filled.arrays["y"], filled), prefix="img/")
    sampler = cw.Sampler(data, seed=3)
    sampler.set_epoch(0)
    loader = cw.Loader(data, 32, sampler, memory=1)
    rows, labels, values = zip(*loader, strict=True)
    assert [len(batch) for batch in rows] == [32, 32, 32, 4] and len(loader) == 4
    assert np.concatenate(rows)[:, 0].tolist() == [2 * i for i in sampler]
    assert np.concatenate(labels).tolist() == [f"label {i}" for i in sampler]
    assert [int(value) for batch in values for value in batch] == list(sampler)


def test_the_loader_takes_a_transform_and_any_indices(filled):
    data = cw.Dataset(filled, lambda key, value: key, prefix="img/")
    assert list(cw.Loader(data, 2, [5, -1, 0], drop_last=True)) == [[b"img/005", b"img/099"]]
    assert next(iter(cw.Loader(data))) == [b"img/000"]
    for sampler in ([100], cw.Sampler(101)):
        with pytest.raises(IndexError):
            list(cw.Loader(data, 2, sampler))


def test_a_state_counts_the_loaders_batches_and_not_its_reading_ahead(filled):
    data, sampler = cw.Dataset(filled, prefix="img/"), cw.Sampler(100)
    whole = list(cw.Loader(data, 8, sampler))
    batches = iter(cw.Loader(data, 8, sampler))
    first = [next(batches) for _ in range(3)]
    resumed = cw.Sampler(100)
    resumed.load_state_dict(sampler.state_dict())
    assert first + list(cw.Loader(data, 8, resumed)) == whole


def test_a_dataset_takes_lists_slices_and_masks(filled):
    data = cw.Dataset(filled, lambda key, value: int(value), prefix="img/")
    assert data[[3, -1]] == data[np.array([3, 99], "u1")] == [3, 99]
    assert data[2:5] == data[range(2, 5)] == [2, 3, 4] and data[:96:-2] == [99, 97]
    assert data[np.arange(100) % 40 == 1] == data[[i % 40 == 1 for i in range(100)]] == [1, 41, 81]
    assert data[[]] == data[200:] == [] and list(reversed(data)) == data[::-1]
    for key in ([100], [True, False], np.ones((100, 1), bool)):
        with pytest.raises(cw.IndexingError):
            data[key]
    for key in ("a", 1.0, [1.5], (1, 2), np.zeros((2, 2), int)):
        with pytest.raises(cw.WrongTypeError):
            data[key]


@pytest.mark.parametrize("method", ["__getitem__", "__getitems__"])
def test_a_subclass_is_applied_once_or_refused(filled, method):
    def doubled(self, key):
        return np.multiply(getattr(cw.Dataset, method)(self, key), 2)

    data = type("Doubled", (cw.Dataset,), {method: doubled})(filled.arrays["x"])
    for rows in (data[[1, 2]], data[1:3], data.__getitems__([1, 2]), list(data)[1:3]):
        assert np.array_equal(rows, [[4, 6], [8, 10]])
    with pytest.raises(cw.WrongTypeError, match=method):
        cw.Loader(data)


def test_a_subclass_may_have_a_transform_method(filled):
    class Numbers(cw.Dataset):
        def transform(self, key, value):
            return int(value)

    assert next(iter(cw.Loader(Numbers(filled, prefix="img/"), 3))) == [0, 1, 2]


def test_an_empty_dataset_says_why(store):
    x, table = store.create_array("x", shape=(0, 2)), store.create_table("labels")
    for source, reason in ((store, "arrays or named tables"), (x, "no rows"), (table, "'labels'")):
        with pytest.warns(cw.SamplingWarning, match=reason):
            assert len(cw.Dataset(source)) == 0
    store["img/1"] = b""
    with pytest.warns(cw.SamplingWarning, match="starts with '/img'"):
        cw.Dataset(store, prefix="/img")


@pytest.mark.parametrize("read", [list, lambda data: list(cw.Loader(data, 7))])
def test_tables_with_different_keys_get_one_warning(store, read):
    images, labels = store.create_table("images"), store.create_table("labels")
    for table in (images, labels):
        table.update((f"{i:03}", b"") for i in range(200))
    labels["003 "] = labels.pop("003")
    with pytest.warns(cw.SamplingWarning, match='sample 3 .*"003 "') as warned:
        read(cw.Dataset((images, labels)))
    assert len(warned) == 1
    labels["zebra"] = labels.pop("000")
    with pytest.warns(cw.SamplingWarning, match="sample 0 "):
        cw.Dataset((images, labels))


READERS = [
    list,
    lambda data: list(reversed(data)),
    lambda data: data[-63],
    lambda data: data.__getitems__(iter([5, 37])),
    lambda data: list(cw.Loader(data, 8, cw.Sampler(data))),
    lambda data: list(cw.Loader(data, 2, range(99, 0, -1))),
]


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("kind", [IndexError, StopIteration])
def test_an_error_in_a_transform_names_its_sample(filled, read, kind):
    def transform(row, value):
        if value == b"37":
            raise kind("unreadable")

    data = cw.Dataset((filled.arrays["x"], filled), transform, prefix="img/")
    with pytest.raises(
        RuntimeError if kind is StopIteration else kind, match="sample 37, key b'img/037'"
    ):
        read(data)


def test_an_item_does_not_hold_the_memory_of_its_neighbours(filled):
    data = cw.Dataset(filled.arrays["x"], lambda row: row)
    assert all(row.flags.owndata for row in [*data, *data[3:9]])


@pytest.mark.parametrize("count", [0, 1, 95, 96, 97, 192, 1000])
def test_the_loader_draws_from_an_iterator_as_it_goes(filled, count):
    data, counter = cw.Dataset(filled, prefix="img/"), itertools.count()
    expected = [b"%d" % (i % 100) for i in range(count)]
    finite = cw.Loader(data, 3, (i % 100 for i in range(count)))
    assert [value for batch in finite for value in batch] == expected
    endless = cw.Loader(data, 3, (i % 100 for i in counter))
    assert list(itertools.islice(itertools.chain.from_iterable(endless), count)) == expected
    assert next(counter) <= count + 3 * 65


def test_shares_without_padding_hold_each_sample_once():
    samplers = [cw.Sampler(10, 0, rank, 4, pad=False) for rank in range(4)]
    assert [len(sampler) for sampler in samplers] == [3, 3, 2, 2]
    assert sorted(itertools.chain(*samplers)) == list(range(10))
    assert [sampler.state_dict()["position"] for sampler in samplers] == [10] * 4


def test_an_order_that_is_replayed_again_and_again_gets_one_warning(filled):
    data = cw.Dataset(filled)
    replayed, fixed, peeked = cw.Sampler(data), cw.Sampler(data), cw.Sampler(data)
    fixed.set_epoch(0)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        for _ in range(6):
            list(fixed), next(iter(peeked)), list(cw.Sampler(data, shuffle=False))
        assert not warned
        for _ in range(6):
            list(cw.Loader(data, 10, replayed, drop_last=True))
    [warning] = warned
    assert "set_epoch" in str(warning.message) and warning.filename == __file__


@pytest.mark.parametrize("through_loader", [False, True])
def test_moving_a_sampler_under_a_running_iteration_warns(filled, through_loader):
    data, sampler = cw.Dataset(filled, prefix="img/"), cw.Sampler(100)
    state = sampler.state_dict(consumed=70)
    running = iter(cw.Loader(data, 1, sampler) if through_loader else sampler)
    next(running)
    sampler.load_state_dict(state)
    with pytest.warns(cw.SamplingWarning, match="before iterating"):
        assert len(list(running)) == 99
    assert len(list(sampler)) == 30


def test_the_loader_honours_a_samplers_subclass_and_says_that_it_reads_ahead(filled):
    class Even(cw.Sampler):
        def __iter__(self):
            return (index - index % 2 for index in super().__iter__())

    sampler = Even(100, shuffle=False)
    batches = iter(cw.Loader(cw.Dataset(filled, prefix="img/"), 1, sampler))
    assert list(itertools.islice(batches, 3)) == [[b"0"], [b"0"], [b"2"]]
    with pytest.warns(cw.SamplingWarning, match="consumed="):
        sampler.state_dict()
