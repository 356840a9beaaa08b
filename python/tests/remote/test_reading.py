"""All that a local store gives, a remote one gives too."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import chunkwell as cw

from .stores import COUNT, KEYS, LARGE, MB, ROWS, record, values, write_table

# With room for all, for a little, and for nothing.
SIZES = pytest.mark.parametrize("size", ["1GB", MB, 0])
ORDER = random.Random(1).sample(range(COUNT), COUNT)


@SIZES
def test_tables(site, size):
    with site.open(cache_size=size) as store:
        assert len(store) == COUNT and store[KEYS[7]] == values()[7] and "nothing" not in store
        assert store.nth(-1) == (KEYS[-1], values()[-1]) and store.rank(KEYS[9]) == 9
        assert store.get_many([KEYS[i] for i in ORDER[:50]]) == [values()[i] for i in ORDER[:50]]
        assert list(store.keys()) == KEYS and list(store.values()) == values()
        other = store.table("other")
        assert other.get_part("large", MB - 5, MB + 5) == LARGE[MB - 5 : MB + 5]
        assert dict(other) == {b"empty": b"", b"large": LARGE, b"small": b"new"}


@SIZES
def test_arrays_and_records(site, size):
    with site.open(cache_size=size) as store:
        rows, packed = store.arrays["rows"], store.arrays["packed"]
        assert rows.attrs["unit"] == "K" and rows[5, 6] == ROWS[5, 6]
        assert np.array_equal(rows.take(ORDER[:40]), ROWS[ORDER[:40]])
        assert np.array_equal(packed[::3, 10:20], ROWS[::3, 10:20] % 7)
        assert np.array_equal(rows[...], ROWS) and np.array_equal(packed[...], ROWS % 7)
        tokens = store.records("documents")[ORDER]["tokens"]
        assert [row.tolist() for row in tokens] == [ROWS[i, : i % 50].tolist() for i in ORDER]
        train = store.records("train")
        assert train[77] == record(77) and list(train) == list(map(record, range(COUNT)))


@SIZES
def test_check_and_copy(web, size, local, tmp_path):
    with web.open(cache_size=size) as store, cw.open(local) as original:
        assert store.check() == original.check()
        store.copy_to(tmp_path / "copy.cw")
    with cw.open(tmp_path / "copy.cw") as copy:
        assert list(copy.values()) == values() and copy.table("other")["large"] == LARGE


def test_views_outlive_the_store(site):
    with site.open() as store:
        small, large = store.view(KEYS[3]), store.table("other").view("large")
        row = store.arrays["rows"].view[200]
        assert list(store.values()) == values()
    assert small == values()[3] and large == LARGE and np.array_equal(row, ROWS[200])


def test_tags(site, local):
    with site.open() as store, site.open(tag="v1") as old, cw.open(local) as original:
        assert store.tags["v1"] == original.tags["v1"] and store.read().id == original.read().id
        assert store.read(tag="v1").table("other")["small"] == old.table("other")["small"] == b"old"
        assert store.table("other")["small"] == b"new"


@SIZES
def test_datasets_and_the_loader(site, size):
    store = site.open(cache_size=size)
    data = cw.Dataset((store, store.arrays["rows"], store.records("train")))
    seen = []
    for blobs, rows, fields in cw.Loader(data, 32, cw.Sampler(data), threads=3, collate=True):
        labels = fields["label"].tolist()
        assert list(blobs) == [values()[i] for i in labels] and np.array_equal(rows, ROWS[labels])
        seen += labels
    assert seen == list(cw.Sampler(COUNT))
    windows = cw.windows(store.arrays["packed"], 3)
    assert np.array_equal(windows[5], ROWS[15:18] % 7)


def test_shards(site, tmp_path):
    for shard in range(3):
        site.server.put(f"part-{shard:02}.cw", write_table(tmp_path / f"{shard}.cw", shard, 20))
    expected = [value for shard in range(3) for value in values(shard)[:20]]
    options = {"storage_options": site.options, "cache_dir": tmp_path / "own", "cache_size": "1GB"}
    data = cw.shards(site.url("part-{00..02}.cw"), **options)
    assert data[:] == expected and len(list((tmp_path / "own").rglob("*.cwcache"))) == 3
    mixed = cw.shards([site.url("part-00.cw"), tmp_path / "1.cw"], **options)
    assert mixed[:] == pickle.loads(pickle.dumps(mixed))[:] == expected[:40]
    with pytest.raises(cw.PathNotFoundError, match=r"part-03\.cw"):
        cw.shards(site.url("part-{00..03}.cw"), **options)


def test_a_wildcard_lists_a_bucket(s3, web, tmp_path):
    for seed, key in enumerate(["set/2.cw", "set/10.cw", "set/deep/3.cw", "set/4.txt"]):
        s3.server.put(key, write_table(tmp_path / f"{seed}.cw", seed, 1))
    for pattern, count in ("set/*.cw", 2), ("set/**/*.cw", 3):
        data = cw.shards(s3.url(pattern), storage_options=s3.options)
        assert data[:] == [values(seed)[0] for seed in range(count)]
    with pytest.raises(cw.PathNotFoundError):
        cw.shards(s3.url("set/none-*.cw"), storage_options=s3.options)
    with pytest.raises(cw.UnsupportedError, match="lists no files"):
        cw.shards(web.url("set/*.cw"))


def test_threads_share_a_store(web, local):
    def read(seed):
        order = random.Random(seed).sample(range(COUNT), COUNT)
        return all(store[KEYS[i]] == values()[i] for i in order)

    with web.open() as store, ThreadPoolExecutor(6) as pool:
        assert all(pool.map(read, range(6)))
    assert web.fetched() <= local.stat().st_size


def test_a_key_may_have_any_characters(s3, tmp_path):
    key = "a folder/é+%20#?&=@.cw"
    s3.server.put(key, write_table(tmp_path / "data.cw", count=3))
    with s3.open(key) as store:
        assert pickle.loads(pickle.dumps(store))[KEYS[2]] == store[KEYS[2]] == values()[2]


def test_one_value_costs_little(site):
    with site.open() as store:
        assert len(site.proxy.requests) <= 2
        assert store[KEYS[200]] == values()[200]
    assert len(site.proxy.requests) <= 5 and site.fetched() < MB // 4


def test_a_batch_has_its_requests_in_flight_together(web):
    with web.open(cache_size=4 * MB) as store:
        web.proxy.shape(delay=0.2)
        assert store.get_many(KEYS[::20]) == values()[::20]
    assert web.proxy.most_in_flight >= 10


def test_the_loader_fetches_ahead_of_need(web):
    data = cw.Dataset(web.open(cache_size=6 * MB))
    batches = iter(cw.Loader(data, 2, range(0, COUNT, 10)))
    assert next(batches) == values()[0:20:10]
    web.settle()
    web.proxy.inject(then=404)
    assert [next(batches) for _ in range(3)] == [values()[i : i + 20 : 10] for i in (20, 40, 60)]
