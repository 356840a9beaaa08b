"""Batches as tensors: on the CPU, on a stand-in for a GPU, and on a GPU where there is one."""

import contextlib
import threading
import types
from copy import deepcopy

import numpy as np
import pytest

import chunkwell as cw

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NO_GPU)]
ROWS = np.arange(60, dtype="i4").repeat(5000).reshape(60, -1)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("transform", [None, dict])
def test_numbers_become_tensors_and_text_becomes_lists(store, device, transform):
    columns = {
        "half": np.array([1.5, 3e38], "f4").astype(pytest.importorskip("ml_dtypes").bfloat16),
        "flag": np.array([True, False]),
        "tokens": [np.array([1, 2], "u2"), np.array([3], "u2")],
        "name": ["a", None],
        "blob": [b"x", b""],
        "day": np.array([1, 2], "M8[D]"),
    }
    [batch] = cw.Loader(cw.Dataset(store.create_records("r", columns), transform), 2, device=device)
    tokens = batch["tokens"]
    assert {it.device.type for it in (batch["half"], tokens.values, tokens.offsets)} == {device}
    assert torch.equal(batch["half"].cpu(), torch.tensor([1.5, 3e38], dtype=torch.bfloat16))
    assert batch["flag"].tolist() == [True, False] and tokens.values.dtype == torch.uint16
    assert [row.tolist() for row in tokens] == [[1, 2], [3]] and tokens[-1].tolist() == [3]
    assert tokens.padded(9).tolist() == [[1, 2], [3, 9]] and tokens.padded().device.type == device
    assert (batch["name"], batch["blob"]) == (["a", None], [b"x", b""])
    assert batch["day"].dtype == "M8[D]"


@pytest.mark.parametrize("device", DEVICES)
def test_what_a_function_collates_goes_to_the_device_too(store, device):
    def collate(rows):
        frozen = np.broadcast_to(np.array(7, ">i2"), 2)
        return {"x": [torch.tensor(rows), np.array(rows)[::-1]], "more": (frozen, "text", 3)}

    data = cw.Dataset(store.create_array("x", data=[1, 2]))
    [batch] = cw.Loader(data, 2, collate=collate, device=torch.device(device))
    tensors = [*batch["x"], batch["more"][0]]
    assert [it.tolist() for it in tensors] == [[1, 2], [2, 1], [7, 7]]
    assert {it.device.type for it in tensors} == {device} and batch["more"][1:] == ("text", 3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("transform", [None, np.copy])
def test_a_tensor_is_never_overwritten_while_it_is_held_or_worked_on(store, device, transform):
    data = cw.Dataset(store.create_array("x", data=ROWS), transform)
    loader, held, sums = cw.Loader(data, 2, threads=4, device=device), [], []
    for step, batch in enumerate(loader):
        if device == "cuda":
            torch.cuda._sleep(10_000_000)  # So that the stream lags behind the loop.
        sums.append(batch.sum(1))
        held += [torch.utils.dlpack.to_dlpack(batch[1])] if step % 5 == 0 else []
    assert torch.cat(sums).tolist() == ROWS.sum(1).tolist()
    assert [torch.from_dlpack(it).unique().item() for it in held] == list(range(1, 60, 10))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("row_shape", [(), (2,)])
def test_ragged_tensors_behave_as_ragged_arrays_do(store, device, row_shape):
    rows = [np.full((i % 4, *row_shape), 60_000 + i, "u2") for i in range(5)]
    x = store.create_array("x", shape=(0, None, *row_shape), dtype="u2", packed=True)
    x.append([*rows, None])
    tensors, with_null = cw.Loader(cw.Dataset(x), 5, device=device)
    for use in (
        lambda it: it,
        lambda it: it[1:4],
        lambda it: it[[4, 3, 3]].padded(65_535),
        lambda it: it[:1].padded(1, 2),
        lambda it: it.padded(7, 2, truncate=True),
        lambda it: it.lengths,
        lambda it: deepcopy(it)[3],
    ):
        assert use(tensors).tolist() == use(x[:5]).tolist()
    assert tensors.to("cpu", torch.int64).padded(-100)[0].unique().tolist() == [-100]
    assert with_null.tolist() == [None]
    for refused in with_null.padded, lambda: tensors.padded(-1), lambda: tensors.padded(0, 2):
        with pytest.raises((cw.InvalidError, OverflowError)):
            refused()


def test_nulls_and_devices_that_do_not_exist_are_refused(store):
    data = cw.Dataset(store.create_records("r", {"label": [1, 2, None]}))
    batches = iter(cw.Loader(data, 2, device="cpu"))
    assert next(batches)["label"].tolist() == [1, 2]
    with pytest.raises(cw.InvalidError, match="'label' has nulls"):
        next(batches)
    with pytest.raises(cw.InvalidError, match="not a device"):
        cw.Loader(data, device="gpu")
    with pytest.raises(cw.UnsupportedError, match="CUDA devices"):
        cw.Loader(data, device="cuda:99")


@pytest.fixture
def gpu(monkeypatch):
    """Stands in for CUDA. A copy happens as late as CUDA allows: when someone waits for it."""
    gpu = types.SimpleNamespace(pinned=[], staged=0, streams=[], local=threading.local())
    empty, lock = torch.empty, threading.Lock()

    class Stream:
        def __init__(self, device):
            self.device, self.waiting = device, []
            gpu.streams.append(self)

    class Event:
        def __init__(self, blocking):
            pass

        def record(self, stream):
            self.copies = list(stream.waiting)

        def synchronize(self):
            with lock:
                for copy in self.copies:
                    if copy.source is not None:
                        copy.values, copy.source = copy.source.copy(), None

    @contextlib.contextmanager
    def on(stream):
        gpu.local.stream = stream
        yield
        del gpu.local.stream

    def pinned_empty(size, *, pin_memory, **options):
        assert pin_memory and gpu.local.device == torch.device("cuda:1")
        gpu.pinned.append(empty(size, **options))
        return gpu.pinned[-1]

    def pinned_bytes(tensor):
        """A view that does not keep the loader's buffer from being reused."""
        for memory in gpu.pinned:
            if memory.data_ptr() == tensor.data_ptr():
                return memory.numpy()[: tensor.nbytes]

    def pin_memory(tensor):
        if pinned_bytes(tensor) is not None:
            return tensor
        gpu.staged += 1
        memory = pinned_empty(tensor.nbytes, pin_memory=True, dtype=torch.uint8)
        return memory.view(tensor.dtype).view(tensor.shape).copy_(tensor)

    def to(tensor, device, non_blocking):
        assert non_blocking and device == gpu.local.stream.device == gpu.local.device
        source = pinned_bytes(tensor).view(tensor.numpy().dtype).reshape(tensor.shape)
        copy = types.SimpleNamespace(source=source, users=[])
        copy.record_stream = copy.users.append
        gpu.local.stream.waiting.append(copy)
        return copy

    cuda = {
        "Stream": Stream,
        "Event": Event,
        "stream": on,
        "device_count": lambda: 2,
        "current_device": lambda: int(threading.current_thread() is threading.main_thread()),
        "set_device": lambda device: setattr(gpu.local, "device", device),
        "current_stream": lambda device: (threading.current_thread(), device),
    }
    for name, value in cuda.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(torch, "empty", pinned_empty)
    monkeypatch.setattr(torch.Tensor, "pin_memory", pin_memory)
    monkeypatch.setattr(torch.Tensor, "to", to)
    return gpu


@pytest.mark.parametrize(
    ("transform", "collate"), [(None, True), (np.copy, True), (None, np.stack)]
)
def test_copies_to_a_gpu_come_from_reused_pinned_memory_on_one_stream(
    store, gpu, transform, collate
):
    data = cw.Dataset(store.create_array("x", data=ROWS), transform)
    loader = cw.Loader(data, 2, threads=3, collate=collate, device="cuda")
    for _ in range(2):
        for rows, batch in zip(np.split(ROWS, 30), loader, strict=True):
            assert np.array_equal(batch.values, rows)
            assert batch.users == [(threading.main_thread(), torch.device("cuda:1"))]
    assert len(gpu.streams) == 1 and gpu.staged == (0 if collate is True else 60)
    assert len(gpu.pinned) - gpu.staged <= 7
