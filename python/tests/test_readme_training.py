"""The README's training example on photographs and two ranks, also killed and resumed."""

import json
import os
import signal
import zlib
from collections import Counter
from pathlib import Path

import pytest

pytest.importorskip("torch", reason="PyTorch is not installed")

import numpy as np
import torch.distributed as dist
from accelerate import Accelerator
from lightning.pytorch.callbacks import ModelCheckpoint
from manual import examples, run
from PIL import Image
from ranks import Model, join_group, launch, trainer
from sklearn.datasets import load_sample_images
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import chunkwell as cw

PACK, TRAIN = examples("README.md")
EXAMPLE = TRAIN.code
PICTURES, BATCH, EPOCHS = 37, 4, 3


def fingerprint(image):
    return zlib.crc32(np.asarray(image).tobytes())


@pytest.fixture
def pictures(tmp_path):
    """Packs parts of scikit-learn's photographs, and gives the fingerprint and label of each."""
    photos, expected = load_sample_images().images, set()
    for i in range(PICTURES):
        path = tmp_path / "images" / ("cat", "dog")[i % 2] / f"{i}.{'jpg' if i % 3 else 'png'}"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(photos[i % 2][8 * i :, 12 * i :][:100, :150]).save(path)
        with Image.open(path) as image:
            expected.add((fingerprint(image.resize((64, 64))), i % 2))
    run([PACK], tmp_path)
    assert len(expected) == PICTURES
    return expected


def record(epoch, batch):
    with open(f"seen-{dist.get_rank()}", "a") as log:
        for image, label in zip(*batch, strict=True):
            print(epoch, fingerprint(image), int(label), file=log)


def assert_whole_epochs(folder, pictures, epochs, padding):
    logs = "".join((folder / f"seen-{rank}").read_text() for rank in range(2))
    seen = Counter(tuple(map(int, line.split())) for line in logs.splitlines())
    assert seen.keys() == {(epoch, *picture) for epoch in range(epochs) for picture in pictures}
    for epoch in range(epochs):
        assert sum(n - 1 for key, n in seen.items() if key[0] == epoch) == padding


def as_written():
    join_group()
    names = {"print": lambda *_: record(names["epoch"], (names["images"], names["labels"]))}
    exec(EXAMPLE, names)


def test_the_example_as_written_gives_two_ranks_every_picture(tmp_path, pictures):
    launch(tmp_path, 2, as_written)
    assert_whole_epochs(tmp_path, pictures, 2, padding=1)


def by_hand(data, sampler, step, prepare=lambda loader: loader):
    checkpoint = Path("sampler.json")
    if checkpoint.exists():
        sampler.load_state_dict(json.loads(checkpoint.read_text()))
    loader = prepare(DataLoader(data, BATCH, sampler=sampler, num_workers=1))
    for epoch in range(sampler.epoch, EPOCHS):
        sampler.set_epoch(epoch)
        for number, batch in enumerate(loader, 1):
            step(epoch, batch)
            if dist.get_rank() == 0:
                checkpoint.write_text(json.dumps(sampler.state_dict(consumed=number * BATCH)))


def with_accelerate(data, sampler, step):
    by_hand(data, sampler, step, Accelerator(cpu=True).prepare)


def with_lightning(data, sampler, step):
    saving = ModelCheckpoint(".", "newest", every_n_train_steps=1, enable_version_counter=False)
    loader = StatefulDataLoader(data, BATCH, sampler=sampler, num_workers=1)
    checkpoint = "newest.ckpt" if Path("newest.ckpt").exists() else None
    trainer(EPOCHS, callbacks=[saving]).fit(Model(step), loader, ckpt_path=checkpoint)


def train(loop, steps):
    names, left = {}, iter(range(steps))
    exec(EXAMPLE[: EXAMPLE.index("for epoch")], names)
    join_group()
    # So that the kill takes this rank's workers too, and nothing else.
    os.setpgid(0, 0)

    def step(epoch, batch):
        if next(left, None) is None:
            dist.barrier()
            os.killpg(os.getpid(), signal.SIGKILL)
        record(epoch, batch)

    loop(names["data"], names["sampler"], step)
    return "finished"


@pytest.mark.parametrize(
    ("loop", "padding"),
    [(by_hand, 1), (with_lightning, 1), (with_accelerate, -PICTURES % (2 * BATCH))],
)
def test_each_epoch_has_every_picture_however_training_is_killed(tmp_path, pictures, loop, padding):
    # An epoch has five steps: the kills come twice in the first, in the second, and after it.
    for steps in (2, 2, 3, 3):
        assert launch(tmp_path, 2, train, loop, steps) == [None, None]
    assert launch(tmp_path, 2, train, loop, 100) == ["finished"] * 2
    assert_whole_epochs(tmp_path, pictures, EPOCHS, padding)


def resume_with_a_warning():
    with pytest.warns(cw.SamplingWarning, match="begins epoch 1 anew"):
        return train(with_lightning, 100)


def test_a_checkpoint_whose_place_lightning_loses_gets_a_warning(tmp_path, pictures):
    for steps in (5, 1):
        launch(tmp_path, 2, train, with_lightning, steps)
    assert launch(tmp_path, 2, resume_with_a_warning) == ["finished"] * 2
