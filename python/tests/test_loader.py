"""The loader's threads: order, memory, failures, ends and statistics."""

import contextlib
import gc
import itertools
import os
import random
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import chunkwell as cw

COUNT = 100
pytestmark = pytest.mark.filterwarnings("error::chunkwell.SamplingWarning")


@pytest.fixture
def ids(store):
    return store.create_array("ids", data=np.arange(COUNT))


def flat(batches):
    return [int(index) for batch in batches for index in batch]


def loader_threads():
    """Python's, and where the system lists them, the crate's."""
    names = [thread.name[:15] for thread in threading.enumerate()]
    for path in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):
            names.append(path.read_text().strip())
    return names.count("chunkwell-loade")


def assert_no_thread_is_left():
    # The system lists a thread for a moment after it has been joined.
    assert any(loader_threads() == 0 or time.sleep(0.01) for _ in range(3000))


@pytest.mark.parametrize(
    ("threads", "size", "memory"), [(1, 7, 0), (3, 1, 100), (8, 16, 1 << 20), (64, 3, 1 << 40)]
)
@pytest.mark.parametrize("collate", [True, list])
def test_the_order_is_the_samplers_however_threads_are_scheduled(
    ids, threads, size, memory, collate
):
    def dawdle(index):
        time.sleep(random.choice([0, 0, 0, 0.002]))
        return index

    sampler, interval = cw.Sampler(COUNT, seed=threads), sys.getswitchinterval()
    options = {"threads": threads, "memory": memory, "collate": collate}
    sys.setswitchinterval(1e-6)
    try:
        batches = list(cw.Loader(cw.Dataset(ids, dawdle), size, sampler, **options))
    finally:
        sys.setswitchinterval(interval)
    assert flat(batches) == list(sampler) and {len(it) for it in batches[:-1]} == {size}


def test_a_later_batch_that_is_done_first_waits_its_turn(ids):
    third = threading.Event()

    def transform(index):
        assert index != 0 or third.wait(60)
        return index

    def collate(items):
        if items[0] == 8:
            third.set()
        return items

    assert flat(cw.Loader(cw.Dataset(ids, transform), 4, collate=collate)) == list(range(COUNT))


def test_all_threads_share_a_batch_and_keep_their_locals(ids):
    meeting, local = threading.Barrier(4), threading.local()

    def transform(_):
        if not hasattr(local, "number"):
            local.number = meeting.wait(60)
        return threading.get_ident()

    data = cw.Dataset(ids, transform)
    first, *later = cw.Loader(data, 4, threads=4, memory=0, collate=list)
    assert len(set(first)) == 4 and set(flat(later)) <= set(first) - {threading.get_ident()}


def test_without_collate_the_transform_runs_in_the_callers_thread(ids):
    data = cw.Dataset(ids, lambda _: threading.get_ident())
    assert set(flat(cw.Loader(data, 10))) == {threading.get_ident()}


WAYS = {
    "read": (None, False),
    "collated": (None, True),
    "small results": (lambda row: row[:100], True),
    "large results": (lambda row: row + 0, True),
}
HOLDERS = {
    "the batch": (lambda batch: batch, np.asarray),
    "a slice": (lambda batch: batch[:, 1:5][::1], np.asarray),
    "a memoryview": (memoryview, np.asarray),
    "DLPack": (np.from_dlpack, np.asarray),
    "a tensor": (lambda batch: pytest.importorskip("torch").from_numpy(batch)[:, :2], np.asarray),
}


@pytest.fixture
def rows(store):
    return store.create_array(
        "rows", data=np.arange(COUNT, dtype="i4").repeat(5000).reshape(COUNT, -1)
    )


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("way", WAYS)
def test_buffers_are_reused_but_never_under_a_holder(rows, way, holder):
    (transform, collate), (hold, look) = WAYS[way], HOLDERS[holder]
    loader = cw.Loader(cw.Dataset(rows, transform), 2, memory=200_000, collate=collate)
    held, addresses = {}, []
    for step, batch in enumerate(itertools.chain(loader, loader)):
        addresses.append(batch.ctypes.data)
        if step % 9 == 0:
            held[step] = hold(batch)
        else:
            batch[:] = -1
    del loader, batch
    gc.collect()
    for step, kept in held.items():
        assert (np.equal(look(kept).T, [2 * step % COUNT, 2 * step % COUNT + 1])).all()
        assert addresses[step] not in addresses[step + 1 :]
    assert len(set(addresses)) < 40


@pytest.mark.parametrize("collate", [True, np.stack])
def test_what_a_transform_makes_stays_within_the_memory_limit(ids, collate):
    begun, second = [], threading.Event()

    def blow_up(index):
        begun.append(index // 4)
        if index == 7:
            second.set()
        return np.zeros(100_000, "u1")

    loader = cw.Loader(cw.Dataset(ids, blow_up), 4, threads=4, memory=1_000_000, collate=collate)
    for step, _ in enumerate(loader):
        assert second.wait(60)
        time.sleep(0.003)
        assert max(begun) <= step + 2


class Unusual(BaseException):
    pass


@pytest.mark.parametrize("kind", [ValueError, StopIteration, SystemExit, Unusual])
def test_the_first_sample_that_fails_ends_the_loop_after_the_batches_before_it(store, kind):
    store.update({f"{i:03}.jpg": b"%d" % i for i in range(COUNT)})

    def transform(key, value):
        if int(value) >= 37:
            raise kind(value)
        return int(value)

    loader, seen = cw.Loader(cw.Dataset(store, transform), 10, threads=4, collate=True), []
    with pytest.raises(RuntimeError if kind is StopIteration else kind) as caught:
        seen.extend(loader)
    assert flat(seen) == list(range(30)) and loader.state_dict()["position"] == 30
    caught.match("sample 37, key b'037.jpg'" if issubclass(kind, Exception) else "37")
    assert_no_thread_is_left()


@pytest.mark.parametrize("kind", [ValueError, StopIteration])
def test_an_error_in_a_collate_function_names_its_batch(ids, kind):
    def collate(items):
        if 25 in items:
            raise kind
        return items

    with pytest.raises(RuntimeError if kind is StopIteration else kind) as caught:
        list(cw.Loader(cw.Dataset(ids), 10, collate=collate))
    assert "starts with sample 20" in (caught.value.__cause__ or caught.value).__notes__[0]


def test_an_epoch_ends_though_a_transform_keeps_its_callers_frames(ids):
    frames = []
    data = cw.Dataset(ids, lambda index: frames.append(sys._getframe()) or index)
    assert flat(cw.Loader(data, 10, collate=True)) == list(range(COUNT))


@pytest.mark.parametrize("collate", [False, True])
@pytest.mark.parametrize("sampler", [None, itertools.repeat(0)])
def test_no_thread_outlives_a_loop(ids, collate, sampler):
    loader = cw.Loader(cw.Dataset(ids, int), 1, sampler, threads=3, memory=0, collate=collate)
    for _ in loader:
        # A thread takes its name only once it has run.
        assert any(loader_threads() >= 3 or time.sleep(0.01) for _ in range(3000))
        break
    assert threading.active_count() == 1 or "chunkwell-loader" not in str(threading.enumerate())
    assert_no_thread_is_left()
    with pytest.raises(ZeroDivisionError):
        for _ in loader:
            raise ZeroDivisionError
    assert_no_thread_is_left()
    assert len(list(itertools.islice(loader, 200))) >= COUNT
    assert_no_thread_is_left()


@pytest.mark.usefixtures("no_collection")
def test_ctrl_c_ends_the_wait_for_a_transform_that_hangs(ids):
    release = threading.Event()

    def hang(index):
        if index == 15:
            signal.raise_signal(signal.SIGINT)
            release.wait()
        return index

    try:
        with pytest.raises(KeyboardInterrupt):
            list(cw.Loader(cw.Dataset(ids, hang), 50, threads=3, collate=True))
    finally:
        release.set()
    assert_no_thread_is_left()


@pytest.mark.parametrize("work", ["pass", "time.sleep(1000)", "while True: np.ones(9999).sum()"])
def test_the_interpreter_ends_under_a_running_loader(ids, run_python, work):
    script = f"""
        import time, chunkwell as cw, numpy as np
        def transform(index):
            if index > 0:
                {work}
            return index
        data = cw.Dataset(cw.open("data.cw").arrays["ids"], transform)
        running = [iter(cw.Loader(data, 1, collate=collate)) for collate in (True, False)]
        print(*(next(batches)[0] for batches in running))
    """
    assert run_python(script) == "0 0\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_starts_anew_and_keeps_its_parents_batch(rows, run_python):
    script = """
        import os, sys, chunkwell as cw
        loader = cw.Loader(cw.Dataset(cw.open("data.cw").arrays["rows"], abs), 2, collate=True)
        batches = iter(loader)
        for step in range(5):
            batch = next(batches)
            if os.fork() == 0:
                try:
                    step % 2 and next(batches)
                except cw.TransactionError as error:
                    print("fork" in str(error), end=" ")
                print(sum(it[:, 0].sum() for it in loader), batch[0, 0])
                sys.exit()
            assert os.wait()[1] == 0
        print(len(list(batches)))
    """
    lines = ["4950 0", "True 4950 2", "4950 4", "True 4950 6", "4950 8", "45"]
    assert run_python(script).splitlines() == lines


@pytest.mark.parametrize("collate", [False, True])
def test_the_statistics_say_where_the_time_went(ids, collate):
    # Sleeps give lower bounds, which hold however busy the machine is.
    data = cw.Dataset(ids, lambda index: time.sleep(0.002) or index)
    slowly = collate and (lambda items: time.sleep(0.01) or items)
    loader = cw.Loader(data, 10, range(30), memory=0, collate=slowly)
    assert loader.stats() == cw.LoaderStats()
    assert [loader.stats().samples for _ in loader] == [10, 20, 30]
    stats = loader.stats()
    assert stats.batches == 3 and stats.reading > 0 and stats.transforming >= 0.06
    assert stats.waiting_for_loader >= 0.01 and stats.collating >= 0.03 * collate


def test_the_statistics_show_a_slow_consumer(ids):
    third = threading.Event()
    loader = cw.Loader(cw.Dataset(ids), threads=1, collate=lambda it: it == [2] and third.set())
    next(batches := iter(loader))
    assert third.wait(60)
    time.sleep(0.05)
    next(batches)
    assert loader.stats().waiting_for_consumer >= 0.05 and loader.stats().batches == 2


def test_senseless_arguments_are_refused(ids):
    data = cw.Dataset(ids)
    with pytest.raises(cw.WrongTypeError, match="collate"):
        cw.Loader(data, collate="yes")
    with pytest.raises(cw.WrongTypeError, match="list of fields"):
        cw.Loader(data, collate=True, ragged=True)
    with pytest.raises(cw.InvalidError, match="collate=True"):
        cw.Loader(data, ragged=["tokens"])
    with pytest.raises(cw.InvalidError, match="1 to 64 threads"):
        list(cw.Loader(data, threads=65, collate=True))
    with pytest.raises(IndexError):
        list(cw.Loader(data, 2, cw.Sampler(COUNT + 1), collate=True))
