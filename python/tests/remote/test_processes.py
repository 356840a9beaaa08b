"""Several processes on one cache: workers, other jobs, other users, and kills."""

import os
import select
import signal
import stat
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import pytest

from .stores import KEYS, cache_files, finish, run, start, values

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

EPOCH = """
    data = cw.Dataset(cw.open(sys.argv[1]))
    print("open", flush=True)
    sys.stdin.read()
    order = list(cw.Sampler(data, seed=os.getpid()))
    assert sum(cw.Loader(data, 16, order), []) == [values()[i] for i in order]
"""


def test_each_byte_is_fetched_once_for_all_jobs(site, tmp_path):
    site.export()
    jobs = [start(tmp_path, EPOCH, site.url()) for _ in range(3)]
    assert [job.stdout.readline() for job in jobs] == ["open\n"] * 3
    site.proxy.shape(delay=0.05)
    for job in jobs:
        job.stdin.close()
    assert [job.wait() for job in jobs] == [0] * 3
    ranges = sorted((it.range for it in site.proxy.take()), key=lambda it: it.start)
    assert [it.start for it in ranges[:3]] == [0] * 3
    assert all(a.stop <= b.start for a, b in pairwise(ranges[2:]))

    # A later epoch, in a new process, only makes sure that the object is still the same.
    run(tmp_path, EPOCH, site.url())
    assert len(site.proxy.requests) == 1 and site.fetched() <= 64 << 10


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_read_what_their_parent_has_opened(site, tmp_path, method):
    source = """
        import ast, multiprocessing

        def work(store, old, data, shards, first):
            assert store[KEYS[first]] == values()[first]
            assert old.table("other")["small"] == b"old"
            assert data[first::2] == values()[first::2]
            assert shards[COUNT + first] == record(first)

        if __name__ == "__main__":
            url, method, options = sys.argv[1:]
            options = {"storage_options": ast.literal_eval(options), "cache_dir": "own"}
            store = cw.open(url, **options)
            assert store[KEYS[100]] == values()[100]
            shards = cw.shards([url, url], records="train", **options)
            shared = store, store.read(tag="v1"), cw.Dataset(store), shards
            context = multiprocessing.get_context(method)
            workers = [context.Process(target=work, args=(*shared, i)) for i in range(2)]
            [worker.start() for worker in workers]
            assert store[KEYS[300]] == values()[300]
            assert [worker.join() or worker.exitcode for worker in workers] == [0, 0]
            assert store.table("other")["large"] == LARGE
    """
    run(tmp_path, source, site.url(), method, site.options)
    assert len(cache_files(tmp_path / "own")) == 1 and not cache_files(tmp_path / "cache")


def test_a_dataloader_with_workers(s3, tmp_path, local):
    pytest.importorskip("torch", reason="PyTorch is not installed")
    source = """
        from torch.utils.data import DataLoader

        if __name__ == "__main__":
            for method, workers in ("fork", 3), ("spawn", 1):
                data = cw.Dataset(cw.open(sys.argv[1], cache_dir=method))
                assert data[0] == values()[0]
                options = {"num_workers": workers, "multiprocessing_context": method}
                loader = DataLoader(data, 16, sampler=cw.Sampler(data), collate_fn=list, **options)
                assert sum(loader, []) == [values()[i] for i in cw.Sampler(data)]
    """
    s3.export()
    run(tmp_path, source, s3.url())
    assert s3.fetched() <= 2.05 * local.stat().st_size


def test_a_fork_in_the_middle_of_a_fetch(web, tmp_path):
    source = """
        import threading

        store = cw.open(sys.argv[1], storage_options={"read_timeout": "10min"})
        print(len(list(store.keys())), flush=True)
        input()
        threading.Thread(target=store.get_many, args=(KEYS,), daemon=True).start()
        input()
        if os.fork() == 0:
            # Its parent's claims are not its own, and end with the parent.
            print(store.get_many(KEYS) == values(), flush=True)
        os._exit(0)
    """
    job = start(tmp_path, source, web.url())
    assert job.stdout.readline() == "400\n"
    web.proxy.inject("hang")
    print(file=job.stdin, flush=True)
    web.proxy.wait_for(lambda request: request.fault == "hang" and request.sent)
    print(file=job.stdin, flush=True)
    assert finish(job) == "True\n"


@pytest.mark.parametrize("sound_requests", [0, 1, 2, 4])
def test_a_killed_job_leaves_nothing_to_clean_up(web, tmp_path, cache, sound_requests):
    web.proxy.inject(*[None] * sound_requests, then="hang")
    job = start(tmp_path, "cw.open(sys.argv[1]).check()", web.url())
    web.proxy.wait_for(lambda request: request.fault == "hang" and request.sent)
    job.kill()
    job.communicate()
    web.proxy.inject()
    with web.open(options={"retry_timeout": "5"}) as store:
        assert store.get_many(KEYS) == values() and store.check()
    assert len(cache_files(cache)) == 1 and len(list(cache.glob("*/*"))) == 2


def test_a_job_that_is_stopped_holds_nobody_up_for_ever(web, tmp_path):
    with web.open(options={"retry_timeout": "0.5"}) as store:
        assert list(store.keys()) == KEYS
        web.settle()
        web.proxy.inject(None, then="hang")
        job = start(tmp_path, "cw.open(sys.argv[1]).get_many(KEYS)", web.url())
        try:
            web.proxy.wait_for(lambda request: request.fault == "hang" and request.sent)
            job.send_signal(signal.SIGSTOP)
            web.proxy.inject()
            assert store.get_many(KEYS) == values()
        finally:
            job.kill()
            job.communicate()


def test_each_user_has_a_cache_that_others_cannot_read(web, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("only root can become another user")
    source = """
        os.umask(0)
        for user in 0, 65534:
            os.setuid(user)
            assert cw.open(sys.argv[1], cache_dir=sys.argv[2])[KEYS[5]] == values()[5]
    """
    with tempfile.TemporaryDirectory() as shared:
        os.chmod(shared, 0o1777)
        run(tmp_path, source, web.url(), shared)
        files = cache_files(Path(shared))
        assert [file.stat().st_uid for file in files] == [0, 65534]
        assert not any(stat.S_IMODE(it.stat().st_mode) & 0o77 for it in Path(shared).rglob("*"))


@pytest.mark.parametrize("fault", ["stall", "hang", 503])
def test_ctrl_c_ends_every_wait(web, tmp_path, fault):
    source = """
        import signal

        signal.signal(signal.SIGINT, signal.default_int_handler)
        options = {"read_timeout": "10min", "retry_timeout": "600"}
        cached = cw.open(sys.argv[1], storage_options=options)
        uncached = cw.open(sys.argv[1], storage_options=options, cache_dir="none", cache_size=0)
        data, rows = cw.Dataset(cached), cached.arrays["rows"]
        waits = (
            lambda: cw.open(sys.argv[1], storage_options=options),
            lambda: cached[KEYS[50]],
            lambda: cached.view(KEYS[100]),
            lambda: uncached.get_many(KEYS[:3]),
            lambda: rows[300],
            lambda: next(iter(cw.Loader(data, 4, range(200, 300)))),
            cached.check,
        )
        print("ready", flush=True)
        for wait in waits:
            input()
            try:
                wait()
            except KeyboardInterrupt:
                print("stopped", flush=True)
    """
    job = start(tmp_path, source, web.url())
    try:
        assert job.stdout.readline() == "ready\n"
        for _ in range(7):
            web.proxy.take()
            web.proxy.inject(then=fault)
            print(file=job.stdin, flush=True)
            # The request may be one of an earlier wait, which is being tried again.
            web.proxy.wait_for(lambda request: request.fault == fault)
            time.sleep(0.2)
            job.send_signal(signal.SIGINT)
            assert select.select([job.stdout], [], [], 8)[0]
            assert job.stdout.readline() == "stopped\n"
        assert finish(job) == ""
    finally:
        job.kill()


@pytest.mark.skipif(not Path("/proc/self/task").is_dir(), reason="needs /proc")
def test_no_thread_starts_before_a_remote_store_is_opened(web, tmp_path, local, run_python):
    source = """
        import os, sys, numpy

        def threads():
            return len(os.listdir("/proc/self/task"))

        before = threads()
        import chunkwell
        assert chunkwell.open(sys.argv[1])["0001"] and threads() == before
        assert not os.path.exists("cache")
        assert chunkwell.open(sys.argv[2])["0001"] and threads() > before
    """
    run_python(source, local, web.url())
