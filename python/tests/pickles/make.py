"""Made the files beside it, which are never made again: `PYTHONPATH=$(tests/released package)`.

A pickle holds absolute paths. Each is stored as a persistent id, so that it loads in any folder.
"""

import os
import pickle
from pathlib import Path

import numpy as np

import chunkwell as cw
import chunkwell.lmdb
from chunkwell.convert import Summary
from chunkwell.zarr import ChunkwellStore, view

HERE = Path(__file__).resolve().parent


class Pickler(pickle.Pickler):
    def persistent_id(self, value):
        if isinstance(value, str | Path) and str(value).startswith(str(HERE)):
            return isinstance(value, Path), os.path.relpath(value, HERE)
        return None


def save(**objects):
    for name, value in objects.items():
        with (HERE / f"{name}.pickle").open("xb") as file:
            Pickler(file).dump(value)


with cw.open(HERE / "data.cw", "x") as store:
    store.update({"a/1": b"one", "a/2": b"two", "b": b"three"})
    store.create_table("labels").update({"cat": b"0", "dog": b"1"})
    store.create_table("zarr")["key"] = b"chunk"
    store.create_array("g/x", data=np.arange(6, dtype="i2").reshape(2, 3), attrs={"unit": "m"})

with cw.open(HERE / "data.cw", "r+") as store, store.read() as snapshot:
    table, array = store.table("labels"), store.arrays["g/x"]
    save(store=store, snapshot=snapshot, table=table, array=array)
    save(arrays=store.arrays, attributes=array.attrs, snapshot_array=snapshot.arrays["g/x"])
    save(dataset=cw.Dataset(store, prefix="a/"), paired_dataset=cw.Dataset((table, array)))
    save(transformed_dataset=cw.Dataset(array, np.sum))
    save(loader=cw.Loader(cw.Dataset(store), 2, cw.Sampler(3, seed=1)))
    save(plain_loader=cw.Loader(cw.Dataset(array), 2))
    save(zarr_store=ChunkwellStore(HERE / "data.cw", table="zarr"), zarr_view=view(snapshot))
    print("loader", list(cw.Loader(cw.Dataset(store), 2, cw.Sampler(3, seed=1))))

sampler = cw.Sampler(20, seed=7, rank=1, world_size=2, block_size=4, window=2)
sampler.set_epoch(3)
state = sampler.state_dict(consumed=4)
save(sampler=sampler, sampler_state=state)
print("sampler", list(sampler))
sampler.load_state_dict(state)
save(resumed_sampler=sampler)

with chunkwell.lmdb.open(str(HERE / "data.cw"), subdir=False, readonly=True, max_dbs=4) as env:
    labels = env.open_db(b"labels")
    save(lmdb_environment=env, lmdb_transaction=env.begin(db=labels), lmdb_database=(env, labels))

try:
    cw.open(HERE / "absent.cw")
except cw.Error as error:
    error.args = error.args[:1] + tuple(str(arg).replace(str(HERE), "") for arg in error.args[1:])
    save(error=error)
save(summary=Summary(1, 2, 3, [("name", "reason")]))
