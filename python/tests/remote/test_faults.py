"""Networks that fail, servers that restart, and objects that change."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import chunkwell as cw

from .proxy import ERROR_BODY
from .servers import KEY_ID
from .stores import KEYS, LARGE, ROWS, cache_files, run, values, write_table

PASSING = [503, 500, 429, "reset", "short", "empty", "stall", "hang"]
HASTY = {"read_timeout": "300ms", "retry_timeout": "0.3"}
CACHED_OR_NOT = pytest.mark.parametrize("size", ["1GB", 0])


@pytest.mark.parametrize("fault", PASSING)
def test_a_fault_that_passes_goes_unnoticed(site, cache, fault):
    site.proxy.inject(fault, None, fault)
    with site.open(options={"read_timeout": "500ms"}) as store:
        assert store[KEYS[0]] == values()[0]
        site.proxy.inject(fault, fault)
        assert store.get_many(KEYS) == values()
    assert sum(request.fault == fault for request in site.proxy.requests) == 4
    assert ERROR_BODY[:40] not in cache_files(cache)[0].read_bytes()


def test_faults_that_pass_without_a_cache(web):
    with web.open(cache_size=0, options={"read_timeout": "500ms"}) as store:
        web.proxy.inject(*[each for fault in PASSING for each in (fault, None)])
        assert store.get_many(KEYS[::10]) == values()[::10]
    assert {request.fault for request in web.proxy.requests} == {None, *PASSING}


def test_a_reply_that_breaks_off_is_resumed(web):
    with web.open() as store:
        other = store.table("other")
        assert other.value_len("large") == len(LARGE)
        web.settle()
        web.proxy.inject(*["short"] * 4)
        assert other["large"] == LARGE
    assert len(web.proxy.requests) > 4 and web.fetched() < 1.1 * len(LARGE)


@pytest.mark.parametrize("fault", [503, "reset", "empty", "stall"])
def test_a_fault_that_lasts_is_an_error_in_time_and_harms_nothing(web, fault):
    with web.open(options=HASTY) as store:
        assert store[KEYS[0]] == values()[0]
        web.proxy.inject(then=fault)
        with pytest.raises(cw.UnreachableError, match="gave up") as caught:
            store.get_many(KEYS)
        assert isinstance(caught.value, ConnectionError) and web.url() in str(caught.value)
        assert store[KEYS[0]] == values()[0]
        web.proxy.inject()
        assert store.get_many(KEYS) == values()


READS = {
    "get": lambda store: store[KEYS[200]] == values()[200],
    "batch": lambda store: store.get_many(KEYS[100:130]) == values()[100:130],
    "scan": lambda store: list(store.values(prefix="020")) == values()[200:210],
    "view": lambda store: store.view(KEYS[200]) == values()[200],
    "large": lambda store: store.table("other")["large"] == LARGE,
    "part": lambda store: store.table("other").get_part("large", 9, 900_000) == LARGE[9:900_000],
    "rows": lambda store: np.array_equal(store.arrays["rows"][100:300], ROWS[100:300]),
    "packed": lambda store: np.array_equal(store.arrays["packed"][...], ROWS % 7),
    "loader": lambda store: list(cw.Loader(cw.Dataset(store), 1, [200])) == [[values()[200]]],
}


@CACHED_OR_NOT
@pytest.mark.parametrize("read", READS)
def test_wrong_bytes_are_never_handed_out(web, tmp_path, read, size):
    def opened(name):
        store = web.open(cache_dir=tmp_path / name, cache_size=size, verify="never")
        web.settle()
        return store

    assert READS[read](opened("sound"))
    count = len(web.proxy.requests)
    assert count > 0
    # Whichever of its first and last replies is wrong, it is asked for again.
    for sound in sorted({0, 1, count // 2, count - 1}):
        store = opened(f"once-{sound}")
        web.proxy.inject(*[None] * sound, "garble")
        assert READS[read](store)
        web.proxy.inject()

    store = opened("always")
    web.proxy.inject(then="garble")
    with pytest.raises(cw.CorruptionError):
        READS[read](store)
    web.proxy.inject()
    assert READS[read](store)


def test_a_wrong_header_is_not_kept(web):
    web.proxy.inject(then="garble")
    with pytest.raises((cw.CorruptionError, cw.NotAStoreError)):
        web.open()
    web.proxy.inject()
    assert web.open().get_many(KEYS) == values()


def test_a_damaged_object_costs_only_its_damaged_values(web, tmp_path):
    path = write_table(tmp_path / "data.cw", count=50)
    path.write_bytes(path.read_bytes().replace(values()[20][:100], bytes(100)))
    web.server.put("damaged.cw", path)
    with web.open("damaged.cw") as store:
        with pytest.raises(cw.CorruptionError):
            store[KEYS[20]]
        assert store.get_many(KEYS[:20]) == values()[:20] and store[KEYS[21]] == values()[21]


@CACHED_OR_NOT
@pytest.mark.parametrize("change", ["replaced", "shortened", "deleted"])
def test_an_object_that_changes_expires(site, tmp_path, change, size):
    site.server.put("changing.cw", write_table(tmp_path / "old.cw", count=100))
    os.utime(write_table(tmp_path / "new.cw", 1, 100 if change == "replaced" else 3), (1, 1))
    old = site.open("changing.cw", cache_size=size)
    view = old.view(KEYS[1])
    site.server.put("changing.cw", tmp_path / "new.cw")
    assert site.open("changing.cw", cache_size=size)[KEYS[1]] == values(1)[1]
    if change == "deleted":
        site.server.delete("changing.cw")
    for read in (lambda: old[KEYS[90]], lambda: old.get_many(KEYS[50:100])):
        with pytest.raises(cw.ExpiredError, match="replaced or deleted"):
            read()
    assert view == values()[1] and (size == 0 or old[KEYS[1]] == view)


@CACHED_OR_NOT
@pytest.mark.parametrize("key", ["twin.cw", "no-etag/twin.cw"])
def test_a_change_that_the_server_does_not_tell_of(web, tmp_path, key, size):
    old, new = (write_table(tmp_path / f"{seed}.cw", seed, 100) for seed in range(2))
    # nginx makes its ETag from the length and the time.
    os.utime(old, (1, 1)), os.utime(new, (1, 1))
    assert old.stat().st_size == new.stat().st_size
    web.server.put("twin.cw", old)
    store = web.open(key, cache_size=size)
    assert store[KEYS[1]] == values()[1]
    web.server.put("twin.cw", new)
    for read in (lambda: store[KEYS[90]], lambda: store.get_many(KEYS[50:100])):
        with pytest.raises(cw.ExpiredError):
            read()
    assert web.open(key, cache_size=size).get_many(KEYS[:100]) == values(1)[:100]


def test_a_pickled_dataset_never_reads_a_newer_object(site, tmp_path):
    site.server.put("pickled.cw", write_table(tmp_path / "old.cw", count=100))
    shards = cw.shards([site.url("pickled.cw")], storage_options=site.options)
    pickles = [pickle.dumps(it) for it in (cw.Dataset(site.open("pickled.cw")), shards)]
    site.server.put("pickled.cw", write_table(tmp_path / "new.cw", 1, 100))
    source = """
        import pickle

        for saved in sys.argv[1:]:
            try:
                print(pickle.loads(bytes.fromhex(saved))[90] == values()[90])
            except cw.ExpiredError:
                print("expired")
    """
    assert run(tmp_path, source, *(it.hex() for it in pickles)) == "expired\n" * 2


def test_credentials_that_run_out_are_read_again(s3, tmp_path):
    def sign_in(secret):
        keys = f"aws_access_key_id = {KEY_ID}\naws_secret_access_key = {secret}"
        (tmp_path / "home/.aws/credentials").write_text(f"[default]\n{keys}\n")

    (tmp_path / "home/.aws").mkdir()
    sign_in(s3.server.secret)
    del os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
    store = cw.open(s3.url(), storage_options={"endpoint": s3.proxy.url})
    assert store[KEYS[0]] == values()[0]
    s3.server.kill()
    s3.server.secret += "-renewed"
    s3.server.start()
    with pytest.raises(cw.AccessError, match="run out"):
        store[KEYS[200]]
    sign_in(s3.server.secret)
    assert store.get_many(KEYS) == values()


def test_an_epoch_goes_on_when_the_server_dies_under_its_requests(s3, local):
    data = cw.Dataset(s3.open())
    s3.proxy.shape(each=1e6)
    with ThreadPoolExecutor(1) as pool:
        epoch = pool.submit(list, cw.Loader(data, 20, cw.Sampler(data)))
        s3.proxy.wait_for(lambda request: request.sent > 200_000)
        s3.server.kill()
        s3.proxy.disconnect()
        s3.proxy.shape()
        try:
            s3.proxy.wait_for(lambda request: request.fault == "no server")
        finally:
            s3.server.start()
        seen = [value for batch in epoch.result() for value in batch]
    assert seen == [values()[i] for i in cw.Sampler(data)]
    assert s3.fetched() <= 1.1 * local.stat().st_size
