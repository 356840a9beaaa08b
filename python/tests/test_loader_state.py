"""The loader's place in an epoch, and the epoch of a mixture."""

import itertools
import json
import pickle

import numpy as np
import pytest
import test_loader
from test_loader import COUNT, flat

import chunkwell as cw

pytestmark = pytest.mark.filterwarnings("error::chunkwell.SamplingWarning")
ids = test_loader.ids


class Backwards(cw.Sampler):
    def __iter__(self):
        return reversed(list(super().__iter__()))


SAMPLERS = {
    "none": lambda: None,
    "sampler": lambda: cw.Sampler(COUNT, 5, 1, 2),
    "subclass": lambda: Backwards(COUNT, 5),
    "list": lambda: list(range(-1, -COUNT, -2)),
    "array": lambda: np.arange(COUNT)[::-1],
    "generator": lambda: (i * i % COUNT for i in range(333)),
}


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("collate", [False, True])
@pytest.mark.parametrize("kind", SAMPLERS)
def test_a_state_counts_the_batches_that_were_handed_out(ids, kind, collate, drop_last):
    def make(state=None):
        options = {"collate": collate, "drop_last": drop_last}
        loader = cw.Loader(cw.Dataset(ids, int), 8, SAMPLERS[kind](), **options)
        loader.set_epoch(3)
        if state:
            loader.load_state_dict(json.loads(json.dumps(state)))
            assert loader.state_dict() == state
        return loader

    loader = make()
    before = loader.state_dict()
    batches, states = zip(*[(batch, loader.state_dict()) for batch in loader], strict=True)
    for taken in (0, 1, 3, len(batches) - 1, len(batches)):
        resumed = make([before, *states][taken])
        rest = [(list(batch), resumed.state_dict()) for batch in resumed]
        assert rest == list(zip(map(list, batches[taken:]), states[taken:], strict=True))
        assert kind == "generator" or flat(resumed) == flat(batches)


def test_a_state_resumes_on_other_ranks_and_with_another_batch_size(ids):
    data, order = cw.Dataset(ids), list(cw.Sampler(COUNT))
    loader = cw.Loader(data, 5, cw.Sampler(COUNT, 0, 1, 2), collate=True)
    assert flat(itertools.islice(loader, 4)) == order[1:40:2]
    resumed = cw.Loader(data, 7, cw.Sampler(COUNT, 0, 2, 3), collate=True)
    resumed.load_state_dict(loader.state_dict())
    assert flat(resumed) == order[42::3]


def test_a_state_is_refused_if_the_order_has_changed(ids):
    def make(sampler):
        return cw.Loader(cw.Dataset(ids), 2, sampler)

    loader = make([5, 6, 7, 8])
    next(iter(loader))
    for other in make([6, 5, 7, 8]), make([5]):
        other.load_state_dict(loader.state_dict())
        with pytest.raises(cw.InvalidError, match="now gives others"):
            list(other)
    for one, other in itertools.permutations([loader, make(None)]):
        with pytest.raises(cw.InvalidError, match="lacks"):
            one.load_state_dict(other.state_dict())
    list(loader)
    loader.load_state_dict(loader.state_dict())
    assert flat(loader) == [5, 6, 7, 8]


@pytest.mark.parametrize("transform", [None, int])
@pytest.mark.parametrize("collate", [False, True])
def test_a_mixture_moves_on_with_the_epoch(ids, collate, transform):
    data = cw.Dataset(ids, transform)
    mixture = cw.mix([data.subset(slice(90)), data.subset(slice(90, None))], [3, 1], length=20)
    sampler, indices, expected = cw.Sampler(mixture), [], []
    loader = cw.Loader(mixture, 8, sampler, collate=collate)
    for epoch in range(6):
        loader.set_epoch(epoch)
        indices += sampler
        expected += [mixture[index] for index in sampler]
        assert flat(loader) == expected[-20:]
    assert set(expected) == set(range(COUNT))
    assert flat(cw.Loader(mixture, 3, indices, collate=collate)) == expected
    with pytest.warns(cw.SamplingWarning, match="epoch"):
        list(cw.Loader(mixture, 8, cw.Sampler(20), collate=collate))


def test_a_loader_pickles_in_the_middle_of_an_epoch(ids):
    loader = cw.Loader(cw.Dataset(ids, int), 30, collate=True)
    next(batches := iter(loader))
    assert (
        flat(pickle.loads(pickle.dumps(loader))) == list(range(COUNT)) and len(list(batches)) == 3
    )
