"""The real DataLoader and the real torch.distributed."""

import json
import multiprocessing
import os

import numpy as np
import pytest

import chunkwell as cw

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
DataLoader = torch.utils.data.DataLoader
pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")

EPOCH = """
    import multiprocessing, sys
    import chunkwell as cw
    from torch.utils.data import DataLoader

    def decode(key, value):
        assert key == value
        return int(value)

    class Handmade:
        def __init__(self, path):
            self.store = cw.open(path)
            self.x = self.store.arrays["x"]

        def __getitems__(self, indices):
            return [(int(self.store[f"{i:04}"]), self.x[i]) for i in indices]

    class Both:
        def __init__(self, path):
            self.parts = cw.Dataset(cw.open(path), decode), Handmade(path)

        def __getitems__(self, indices):
            return list(zip(*(part.__getitems__(indices) for part in self.parts)))

    if __name__ == "__main__":
        method, workers = sys.argv[1], int(sys.argv[2])
        multiprocessing.set_forkserver_preload(["torch"])
        data, sampler = Both("data.cw"), cw.Sampler(1000, seed=1)
        writer = cw.open("data.cw", "r+")
        writer["!before the workers start"] = b""
        loader = DataLoader(
            data, 10, sampler=sampler, num_workers=workers, multiprocessing_context=method
        )
        seen = []
        for step, (fixed, (newest, rows)) in enumerate(loader):
            writer[f"{step:04} inserted"] = bytes(5000)
            assert fixed.tolist() == newest.tolist() == rows[:, 0].tolist()
            seen += fixed.tolist()
        assert seen == list(sampler)
        print(len(set(seen)))
"""


@pytest.fixture
def filled(store):
    with store.write() as txn:
        txn.update((f"{i:04}", b"%04d" % i) for i in range(1000))
        txn.create_array("x", data=np.arange(1000).repeat(3).reshape(-1, 3))
        txn.create_array("y", data=np.arange(1000, dtype="i2"))
    return store


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_workers_give_every_sample_once_while_records_are_inserted(filled, run_python, method):
    # Each spawned worker imports PyTorch anew, which takes seconds.
    few = method == "spawn" and os.environ.get("CHUNKWELL_LONG") != "1"
    assert run_python(EPOCH, method, 4 if few else 16) == "1000\n"


def test_arrays_are_collated_from_one_batched_read(filled, monkeypatch):
    data = cw.Dataset((filled.arrays["x"], filled.arrays["y"]))
    monkeypatch.setattr(cw.Dataset, "__getitem__", None)
    rows, labels = next(iter(DataLoader(data, 256, sampler=cw.Sampler(len(data)))))
    assert (rows.shape, labels.dtype) == ((256, 3), torch.int16)
    assert rows[:, 2].tolist() == labels.tolist() == list(cw.Sampler(1000))[:256]


def test_a_dataloader_with_workers_resumes_mid_epoch(filled):
    data, sampler = cw.Dataset(filled.arrays["y"]), cw.Sampler(1000, seed=4)
    order, seen = list(sampler), []
    for batch in DataLoader(data, 50, sampler=sampler, num_workers=2):
        seen += batch.tolist()
        if len(seen) == 300:
            state = sampler.state_dict(consumed=len(seen))
            break
    resumed = cw.Sampler(1000)
    resumed.load_state_dict(state)
    loader = DataLoader(data, 50, sampler=resumed, num_workers=2)
    assert len(loader) == 14 and seen + torch.cat(list(loader)).tolist() == order


def test_the_sampler_takes_its_rank_from_torch_distributed(filled, run_python):
    script = """
        import json, multiprocessing, os, pathlib, sys
        import chunkwell as cw, torch.distributed as dist

        def work(rank):
            meeting = pathlib.Path("meeting").absolute().as_uri()
            dist.init_process_group("gloo", init_method=meeting, rank=rank, world_size=2)
            data = cw.Dataset(cw.open("data.cw"))
            shares = [None, None]
            dist.all_gather_object(shares, [int(data[i]) for i in cw.Sampler(len(data))])
            if rank == 0:
                print(json.dumps(shares))
            dist.destroy_process_group()

        os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        other = multiprocessing.get_context("fork").Process(target=work, args=(1,))
        other.start()
        work(0)
        other.join()
        sys.exit(other.exitcode)
    """
    order = list(cw.Sampler(1000))
    assert json.loads(run_python(script).splitlines()[-1]) == [order[0::2], order[1::2]]
