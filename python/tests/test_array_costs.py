"""The memory and work of array calls follow the piece being handled."""

import signal
import sys
import tracemalloc
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal

import chunkwell as cw
from chunkwell import _indexing, _native

DATA = np.arange(40 * 30, dtype="i4").reshape(40, 30)


@pytest.fixture
def small_slabs(monkeypatch):
    for module in (_native, _indexing):
        monkeypatch.setattr(module, "SLAB_BYTES", 1000)


@contextmanager
def traced():
    """Gives the bytes that Python and NumPy hold after the block, and held at most."""
    used = SimpleNamespace()
    tracemalloc.start()
    try:
        yield used
        used.held, used.peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


class OnDisk:
    """Notes the pieces that are read of it."""

    def __init__(self, data, chunks):
        self.data, self.shape, self.dtype, self.chunks = data, data.shape, data.dtype, chunks
        self.pieces = []

    def __getitem__(self, box):
        self.pieces.append(self.data[box].shape)
        return self.data[box]


@pytest.mark.parametrize("chunks", [(8, 30), (40, 5)])
def test_a_lazy_array_is_read_once_in_whole_chunks(store, small_slabs, chunks):
    source = OnDisk(DATA, chunks)
    x = store.create_array("x", data=source, dtype="f8", blocks=(1, 5))
    assert source.pieces == [chunks] * (DATA.size // np.prod(chunks))
    assert_array_equal(x, DATA)


@pytest.mark.parametrize("in_transaction", [False, True])
@pytest.mark.parametrize("kind", ["chunkwell", "zarr", "dask", "xarray", "memmap"])
def test_lazy_arrays_go_in_every_way(store, tmp_path, small_slabs, kind, in_transaction):
    np.save(tmp_path / "x.npy", DATA)
    source = {
        "chunkwell": lambda: store.create_array("source", data=DATA, blocks=(3, 30)),
        "zarr": lambda: zarr.create_array({}, data=DATA, chunks=(7, 11)),
        "dask": lambda: da.from_array(DATA, chunks=((5, 35), (30,))),
        "xarray": lambda: xr.DataArray(DATA).chunk(9),
        "memmap": lambda: np.load(tmp_path / "x.npy", mmap_mode="r"),
    }[kind]()
    order = np.random.default_rng(0).permutation(40)
    with store.write() if in_transaction else nullcontext(store) as target:
        x = target.create_array("x", data=source, blocks=(4, 8))
        x.append(source, axis=1)
        x[order, :30] = source
        stack = target.create_array("stack", (2, 40, 30), "f4")
        stack[:] = source
        stack.append(source)
    assert_array_equal(
        store.arrays["x"][:], np.hstack([DATA[np.argsort(order)], DATA]), strict=True
    )
    assert_array_equal(store.arrays["stack"], [DATA] * 3)


@pytest.mark.parametrize("in_transaction", [False, True])
@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: da.from_array(x, 10, name=False)])
def test_an_array_can_be_written_from_itself(store, small_slabs, wrap, in_transaction):
    with store.write() if in_transaction else nullcontext(store) as target:
        x = target.create_array("x", data=DATA, blocks=(2, 30))
        x[::-1] = wrap(x)
        x.append(wrap(x))
        target.create_array("x", data=wrap(x), codec="lz4", overwrite=True)
    assert_array_equal(store.arrays["x"], np.vstack([DATA[::-1]] * 2))


def test_a_lazy_array_warns_of_masks_and_losses_and_fails_as_a_whole(store, small_slabs):
    for data, dtype in ((np.ma.masked_equal(DATA, 1000), None), (DATA, "u1")):
        with pytest.warns(cw.LossyCastWarning):
            x = store.create_array("x", data=OnDisk(data, None), dtype=dtype, overwrite=True)
    short = OnDisk(DATA, None)
    short.shape = (80, 30)
    with pytest.raises(cw.InvalidError, match="piece"), pytest.warns(cw.LossyCastWarning):
        x.append(short)
    assert x.shape == DATA.shape


def test_large_elements_are_iterated_and_copied_a_few_at_a_time(store):
    clips = [b""] * 100 + [bytes([i]) * (1 << 20) for i in range(100)]
    x = store.create_array("x", data=clips, codec="lz4")
    with traced() as iterating:
        assert all(got == given for got, given in zip(x, clips, strict=True))
    with traced() as copying:
        copy = store.create_array("copy", data=x, codec="lz4")
    assert iterating.peak < 8 << 20 and copying.peak < 50 << 20 and copy[-1] == clips[-1]


def test_one_long_string_does_not_widen_the_others(store):
    texts = ["a"] * 2000 + ["b" * 20_000]
    with traced() as used:
        x = store.create_array("x", data=texts)
        x.append(texts)
    assert used.peak < 4 << 20 and x[:].tolist() == texts * 2


def test_a_row_from_iterating_holds_only_itself(store):
    x = store.create_array("x", (1024, 4096), "u1")
    with traced() as used:
        kept = [row for i, row in enumerate(x) if i % 128 == 0]
    assert used.held < 4 * sum(row.nbytes for row in kept)


def test_an_open_mesh_is_not_expanded_to_points(store):
    x, lines = store.create_array("x", (1000, 1000), "u1"), np.arange(1000)[::-1]
    with traced() as used:
        x[np.ix_(lines, lines)] = 3
        assert x[np.ix_(lines, lines)].min() == 3
    assert used.peak < 2 * x.nbytes


def test_an_open_mesh_reads_and_writes_as_in_numpy(store, small_slabs):
    data = np.arange(6 * 40 * 30).reshape(6, 40, 30)
    x = store.create_array("x", data=data, blocks=(2, 7, 9))
    a, b = np.ix_([5, 0, 5, -2] * 5, [1, 4, 1] * 7)
    for key in ((a, b), (..., a, b), (a, 3, b), (None, a, b, 2), (a, slice(9), b), (b, a)):
        assert_array_equal(x[key], data[key], strict=True)
        x[key] = data[key] = np.arange(data[key].size).reshape(data[key].shape)
        assert_array_equal(x, data)


@pytest.mark.parametrize("codec", [None, "lz4"])
@pytest.mark.parametrize("width", [3, 20_000])
def test_every_byte_of_a_fresh_or_given_array_is_filled(store, codec, width):
    expected = np.full((500, width), 9, "u4")
    x = store.create_array("x", expected.shape, "u4", codec=codec, fill_value=9)
    x[50:] = expected[50:] = np.arange(450 * width, dtype="u4").reshape(450, width) // 64
    rows, out = np.arange(500)[::-1], np.ones_like(expected)
    assert np.array_equal(x.take(rows, out=out), expected[rows])
    assert np.array_equal(x[...], expected) and np.array_equal(x[:, ::-2], expected[:, ::-2])


def test_a_view_of_an_unwritten_block_shares_no_memory(store):
    x = store.create_array("x", (4, 8), "i4")
    for key in (0, np.s_[1:3], np.s_[0, ...]):
        assert not np.shares_memory(x.view[key], x.view[key]) and not x.view[key].flags.writeable


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_running_out_of_memory_raises(store, run_python):
    store.create_array("x", data=np.arange(9, dtype="u1"))
    store.create_array("text", 8_000_000, str, fill_value="y" * 100)
    script = """
        import itertools, resource, numpy as np, pytest, chunkwell as cw
        store = cw.open("data.cw", "r+")
        x, text, rows = store.arrays["x"], store.arrays["text"], np.zeros(8_000_000, "i8")
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (256 << 20),) * 2)
        for call in (
            lambda: x[rows],
            lambda: x.__setitem__(rows, 1),
            lambda: text[:],
            lambda: store.nth_many(range(10**12)),
            lambda: store.nth_many(itertools.repeat(0)),
        ):
            with pytest.raises(MemoryError):
                call()
        print(x[0], x[3])
    """
    assert run_python(script) == "0 3\n"


# None of them would end within hours, or store a block.
ENDLESS = {
    "fill": lambda store, x: x.__setitem__(..., 0),
    "broadcast": lambda store, x: x.__setitem__(..., np.zeros(x.shape[1])),
    "append": lambda store, x: x.append(np.broadcast_to(0.0, x.shape)),
    "copy": lambda store, x: store.create_array("copy", data=x),
    "search": lambda store, x: 1 in x,
    "text": lambda store, x: store.create_array("text", 1 << 44, str).__setitem__(..., ""),
}


@pytest.mark.skipif(sys.platform == "win32", reason="needs an interval timer")
@pytest.mark.parametrize("call", ENDLESS)
def test_ctrl_c_stops_an_endless_call_and_changes_nothing(store, call, no_collection):
    x = store.create_array("x", (1 << 24, 1 << 20), "u1", codec="lz4")
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        with pytest.raises(KeyboardInterrupt):
            ENDLESS[call](store, x)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert len(x) == 1 << 24 and "copy" not in store.arrays
    store.write(timeout=0).abort()
