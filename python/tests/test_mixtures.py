"""Mixtures, the epoch that travels with an index, and blocks that are dealt to ranks."""

import json
import pickle
from collections import Counter

import numpy as np
import pytest

import chunkwell as cw

pytestmark = [
    pytest.mark.filterwarnings("error::chunkwell.Warning"),
    pytest.mark.filterwarnings("ignore:.*(fork|worker processes)"),
]


@pytest.fixture
def ids(store):
    return cw.Dataset(store.create_array("ids", data=np.arange(200)))


def mixture(ids):
    """Each epoch has 30 of the samples below 90, and 100 to 104 twice."""
    return cw.mix([ids.subset(range(90)), ids.subset(range(100, 105))], [3, 1], length=40, seed=1)


def assert_moves_on(epochs):
    counts = Counter(sample for epoch in epochs for sample in epoch)
    assert counts == dict.fromkeys(range(90), 1) | dict.fromkeys(range(100, 105), 6)


def test_the_order_of_a_mixture_never_changes(ids):
    parts = [ids.subset(run) for run in (range(10), range(10, 13), range(20, 25))]
    data = cw.mix(parts, [0.5, 0.4, 0.1], length=12)
    assert list(data.at_epoch(1)) == [5, 10, 11, 2, 10, 7, 3, 12, 20, 8, 6, 12]


def test_weights_are_relative_and_a_source_without_weight_gives_nothing(ids):
    few, more, none = ids.subset(range(10)), ids.subset(range(100, 130)), ids.subset([])
    assert sorted(cw.mix([few, ids, none, more], np.array([5, 0, 0, 15]))) == [*few, *more]
    assert Counter(it < 100 for it in cw.mix([few, more]).at_epoch(0)) == {True: 20, False: 20}
    assert list(cw.mix([few], length=0)) == []
    for parts, weights in (
        ([few, none], [1, 1]),
        ([few], [0]),
        ([few], [-1]),
        ([few], [1, 1]),
        ([], []),
    ):
        with pytest.raises(cw.InvalidError):
            cw.mix(parts, weights)
    for parts, weights in (few, None), ([[1, 2]], None), ([few], ["1"]), ([few], {"few": 1}):
        with pytest.raises(cw.WrongTypeError):
            cw.mix(parts, weights)
    with pytest.warns(cw.SamplingWarning, match="source 1 .* never"):
        cw.mix([few, more], [1, 1e-6])


def test_a_sampler_tells_the_epoch_through_any_nesting(ids):
    data = mixture(ids)
    nested = cw.Dataset(cw.concat(data.split([0.5, 0.5])).subset(slice(None, None, -1)), int)
    for data in (data, nested):  # noqa: B020
        sampler, epochs = cw.Sampler(data, seed=3), []
        for epoch in range(3):
            sampler.set_epoch(epoch)
            indices = pickle.loads(pickle.dumps(list(sampler)))
            epochs.append([data[index] for index in indices])
            assert (
                epochs[-1] == data[indices] == data.at_epoch(epoch)[json.loads(json.dumps(indices))]
            )
            for order in (sampler, indices):
                assert np.concatenate(list(cw.Loader(data, 7, order))).tolist() == epochs[-1]
        assert_moves_on(epochs)


def test_one_batch_may_have_indices_of_several_epochs(ids):
    data = mixture(ids)
    sampler, indices = cw.Sampler(data), []
    for epoch in range(3):
        sampler.set_epoch(epoch)
        indices += sampler
    assert_moves_on([data.__getitems__(indices)])
    assert_moves_on(cw.Loader(data, 7, indices))


def test_indices_stay_plain_without_a_mixture(ids):
    for sized in (ids, mixture(ids).at_epoch(1), 40):
        assert {type(index) for index in cw.Sampler(sized)} == {int}


@pytest.mark.parametrize(
    "read", [list, lambda it: it[3], lambda it: list(cw.Loader(it, 8, cw.Sampler(40)))]
)
def test_plain_indices_warn_once_if_they_would_miss_samples(ids, read):
    data = mixture(ids).subset(slice(None))
    with pytest.warns(cw.SamplingWarning, match="3 epochs") as warned:
        read(data), read(data)
    assert len(warned) == 1 and list(data) == list(data.at_epoch(0))
    read(cw.mix([ids.subset(range(20)), ids.subset([50])], length=40))


def test_a_mixture_resumes_in_a_later_epoch_on_other_ranks(ids):
    def shares(count, state=None):
        data = mixture(ids)
        samplers = [cw.Sampler(data, 5, rank, count, pad=False) for rank in range(count)]
        for sampler in samplers:
            sampler.set_epoch(2) if state is None else sampler.load_state_dict(state)
        return samplers[0], [data[list(sampler)] for sampler in samplers]

    _, [whole] = shares(1)
    sampler, before = shares(2)
    _, after = shares(3, json.loads(json.dumps(sampler.state_dict(consumed=5))))
    assert [share[:5] for share in before] == [whole[0:10:2], whole[1:10:2]]
    assert after == [whole[10 + rank :: 3] for rank in range(3)]


@pytest.mark.parametrize("stateful", [False, True])
def test_a_mixture_moves_on_under_persistent_workers(ids, stateful):
    pytest.importorskip("torchdata", reason="PyTorch is not installed")
    from torch.utils.data import DataLoader
    from torchdata.stateful_dataloader import StatefulDataLoader

    data, epochs = mixture(ids), []
    sampler = cw.Sampler(data)
    kind = StatefulDataLoader if stateful else DataLoader
    loader = kind(data, 8, sampler=sampler, num_workers=2, persistent_workers=True)
    for epoch in range(3):
        sampler.set_epoch(epoch)
        epochs.append([sample for batch in loader for sample in batch.tolist()])
    assert_moves_on(epochs)


def under_a_trainer(name):
    import ranks
    from accelerate import Accelerator
    from torch.utils.data import DataLoader

    ranks.join_group()
    data, seen = mixture(cw.Dataset(cw.open("data.cw").arrays["ids"])), []
    # Lightning wraps a sampler that is for one rank, and splits it itself.
    sampler = cw.Sampler(data, 0, 0, 1) if name == "Lightning's wrapper" else cw.Sampler(data)
    loader = DataLoader(data, 4, sampler=sampler, num_workers=1, persistent_workers=True)
    if name == "accelerate":
        loader = Accelerator(cpu=True).prepare(loader)
        return [sample for _ in range(3) for batch in loader for sample in batch.tolist()]
    ranks.trainer(3).fit(ranks.Model(lambda _, batch: seen.extend(batch.tolist())), loader)
    return seen


@pytest.mark.parametrize("name", ["Lightning", "Lightning's wrapper", "accelerate"])
def test_a_mixture_moves_on_under_a_trainer(store, ids, name):
    pytest.importorskip("lightning", reason="PyTorch is not installed")
    import ranks

    assert_moves_on(ranks.launch(store.path.parent, 2, under_a_trainer, name))


def dealt(rank, count=2, length=22, **options):
    return cw.Sampler(length, 7, rank, count, block_size=4, window=2, split="blocks", **options)


def test_whole_blocks_go_to_one_rank_in_an_order_that_never_changes():
    samplers = [dealt(0), dealt(1), dealt(1, pad=False), dealt(0, drop_last=True)]
    for sampler in samplers:
        sampler.set_epoch(1)
    first, second = [11, 19, 8, 17, 18, 10, 16, 9, 1, 0, 2, 3], [5, 13, 7, 15, 6, 14, 12, 4, 21, 20]
    assert list(map(list, samplers)) == [first, [*second, 5, 13], second, first[:10]]
    assert list(map(len, samplers)) == [12, 12, 10, 10]
    assert sorted(dealt(0)) == sorted(first) and list(dealt(0)) != first
    assert list(dealt(1, shuffle=False, pad=False)) == [4, 5, 6, 7, 12, 13, 14, 15, 20, 21]


def test_dealt_blocks_resume_only_on_as_many_ranks():
    sampler = dealt(0)
    sampler.set_epoch(1)
    start, _ = sampler.state_dict(), list(sampler)
    middle, end = json.loads(json.dumps(sampler.state_dict(consumed=11))), sampler.state_dict()
    resumed = pickle.loads(pickle.dumps(dealt(1)))
    resumed.load_state_dict(middle)
    assert resumed.state_dict() == middle and list(resumed) == [13]
    other = dealt(0, 3)
    with pytest.raises(cw.InvalidError, match="same number of ranks"):
        other.load_state_dict(middle)
    for state, left in ((start, 8), (end, 0)):
        other.load_state_dict(state)
        assert len(list(other)) == left


def test_blocks_that_cannot_be_dealt_are_refused():
    for options in ({"split": "blocks"}, {"split": "block", "block_size": 4}):
        with pytest.raises(cw.InvalidError, match="split"):
            cw.Sampler(10, **options)
    with pytest.raises(cw.InvalidError, match="smaller block_size"):
        dealt(0, 4, length=12)
    assert list(dealt(3, 4, length=12, pad=False)) == list(dealt(0, length=0)) == []
