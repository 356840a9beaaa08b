"""Builds a dataset in shards on a Dask cluster, merges them, and reads it from several ranks.

    python dask_shards.py [FOLDER]

It needs `dask[distributed]`. The cluster is two local processes. Each shard has one writer and is
closed before anyone reads it, so the same steps are safe on machines that share FOLDER.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from dask.distributed import Client

import chunkwell as cw
from chunkwell.convert import merge

SHARDS, ROWS_PER_SHARD, RANKS = 6, 2000, 3


def build_shard(number: int, folder: Path) -> Path:
    """Writes one shard in one transaction. Mode "w" lets Dask run the task again."""
    path = folder / f"shard-{number:04}.cw"
    ids = np.arange(number * ROWS_PER_SHARD, (number + 1) * ROWS_PER_SHARD)
    features = np.random.default_rng(number).standard_normal((len(ids), 64), dtype="f4")
    with cw.open(path, "w") as store, store.write() as txn:
        txn.create_array("ids", data=ids)
        txn.create_array("features", data=features, chunks=(256, 64))
        txn.create_table("captions").update((f"{i:09}", f"sample {i}".encode()) for i in ids)
    return path


def read_share(rank: int, path: Path) -> list[int]:
    """Reads one rank's share of a shuffled epoch, and returns the ids that it met."""
    met = []
    with cw.open(path) as store:
        data = cw.Dataset((store.arrays["ids"], store.arrays["features"], store.table("captions")))
        sampler = cw.Sampler(len(data), seed=0, rank=rank, world_size=RANKS)
        for ids, features, captions in cw.Loader(data, batch_size=256, sampler=sampler):
            assert features.shape == (len(ids), 64)
            assert captions == [f"sample {i}".encode() for i in ids]
            met += ids.tolist()
    return met


def main(folder: Path) -> None:
    merged = folder / "dataset.cw"
    with Client(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
        shards = client.gather(client.map(build_shard, range(SHARDS), folder=folder))
        summary = merge(merged, shards)
        print(f"merged {len(shards)} shards: {summary.entries} keys, {summary.arrays} arrays")
        shares = client.gather(client.map(read_share, range(RANKS), path=merged))
    for rank, share in enumerate(shares):
        print(f"rank {rank} read {len(share)} samples")
    print(f"{len(set().union(*shares))} different samples in all")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if len(sys.argv) > 1 else None) as scratch:
        main(Path(scratch).absolute())
