"""`chunkwell.Loader` as the loader of the real Lightning, Fabric and accelerate."""

import contextlib
import functools
import itertools

import pytest

pytest.importorskip("torch", reason="PyTorch is not installed")

import lightning
import test_trainers
import torch
from accelerate import Accelerator
from lightning.pytorch.callbacks import ModelCheckpoint
from ranks import Model, join_group, trainer
from test_trainers import COUNT, OneModelOnBothRanks, flat, ids, order, state_at, under_lightning
from torch.utils.data import DistributedSampler

import chunkwell as cw

pytestmark = pytest.mark.filterwarnings("error::chunkwell.SamplingWarning")
on_ranks = test_trainers.on_ranks


def under_accelerate(loader, epochs):
    loader = Accelerator(cpu=True).prepare(loader)
    lengths, batches = zip(*[(len(loader), list(loader)) for _ in range(epochs)], strict=True)
    assert lengths[-1] == len(batches[-1]) and isinstance(batches[0][0], torch.Tensor)
    return list(map(flat, batches))


TRAINERS = {"lightning": under_lightning, "accelerate": under_accelerate}


def train(name, state):
    loader = cw.Loader(ids(), 4, cw.Sampler(COUNT), collate=True)
    join_group()
    if state:
        loader.load_state_dict(state)
    return TRAINERS[name](loader, 3)


@pytest.mark.parametrize("name", TRAINERS)
@pytest.mark.parametrize(("epoch", "position"), [(0, 0), (5, 32), (1, COUNT)])
def test_epochs_follow_one_another_with_every_sample_once(on_ranks, name, epoch, position):
    epochs = [order(epoch)[position:], *(order(epoch + later) for later in (1, 2, 3))]
    shares = on_ranks(2, train, name, position and state_at(epoch, position))
    assert shares == [[it[rank::2] for it in epochs if it][:3] for rank in range(2)]


def endless(rank):
    return (index % COUNT for index in itertools.count(rank, 2))


def fit_with_checkpoints(kind, checkpoint):
    join_group()
    samplers = {
        "ours": lambda: cw.Sampler(46),
        "theirs": lambda: DistributedSampler(range(46)),
        "endless": lambda: endless(torch.distributed.get_rank()),
    }
    loader = cw.Loader(ids(), 4, samplers[kind](), drop_last=True, device="cpu")
    saving = functools.partial(ModelCheckpoint, ".", save_top_k=-1, auto_insert_metric_name=False)
    options = {"max_steps": 15, "use_distributed_sampler": False} if kind == "endless" else {}
    if not checkpoint:
        options["callbacks"] = [saving("step{step}", every_n_train_steps=1), saving("epoch{epoch}")]
    validation = cw.Loader(ids(), 4, cw.Sampler(7, pad=False), collate=True)
    return flat(under_lightning(loader, 3, checkpoint, validation, **options))


@pytest.mark.parametrize("kind", ["ours", "theirs", "endless"])
def test_lightning_resumes_from_its_own_checkpoints(on_ranks, kind):
    whole = on_ranks(2, fit_with_checkpoints, kind, None)
    assert [len(share) for share in whole] == [60, 60] and not set(whole[0][:20]) & set(
        whole[1][:20]
    )
    for name, step in {
        "step7": 7,
        **({} if kind == "endless" else {"epoch0": 5, "step5": 5}),
    }.items():
        resumed = on_ranks(2, fit_with_checkpoints, kind, f"{name}.ckpt")
        assert resumed == [share[4 * step :] for share in whole], name


def accelerate_with_a_checkpoint(resumes):
    join_group()
    accelerator = Accelerator(cpu=True)
    loader = accelerator.prepare(cw.Loader(ids(), 4, cw.Sampler(COUNT), collate=True))
    accelerator.register_for_checkpointing(loader)
    if resumes:
        accelerator.load_state("saved")
    seen = []
    for _ in range(loader.sampler.epoch, 3):
        for batch in loader:
            seen += batch.tolist()
            if len(seen) == 32 and not resumes:
                accelerator.save_state("saved")
    with pytest.raises(cw.WrongTypeError, match="load_state_dict"):
        accelerator.skip_first_batches(loader, 2)
    return seen


def test_accelerate_saves_and_restores_the_loaders_state(on_ranks):
    whole = on_ranks(2, accelerate_with_a_checkpoint, False)
    assert on_ranks(2, accelerate_with_a_checkpoint, True) == [share[32:] for share in whole]


def unsplit(name, sampler):
    join_group()
    warns = pytest.warns(cw.SamplingWarning, match="does not split")
    with warns if sampler else pytest.raises(cw.InvalidError, match=r"pass sampler=.*Sampler"):
        TRAINERS[name](cw.Loader(ids(), 4, sampler, collate=True), 1)


@pytest.mark.parametrize("sampler", [None, range(8)])
@pytest.mark.parametrize("name", TRAINERS)
def test_ranks_never_get_the_same_samples_in_silence(on_ranks, name, sampler):
    on_ranks(2, unsplit, name, sampler)


def fit_one_model(*ranks):
    join_group()
    loader = cw.Loader(ids(), 4, cw.Sampler(COUNT, 0, *ranks), device="cpu")
    try:
        return under_lightning(loader, 1, strategy=OneModelOnBothRanks())
    except cw.InvalidError as error:
        return str(error)


def test_ranks_that_share_a_model_need_their_ranks_given(on_ranks):
    assert on_ranks(2, fit_one_model, 0, 1) == [[order(0)]] * 2
    assert all("2 shares where the job needs 1" in it for it in on_ranks(2, fit_one_model))


def predict(pad):
    join_group()
    loader = cw.Loader(ids(), 4, cw.Sampler(7, shuffle=False, pad=pad), device="cpu")
    with pytest.warns(cw.SamplingWarning, match="pad=False") if pad else contextlib.nullcontext():
        return flat(trainer(1).predict(Model(None), loader))


def test_lightning_predicts_each_sample_once_or_says_how(on_ranks):
    assert on_ranks(2, predict, False) == [[0, 2, 4, 6], [1, 3, 5]]
    assert on_ranks(2, predict, True) == [[0, 2, 4, 6], [1, 3, 5, 0]]


def under_fabric():
    join_group()
    fabric = lightning.Fabric(accelerator="cpu", strategy="ddp", devices=2)
    fabric.launch()
    loader = cw.Loader(ids(), 4, cw.Sampler(COUNT), device=fabric.device)
    with pytest.raises(cw.WrongTypeError, match=r"iterate over the chunkwell.Loader as it is"):
        fabric.setup_dataloaders(loader)
    return flat(loader)


def test_fabric_is_told_to_use_the_loader_as_it_is(on_ranks):
    assert on_ranks(2, under_fabric) == [order(0)[rank::2] for rank in range(2)]
