"""Datasets, samplers and the loader, without PyTorch."""

import itertools
import json
import pickle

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
