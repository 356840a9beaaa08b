"""Hands batches over as PyTorch tensors on a device. Only a loader with a device imports PyTorch.

To a GPU, a worker copies from pinned memory on the loader's own stream, and waits for the copy.
So no buffer is reused under a copy, and a batch needs no further wait on the consumer's stream.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chunkwell import _fields
from chunkwell._errors import InvalidError, UnsupportedError
from chunkwell._ragged import Ragged
from chunkwell._ragged_tensors import RaggedTensors


def checked(device: Any) -> Any:
    """The `torch.device` that `device` names, if tensors can be put there."""
    try:
        import torch
    except ImportError:
        raise UnsupportedError("device= gives PyTorch tensors; install torch") from None
    try:
        found = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise InvalidError(f"{device!r} is not a device: {error}") from None
    if found.type == "cuda" and (found.index or 0) >= (count := torch.cuda.device_count()):
        raise UnsupportedError(f"cannot use {found}: PyTorch sees {count} CUDA devices")
    return found


def current(device: Any) -> Any:
    """`device` with its index: "cuda" is the GPU of the calling thread, not of the workers."""
    import torch

    if device.type == "cuda" and device.index is None:
        return torch.device("cuda", torch.cuda.current_device())
    return device


class Device:
    """One device, and for a GPU the stream on which batches go there."""

    def __init__(self, device: Any) -> None:
        import torch

        self._torch, self.device = torch, device
        self.stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def enter_thread(self) -> None:
        """Else a thread would set up GPU 0 for itself, on every rank."""
        if self.stream is not None:
            self._torch.cuda.set_device(self.device)

    def pinned(self, size: int) -> NDArray[np.uint8]:
        """Fresh memory that the GPU can copy from while the CPU goes on."""
        memory = self._torch.empty(size, dtype=self._torch.uint8, device="cpu", pin_memory=True)
        return memory.numpy()  # type: ignore[no-any-return]

    def send(self, batch: Any) -> tuple[Any, list[Any]]:
        """`batch` with tensors for its arrays of numbers, and the copies that were made for it."""
        copies: list[Any] = []

        def convert(value: Any, path: _fields.Path) -> Any:
            if isinstance(value, RaggedTensors) or (isinstance(value, Ragged) and _fits(value)):
                return RaggedTensors.of(value, lambda part: convert(part, path))
            if isinstance(value, np.ndarray):
                value = self._tensor(value, path)
            if not isinstance(value, self._torch.Tensor):
                return value.to(self.device) if callable(getattr(value, "to", None)) else value
            if self.stream is None or value.device.type != "cpu":
                return value.to(self.device)
            with self._torch.cuda.stream(self.stream):
                # `pin_memory` copies only what does not lie in pinned memory already.
                copies.append(value.pin_memory().to(self.device, non_blocking=True))
            return copies[-1]

        try:
            return _fields.mapped(convert, batch), copies
        finally:
            if copies:
                # PyTorch guards only its own pinned memory, so `batch` holds ours until here.
                done = self._torch.cuda.Event(blocking=True)
                done.record(self.stream)
                done.synchronize()

    def hand_over(self, copies: Sequence[Any]) -> None:
        """Keeps the copies' memory from later copies until the caller's stream is done with it."""
        for tensor in copies:
            tensor.record_stream(self._torch.cuda.current_stream(self.device))

    def _tensor(self, array: NDArray[Any], path: _fields.Path) -> Any:
        """A tensor that shares the array's memory. Text, bytes and other objects become lists."""
        if array.dtype.kind in "OTUS":
            return array.tolist()
        if not _fits(array):
            return array
        if np.ma.is_masked(array):
            field = f"the field {_fields.name(path)!r}" if path else "the batch"
            raise InvalidError(f"{field} has nulls, and a tensor cannot; fill them in a transform")
        array = np.require(np.ma.getdata(array), array.dtype.newbyteorder("="), ("C", "W", "E"))
        if array.dtype.name == "bfloat16":
            return self._torch.from_numpy(array.view(np.int16)).view(self._torch.bfloat16)
        return self._torch.from_numpy(array)


def _fits(array: NDArray[Any] | Ragged) -> bool:
    """Whether a tensor can hold such elements."""
    return array.dtype.kind in "biufc" or array.dtype.name == "bfloat16"
