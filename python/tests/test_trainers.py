"""The sampler under the real Lightning, Fabric, accelerate and torchdata."""

import copy
import functools
import itertools
import pickle

import numpy as np
import pytest

pytest.importorskip("torch", reason="PyTorch is not installed")

import lightning
from accelerate import Accelerator, DataLoaderConfiguration
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.strategies import DDPStrategy
from ranks import Model, join_group, launch, trainer
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler
from torchdata.stateful_dataloader import StatefulDataLoader

import chunkwell as cw

pytestmark = pytest.mark.filterwarnings(
    "error::chunkwell.SamplingWarning", "ignore:.*(fork|worker processes|set_vital)"
)
COUNT = 48


@pytest.fixture
def on_ranks(tmp_path):
    with cw.open(tmp_path / "ids.cw", "x") as store:
        store.create_array("ids", data=np.arange(COUNT))
    return functools.partial(launch, tmp_path)


def ids():
    return cw.Dataset(cw.open("ids.cw").arrays["ids"])


def order(epoch, length=COUNT):
    sampler = cw.Sampler(length, 0, 0, 1)
    sampler.set_epoch(epoch)
    return list(sampler)


def state_at(epoch, position):
    return {**cw.Sampler(COUNT).state_dict(), "epoch": epoch, "position": position}


def flat(batches):
    return [int(index) for batch in batches for index in batch]


def under_lightning(loader, epochs, checkpoint=None, validation=None, **options):
    seen = {}
    model = Model(lambda epoch, batch: seen.setdefault(epoch, []).extend(batch.tolist()))
    trainer(epochs, **options).fit(model, loader, validation, ckpt_path=checkpoint)
    return list(seen.values())


def under_fabric(loader, epochs):
    fabric = lightning.Fabric(accelerator="cpu", strategy="ddp", devices=2)
    fabric.launch()
    loader = fabric.setup_dataloaders(loader)
    return [flat(loader) for _ in range(epochs)]


def prepared(loader, **options):
    config = DataLoaderConfiguration(**options)
    return Accelerator(cpu=True, dataloader_config=config).prepare(loader)


def under_accelerate(loader, epochs, **options):
    loader = prepared(loader, **options)
    lengths, batches = zip(*[(len(loader), list(loader)) for _ in range(epochs)], strict=True)
    assert lengths[-1] == len(batches[-1])
    return [flat(epoch) for epoch in batches]


def under_pytorch(loader, epochs):
    seen = []
    for epoch in range(loader.sampler.epoch, loader.sampler.epoch + epochs):
        loader.sampler.set_epoch(epoch)
        seen.append(flat(loader))
    return seen


TRAINERS = {
    "pytorch": under_pytorch,
    "lightning": under_lightning,
    "fabric": under_fabric,
    "accelerate": under_accelerate,
    "accelerate-split": functools.partial(under_accelerate, split_batches=True),
    "accelerate-dispatch": functools.partial(under_accelerate, dispatch_batches=True),
}


def assert_epochs(shares, expected):
    """Together the ranks had each epoch's samples, and the first steps had its first samples."""
    for first, second, wanted in zip(*shares, expected, strict=True):
        assert sorted(first + second) == sorted(wanted)
        assert set(first[:4] + second[:4]) == set(wanted[:8])


def train(name, made, state=None, workers=0):
    sampler = cw.Sampler(COUNT)
    join_group()
    if made != "early":
        sampler = cw.Sampler(COUNT, 0, *((sampler.rank, 2) if made == "with ranks" else ()))
    if state:
        sampler.load_state_dict(state)
    return TRAINERS[name](DataLoader(ids(), 4, sampler=sampler, num_workers=workers), 3)


@pytest.mark.parametrize("made", ["early", "late", "with ranks"])
@pytest.mark.parametrize("name", TRAINERS)
def test_every_epoch_has_every_sample_once(on_ranks, name, made):
    assert_epochs(on_ranks(2, train, name, made), map(order, range(3)))


@pytest.mark.parametrize(("epoch", "workers"), [(0, 0), (5, 1)])
@pytest.mark.parametrize("name", TRAINERS)
def test_a_loaded_epoch_is_finished_and_whole_ones_follow(on_ranks, name, epoch, workers):
    shares = on_ranks(2, train, name, "early", state_at(epoch, 32), workers)
    assert_epochs(shares, [order(epoch)[32:], order(epoch + 1), order(epoch + 2)])


@pytest.mark.parametrize("name", ["lightning", "fabric", "accelerate"])
def test_a_trainer_goes_on_after_a_loaded_epoch_that_is_over(on_ranks, name):
    shares = on_ranks(2, train, name, "late", state_at(1, COUNT))
    assert_epochs(shares, map(order, (2, 3, 4)))


def fit_with_checkpoints(kind, workers, checkpoint):
    join_group()
    # With 46 samples, each rank has three left over that make no batch.
    loader = kind(ids(), 4, sampler=cw.Sampler(46), num_workers=workers, drop_last=True)
    saving = [
        ModelCheckpoint(
            ".", "step{step}", save_top_k=-1, auto_insert_metric_name=False, every_n_train_steps=1
        ),
        ModelCheckpoint(".", "epoch{epoch}", save_top_k=-1, auto_insert_metric_name=False),
    ]
    return under_lightning(loader, 3, checkpoint, **({} if checkpoint else {"callbacks": saving}))


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("kind", [DataLoader, StatefulDataLoader])
def test_lightning_resumes_from_its_own_checkpoints(on_ranks, kind, workers):
    whole = on_ranks(2, fit_with_checkpoints, kind, workers, None)
    assert_epochs(whole, [order(epoch, 46)[:40] for epoch in range(3)])
    steps = {"epoch0": 5, "step5": 5, **({"step7": 7} if kind is StatefulDataLoader else {})}
    for name, step in steps.items():
        resumed = on_ranks(2, fit_with_checkpoints, kind, workers, f"{name}.ckpt")
        assert [flat(share) for share in resumed] == [flat(s)[4 * step :] for s in whole], name


def fit_with_validation(checkpoint):
    loader = StatefulDataLoader(
        ids(), 4, sampler=cw.Sampler(COUNT), num_workers=1, persistent_workers=True
    )
    validation = DataLoader(ids(), 4, sampler=cw.Sampler(7, pad=False))
    join_group()
    saving = ModelCheckpoint(".", "{step}", save_top_k=-1, save_on_train_epoch_end=False)
    options = {"val_check_interval": 3, **({} if checkpoint else {"callbacks": [saving]})}
    return flat(under_lightning(loader, 3, checkpoint, validation, **options))


def test_lightning_resumes_from_a_validation_in_or_after_an_epoch(on_ranks):
    whole = on_ranks(2, fit_with_validation, None)
    assert whole == [flat(order(epoch)[rank::2] for epoch in range(3)) for rank in range(2)]
    for step in (6, 9):
        resumed = on_ranks(2, fit_with_validation, f"step={step}.ckpt")
        assert resumed == [share[4 * step :] for share in whole], step


def predict():
    loader = DataLoader(ids(), 4, sampler=cw.Sampler(7, shuffle=False))
    join_group()
    return flat(trainer(1).predict(Model(None), loader))


def test_lightning_predicts_without_padding(on_ranks):
    assert on_ranks(2, predict) == [[0, 2, 4, 6], [1, 3, 5]]


class OneModelOnBothRanks(DDPStrategy):
    distributed_sampler_kwargs = property(lambda self: {"num_replicas": 1, "rank": 0})


def fit_one_model():
    join_group()
    loader = DataLoader(ids(), 4, sampler=cw.Sampler(COUNT))
    return under_lightning(loader, 1, strategy=OneModelOnBothRanks())


def test_ranks_that_share_a_model_get_the_same_samples(on_ranks):
    [first], [second] = on_ranks(2, fit_one_model)
    assert first == second and sorted(first) == list(range(COUNT))


def fit_batches(position):
    join_group()
    sampler = cw.Sampler(COUNT)
    sampler.load_state_dict(state_at(0, position))
    loader = DataLoader(ids(), None, sampler=BatchSampler(sampler, 4, False), collate_fn=np.array)
    try:
        return flat(under_lightning(loader, 1))
    except RuntimeError as error:  # Lightning's clean-up fails in turn.
        return str(error.__context__)


def test_a_sampler_inside_another_is_split_once_by_lightning(on_ranks):
    assert sorted(flat(on_ranks(2, fit_batches, 0))) == list(range(COUNT))
    assert all("cannot resume" in refusal for refusal in on_ranks(2, fit_batches, 8))


def accelerate_by_hand():
    join_group()
    sampler = cw.Sampler(COUNT)
    loader = prepared(DataLoader(ids(), 4, sampler=sampler))
    sampler.set_epoch(3)
    seen = flat(itertools.islice(loader, 5))
    assert sampler.state_dict(consumed=len(seen)) == state_at(3, 40)
    with pytest.warns(cw.SamplingWarning, match="consumed="):
        sampler.state_dict()
    loader.set_epoch(7)
    return [seen, flat(loader)]


def test_accelerate_keeps_the_programs_epoch_and_counts_every_rank(on_ranks):
    assert_epochs(on_ranks(2, accelerate_by_hand), [order(3)[:40], order(7)])


def accelerate_skipping():
    join_group()
    loader = prepared(DataLoader(ids(), 4, sampler=cw.Sampler(COUNT)))
    rest = Accelerator(cpu=True).skip_first_batches(loader, 2)
    rest.set_epoch(4)
    return [flat(rest)]


def test_accelerate_skips_batches_of_the_right_epoch(on_ranks):
    assert_epochs(on_ranks(2, accelerate_skipping), [order(4)[16:]])


def evaluate():
    join_group()
    exact = DataLoader(ids(), 4, sampler=cw.Sampler(13, pad=False))
    with pytest.warns(cw.SamplingWarning, match="even_batches=False"):
        list(prepared(exact))
    with pytest.warns(cw.SamplingWarning, match="share again"):
        list(prepared(DataLoader(ids(), 4, sampler=cw.Sampler(COUNT, 0, 0, 3))))
    return flat(prepared(exact, even_batches=False)), under_fabric(exact, 1)[0]


def test_evaluation_is_exact_or_warns(on_ranks):
    for first, second in zip(*on_ranks(2, evaluate), strict=True):
        assert sorted(first + second) == list(range(13))


def copies():
    early = cw.Sampler(COUNT)
    assert not isinstance(early, DistributedSampler)
    pickled = pickle.dumps(early)
    join_group()
    assert isinstance(early, DistributedSampler) and early.__class__.__name__ == "Sampler"
    return [list(s) for s in (pickle.loads(pickled), copy.deepcopy(early), copy.copy(early))]


def test_copies_of_a_sampler_find_their_ranks_too(on_ranks):
    assert on_ranks(2, copies) == [[order(0)[rank::2]] * 3 for rank in range(2)]


@pytest.fixture
def stateful(store):
    data = cw.Dataset(store.create_array("ids", data=np.arange(COUNT)))

    def make(epoch, state=None, **options):
        loader = StatefulDataLoader(data, 5, sampler=cw.Sampler(COUNT), **options)
        loader.load_state_dict(state or {})
        if epoch is not None:
            loader.sampler.set_epoch(epoch)
        return loader

    return make


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("workers", [0, 1])
def test_a_stateful_loader_resumes_in_and_between_epochs(stateful, workers, drop_last):
    make = functools.partial(stateful, num_workers=workers, drop_last=drop_last)
    loader, end = make(2), 45 if drop_last else COUNT
    states = [loader.state_dict() for _ in loader] + [loader.state_dict()]
    assert flat(make(2, states[2])) == flat(make(None, states[2])) == order(2)[15:end]
    for at_the_end in states[-2:]:
        assert flat(make(3, at_the_end)) == order(3)[:end]
        assert under_pytorch(make(2, at_the_end), 2) == [[], order(3)[:end]]
    assert flat(make(None, states[-1])) == order(2)[:end]
    with pytest.warns(cw.SamplingWarning, match="skips the last 33"):
        assert flat(make(3, states[2])) == order(3)[:end]
    loader.sampler.set_epoch(4)
    list(loader)
    loader.load_state_dict(states[2])
    assert flat(loader) == order(2)[15:end]


def test_a_state_that_counts_what_workers_have_read_ahead_gets_a_warning(store):
    sampler = cw.Sampler(COUNT)
    data = cw.Dataset(store.create_array("ids", data=np.arange(COUNT)))
    batches = iter(DataLoader(data, 16, sampler=sampler, num_workers=1))
    for _ in range(3):
        with pytest.warns(cw.SamplingWarning, match="consumed="):
            sampler.state_dict()
        next(batches)
    assert sampler.state_dict() == state_at(0, COUNT)


def fabric_stateful(steps):
    join_group()
    first, second = (StatefulDataLoader(ids(), 4, sampler=cw.Sampler(COUNT)) for _ in range(2))
    first.sampler.set_epoch(2)
    list(itertools.islice(first, steps))
    second.load_state_dict(first.state_dict())
    return under_fabric(second, 2)


@pytest.mark.parametrize("steps", [2, 6])
def test_fabric_resumes_a_stateful_loader(on_ranks, steps):
    epochs = [epoch for epoch in (order(2)[8 * steps :], order(3), order(4)) if epoch]
    assert_epochs(on_ranks(2, fabric_stateful, steps), epochs[:2])


def accelerate_stateful(state):
    join_group()
    sampler = cw.Sampler(COUNT)
    loader = prepared(DataLoader(ids(), 4, sampler=sampler), use_stateful_dataloader=True)
    loader.load_state_dict(state)
    sampler.set_epoch(2)
    return [(batch.tolist(), loader.state_dict()) for batch in loader], flat(loader)


@pytest.mark.parametrize("count", [1, 2])
def test_accelerate_resumes_its_stateful_loader(on_ranks, count):
    whole = on_ranks(count, accelerate_stateful, {})
    resumed = on_ranks(count, accelerate_stateful, whole[0][0][1][1])
    for (steps, following), (rest, also_following) in zip(whole, resumed, strict=True):
        assert [batch for batch, _ in rest] == [batch for batch, _ in steps[2:]]
        assert following == also_following
    assert whole[0][1][:4] == order(3)[:4]
