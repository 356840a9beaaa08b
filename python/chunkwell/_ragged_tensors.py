"""Rows that differ in length, as PyTorch tensors. Only a loader with a device makes them."""

import sys
from collections.abc import Callable
from typing import Any, Self, SupportsIndex

import numpy as np

from chunkwell._casts import Caster
from chunkwell._dtypes import to_numpy
from chunkwell._errors import InvalidError
from chunkwell._indexing import row_numbers
from chunkwell._ragged import Ragged


class RaggedTensors(Ragged):
    """A `Ragged` whose `values`, `offsets`, `shapes` and `nulls` are tensors on one device.

    It also knows its rows' places on the host, so that no call waits for the device.
    """

    __slots__ = ("_layout",)

    values: Any
    _layout: Ragged

    @classmethod
    def of(cls, rows: Ragged, convert: Callable[[Any], Any]) -> Self:
        """`rows`, with each of its arrays converted."""
        parts = rows.values, rows.offsets, rows.shapes, rows.nulls
        values, offsets, shapes, nulls = (None if it is None else convert(it) for it in parts)
        batch = cls._of(values, offsets, shapes, nulls, rows.row_shape)
        if isinstance(rows, cls):
            batch._layout = rows._layout
        else:
            hollow = np.broadcast_to(np.False_, rows.values.shape)
            batch._layout = Ragged._of(hollow, *parts[1:], rows.row_shape)
        return batch

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), (None, {"_layout": self._layout})

    def __getitem__(self, key: Any) -> Any:
        rows = row_numbers(key, len(self))
        if isinstance(rows, int):
            return self._row(rows)
        places = self._places()[rows]
        batch = self.of(places, self._here)
        batch.values = self._bits()[batch.values].view(self.dtype)
        return batch

    def to(self, *args: Any, **options: Any) -> Self:
        """The batch after `Tensor.to` of its values. Trainers move a batch with this."""
        values = self.values.to(*args, **options)
        return self.of(self, lambda it: values if it is self.values else it.to(values.device))

    def padded(
        self, value: Any = 0, length: SupportsIndex | None = None, *, truncate: bool = False
    ) -> Any:
        """One tensor of all rows, with `value` after each. A null is refused."""
        torch, layout = sys.modules["torch"], self._layout
        if layout.nulls is not None and layout.nulls.any():
            raise InvalidError(f"row {layout.nulls.argmax()} is null, and a tensor cannot be")
        if self.shapes is None:
            steps = torch.arange(layout._padded_length(length, truncate), device=self.values.device)
            places = torch.where(steps < self.lengths[:, None], self.offsets[:-1, None] + steps, -1)
        else:
            places = self._here(self._places().padded(-1, length, truncate=truncate))
        name = str(self.dtype).removeprefix("torch.")
        filler = Caster(to_numpy(name), "", strict=True).cast(value).item()
        last = torch.full((1,), filler, dtype=self.dtype, device=self.values.device)
        bits = self._bits()
        return torch.cat([bits, last.view(bits.dtype)])[places].view(self.dtype)

    def _row(self, index: int) -> Any:
        if (hollow := self._layout._row(index)) is None:
            return None
        return self.values[int(self._layout.offsets[index]) :][: hollow.size].reshape(hollow.shape)

    def _places(self) -> Ragged:
        """The same rows on the host, with the place of each value for its value."""
        it = self._layout
        return Ragged._of(np.arange(len(it.values)), it.offsets, it.shapes, it.nulls, it.row_shape)

    def _here(self, array: Any) -> Any:
        return sys.modules["torch"].tensor(array, device=self.values.device)

    def _bits(self) -> Any:
        """The values as signed integers if they are unsigned, for which PyTorch has few kernels."""
        name = str(self.dtype).removeprefix("torch.")
        return self.values.view(getattr(sys.modules["torch"], name.removeprefix("u")))
