"""The image example, on two ranks, from a bucket whose server is restarted in mid-epoch."""

import io
import os
from pathlib import Path

import numpy as np
import pytest

import chunkwell as cw

from .stores import finish, start

EXAMPLE = Path(__file__).parents[2] / "examples/train_digits.py"
# Ranks are forked, so that the slow imports happen once. They meet through a file and on loopback.
RUNS = """
    import multiprocessing, runpy
    import torch, torch._dynamo, torch.distributed as dist

    example = sys.argv.pop(1)
    runpy.run_path(example)
    torch.set_num_threads(1)

    def train(rank, store):
        def show(line):
            print(line, file=log, flush=True)
            if rank == 0 and "://" in store and line.startswith("step 3 "):
                print("in mid-epoch", flush=True)
                os.read(0, 1)

        meeting = Path("meeting").absolute().as_uri()
        dist.init_process_group("gloo", meeting, rank=rank, world_size=2)
        sys.argv[1:] = [store]
        with open(f"rank-{rank}.log", "w") as log:
            runpy.run_path(example, {"print": show}, "__main__")
        dist.barrier()

    for folder, store in zip(("local", "remote"), sys.argv[1:], strict=True):
        os.mkdir(folder), os.chdir(folder)
        fork = multiprocessing.get_context("fork").Process
        ranks = [fork(target=train, args=(rank, store), daemon=True) for rank in range(2)]
        [rank.start() for rank in ranks]
        assert [rank.join(200) or rank.exitcode for rank in ranks] == [0, 0]
        os.chdir("..")
"""


def write_digits(path):
    """The example's records. The images are padded, so that a small cache cannot hold them."""
    from PIL import Image
    from sklearn.datasets import load_digits

    def sample(number, pixels, label):
        file = io.BytesIO()
        Image.fromarray((pixels * 15).astype(np.uint8)).save(file, "PNG")
        return {"image": file.getvalue().ljust(2000), "label": label, "path": f"{number}.png"}

    digits = load_digits()
    with cw.open(path, "x") as store:
        store.create_records("digits", map(sample, range(2000), digits.images, digits.target))
    return path


def test_two_ranks_see_what_they_would_in_the_local_file(s3, tmp_path):
    pytest.importorskip("torch", reason="PyTorch is not installed")
    path = write_digits(tmp_path / "digits.cw")
    s3.server.put("digits.cw", path)
    s3.export()
    loopback = "lo0" if os.uname().sysname == "Darwin" else "lo"
    os.environ.update(
        CHUNKWELL_CACHE_SIZE="3MB", CUDA_VISIBLE_DEVICES="", GLOO_SOCKET_IFNAME=loopback
    )

    job = start(tmp_path, RUNS, EXAMPLE, path, s3.url("digits.cw"))
    assert job.stdout.readline() == "in mid-epoch\n"
    s3.server.kill()
    try:
        print(file=job.stdin, flush=True)
        s3.proxy.wait_for(lambda request: request.fault == "no server")
    finally:
        s3.server.start()
        finish(job)

    local, remote = (
        [(tmp_path / run / f"rank-{rank}.log").read_text().splitlines() for rank in range(2)]
        for run in ("local", "remote")
    )
    assert remote == local and len(remote[0]) == 5 * 12 + 1
    assert len({line.split()[3] for log in remote for line in log[:-1]}) == 2 * 5 * 12
    assert float(remote[0][-1].split()[-1]) > 0.85
