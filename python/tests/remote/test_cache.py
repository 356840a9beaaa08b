"""The cache: its limit, eviction, damage to it, and disks that cannot hold it."""

import os
import shutil
import subprocess

import pytest

import chunkwell as cw

from .stores import COUNT, KEYS, MB, cache_files, disk_use, script, values, write_table


@pytest.fixture(scope="session")
def parts(nginx, tmp_path_factory):
    """Six stores of 2 MB."""
    folder = tmp_path_factory.mktemp("parts")
    for part in range(6):
        nginx.put(f"parts/{part}.cw", write_table(folder / f"{part}.cw", part, 100))


def read_part(web, part, size=5 * MB):
    """The bytes that it takes to read one of those stores."""
    with web.open(f"parts/{part}.cw", cache_size=size) as store:
        assert store.get_many(KEYS[:100]) == values(part)[:100]
    web.proxy.wait_until_idle()
    return web.fetched()


def test_a_second_epoch_makes_no_request(site):
    data = cw.Dataset(site.open())
    for epoch in range(2):
        site.settle()
        order = list(cw.Sampler(data, seed=epoch))
        batches = cw.Loader(data, 32, order)
        assert [value for batch in batches for value in batch] == [values()[i] for i in order]
    assert site.proxy.requests == []


def test_the_least_recently_used_store_is_evicted(web, cache, parts):
    was_fetched = []
    for part in (0, 1, 0, 2, 0, 1):
        was_fetched.append(read_part(web, part) > MB)
        assert disk_use(cache) <= 5 * MB
    assert was_fetched == [True, True, False, True, False, True]


def test_an_open_store_is_not_evicted(web, cache, parts):
    with web.open("parts/0.cw", cache_size=5 * MB) as store:
        views = [store.view(key) for key in KEYS[:100]]
        assert all(read_part(web, part) > MB for part in range(1, 6))
        assert views == store.get_many(KEYS[:100]) == values()[:100] and not web.proxy.requests
    assert disk_use(cache) <= 5 * MB


def test_shards_that_outgrow_the_cache(web, cache, parts):
    data = cw.shards(web.url("parts/{0..5}.cw"), cache_size=3 * MB)
    order = list(cw.Sampler(data, block_size=50, window=2))
    for at, batch in enumerate(cw.Loader(data, 10, order)):
        assert batch == [values(i // 100)[i % 100] for i in order[at * 10 :][:10]]
        assert disk_use(cache) <= 3 * MB
    assert web.fetched() <= 1.5 * 600 * 20_000


def test_a_lower_limit_takes_effect_at_once(web, cache, parts):
    for part in range(4):
        read_part(web, part, "1GB")
    assert read_part(web, 3, 3 * MB) < MB and disk_use(cache) <= 3 * MB


def test_where_the_cache_is_and_how_large(web, cache, tmp_path):
    os.environ["CHUNKWELL_CACHE_SIZE"] = "1MiB"
    assert web.open().get_many(KEYS) == values() and 0 < disk_use(cache) <= MB
    del os.environ["CHUNKWELL_CACHE_DIR"]
    web.open().close()
    assert len(list((tmp_path / "home").rglob("chunkwell/*/*.cwcache"))) == 1
    os.environ["CHUNKWELL_CACHE_SIZE"] = "plenty"
    with pytest.raises(cw.InvalidError, match="CHUNKWELL_CACHE_SIZE"):
        web.open()
    for size in ("plenty", -1):
        with pytest.raises(cw.InvalidError):
            web.open(cache_size=size)


def test_only_the_caches_own_files_are_evicted(web, cache, parts, tmp_path):
    read_part(web, 0)
    folder, outside = cache_files(cache)[0].parent, tmp_path / "outside"
    own = [cache / "notes.txt", folder / "model.pt", folder / "mine.cwcache", outside]
    for path in own:
        path.write_bytes(b"mine" * MB)
    (folder / f"{'0' * 32}.cwcache").symlink_to(outside)
    (folder / f"{'1' * 32}.cwcache").mkdir()
    assert all(read_part(web, part) > MB for part in (1, 2, 3, 0))
    assert all(path.read_bytes() == b"mine" * MB for path in own)
    assert (folder / f"{'0' * 32}.cwcache").is_symlink()


def overwrite(path, start, stop, byte=b"\0"):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(byte * (stop - start))


DAMAGE = {
    "deleted": lambda path, size: path.unlink(),
    "folder deleted": lambda path, size: shutil.rmtree(path.parent),
    "emptied": lambda path, size: os.truncate(path, 0),
    "cut short": lambda path, size: os.truncate(path, size // 2),
    "zeroed": lambda path, size: overwrite(path, 0, path.stat().st_size),
    # As after a power cut: the record claims bytes that never reached the disk.
    "data zeroed": lambda path, size: overwrite(path, 32 << 10, size),
    "data garbled": lambda path, size: overwrite(path, MB, 3 * MB, b"x"),
    "ledger deleted": lambda path, size: (path.parent / "chunkwell.ledger").unlink(),
    "ledger garbled": lambda path, size: overwrite(path.parent / "chunkwell.ledger", 0, 16, b"x"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_fetched_again(web, cache, local, damage):
    with web.open() as store:
        report = store.check()
    web.settle()
    DAMAGE[damage](cache_files(cache)[0], local.stat().st_size)
    for _ in range(2):
        web.settle()
        with web.open() as store:
            assert store.get_many(KEYS) == values() and store.check() == report
    assert len(web.proxy.requests) == 1


def test_the_cache_may_be_deleted_under_a_reader(web, cache):
    with web.open() as store:
        view = store.view(KEYS[0])
        shutil.rmtree(cache)
        assert store.get_many(KEYS) == values() and view == values()[0]


def test_a_view_without_room_says_what_to_set(web):
    with web.open(cache_size=MB) as store:
        with pytest.raises(cw.DiskFullError, match=r"CHUNKWELL_CACHE_DIR.*CHUNKWELL_CACHE_SIZE"):
            store.table("other").view("large")
        assert len(store.table("other")["large"]) == 2 * MB and len(store) == COUNT


@pytest.mark.parametrize("disk", ["size=1m", "size=4k", "ro"])
def test_copying_reads_go_on_when_the_disk_is_full_or_read_only(web, cache, tmp_path, disk):
    cache.mkdir()
    mount = f'mount -t tmpfs -o {disk} none "$0" && exec "$@"'
    mounted = ["unshare", "--mount", "--map-root-user", "sh", "-c", mount, cache]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"]).returncode:
        pytest.skip("needs the right to mount")
    source = """
        store = cw.open(sys.argv[1], cache_size="1GB")
        assert store[KEYS[9]] == values()[9] and store.get_many(KEYS) == values()
        assert store.table("other")["large"] == LARGE and store.records("train")[5] == record(5)
        batches = cw.Loader(cw.Dataset(store.arrays["rows"]), 50)
        assert np.array_equal(np.concatenate(list(batches)), ROWS)
        try:
            store.table("other").view("large")
        except cw.DiskFullError as error:
            print(error)
    """
    command = [*mounted, *script(tmp_path, source, web.url())]
    said = subprocess.check_output(command, text=True, timeout=120)
    assert "CHUNKWELL_CACHE_DIR" in said and str(cache) in said
