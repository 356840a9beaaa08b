"""Runs a function as the ranks of a distributed job, which meet through a file and on loopback."""

import functools
import multiprocessing
import os
import pickle
import signal
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import lightning
import torch
import torch.distributed as dist

import chunkwell as cw


def launch(folder, count, work, *args):
    """What `work` returns on each rank, or None if it was killed. Sampling warnings are errors."""
    return _parent().submit(_launch, folder, count, work, *args).result()


@functools.cache
def _parent():
    """A fresh process from which ranks are forked, so that the slow imports happen once."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def join_group():
    rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", os.environ["MEETING"], rank=rank, world_size=world_size)


def _launch(folder, count, work, *args):
    context, deadline = multiprocessing.get_context("fork"), time.monotonic() + 200
    with TemporaryDirectory(dir=folder) as name:
        jobs = [(Path(name), rank, count, work, args) for rank in range(count)]
        ranks = [context.Process(target=_run, args=job) for job in jobs]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join(max(deadline - time.monotonic(), 0))
            process.terminate()
        codes = [process.exitcode for process in ranks]
        if codes == [-signal.SIGKILL] * count:
            return [None] * count
        assert codes == [0] * count
        return [pickle.loads(Path(name, str(rank)).read_bytes()) for rank in range(count)]


def _run(scratch, rank, count, work, args):
    os.chdir(scratch.parent)
    os.environ.update(
        RANK=str(rank),
        LOCAL_RANK=str(rank),
        WORLD_SIZE=str(count),
        LOCAL_WORLD_SIZE=str(count),
        MEETING=(scratch / "meeting").as_uri(),
        MASTER_ADDR="127.0.0.1",
        # Never used, but without one Lightning looks for a free port on every interface.
        MASTER_PORT="1",
        GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo",
        OMP_NUM_THREADS="1",
    )
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    warnings.simplefilter("error", cw.SamplingWarning)
    (scratch / str(rank)).write_bytes(pickle.dumps(work(*args)))
    if dist.is_initialized():
        dist.barrier()


class Model(lightning.LightningModule):
    """Shows `observe` the epoch and batch of each training step."""

    def __init__(self, observe):
        super().__init__()
        self.observe, self.weight = observe, torch.nn.Parameter(torch.ones(1))

    def training_step(self, batch):
        self.observe(self.current_epoch, batch)
        return self.weight.sum()

    def validation_step(self, batch):
        return batch

    def predict_step(self, batch):
        return batch.tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def trainer(epochs, **options):
    """A quiet Lightning trainer for this job's ranks."""
    devices = int(os.environ["WORLD_SIZE"])
    return lightning.Trainer(
        accelerator="cpu",
        devices=devices,
        strategy=options.pop("strategy", "ddp" if devices > 1 else "auto"),
        max_epochs=epochs,
        logger=False,
        enable_checkpointing="callbacks" in options,
        enable_progress_bar=False,
        enable_model_summary=False,
        **options,
    )
