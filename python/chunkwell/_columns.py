"""The values of one field in some rows, turned into the bytes of a column of some type."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from chunkwell import _dtypes, _json
from chunkwell._errors import Error
from chunkwell._exact import MisfitError, exact_array, exact_cast, is_untyped, uniform_array
from chunkwell._ragged import Ragged, RowShape
from chunkwell._rows import items, null_rows


class Struct(dict[str, Any]):
    """Some rows of a struct, field by field. `nulls` is true where the struct itself is null."""

    def __init__(self, fields: Any = (), nulls: Any = None) -> None:
        super().__init__(fields)
        self.nulls = nulls


Values: TypeAlias = list[Any] | NDArray[Any] | Ragged | Struct
"""An array here holds plain data, and if it is masked then by whole rows."""


class Column(NamedTuple):
    """What the native code appends."""

    dtype: str
    row_shape: RowShape
    data: bytes | list[Any]
    """All the rows' bytes, or for each row its `bytes`, `str` or None."""
    lengths: Sequence[int] = ()
    """For each row, those of the ragged axes if there are several."""


def listed(values: Any, length: int) -> list[Any]:
    """The value of each row, also of a batch that was read."""
    if not isinstance(values, dict):
        return values if isinstance(values, list) else items(values)
    fields = zip(*(listed(field, length) for field in values.values()), strict=True)
    rows = [dict(zip(values, row, strict=True)) for row in (fields if values else [()] * length)]
    if not isinstance(values, Struct) or values.nulls is None:
        return rows
    return [None if null else row for row, null in zip(rows, values.nulls, strict=True)]


def field_names(rows: Sequence[Any]) -> list[str]:
    """The keys of any of `rows`, which must be dicts with `str` keys, or None."""
    for kind in set(map(type, rows)):
        if not issubclass(kind, Mapping | None):
            raise MisfitError(kind.__name__, list(map(type, rows)).index(kind))
    names = list(dict.fromkeys(chain.from_iterable(filter(None, rows))))
    for name in names:
        if not isinstance(name, str) or not (name.isascii() or _is_text(name)):
            row = next(i for i, row in enumerate(rows) if row and name in row)
            raise MisfitError(f"a dict with the key {name!r}", row)
    return names


def to_struct(rows: Sequence[Any], names: Sequence[str]) -> Struct:
    """The fields of `rows`, with None where one is absent."""
    nulls = [row is None for row in rows]
    rows = [row or {} for row in rows]
    return Struct({name: [row.get(name) for row in rows] for name in names}, nulls)


def _is_text(text: str) -> bool:
    """Whether UTF-8 can hold it, which it cannot a lone surrogate."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def text_column(rows: list[Any]) -> Column:
    """A column of `str`."""
    for row, value in enumerate(rows):
        if isinstance(value, str):
            if not (value.isascii() or _is_text(value)):
                raise MisfitError("text with a surrogate", row)
        elif value is not None:
            raise MisfitError(type(value).__name__, row)
    return Column("text", (), rows)


def bytes_column(rows: list[Any]) -> Column:
    """A column of `bytes`."""
    for row, value in enumerate(rows):
        if not isinstance(value, bytes | bytearray | memoryview | None):
            raise MisfitError(type(value).__name__, row)
    return Column("bytes", (), [None if value is None else bytes(value) for value in rows])


def json_column(rows: list[Any]) -> Column:
    """A column of anything that `_json` keeps."""
    texts: list[str | None] = []
    try:
        for value in rows:
            texts.append(None if value is None else _json.dumps(value))
    except Error as error:
        raise MisfitError(str(error), len(texts)) from None
    return Column("json", (), texts)


class Numbers:
    """Rows of plain data, as arrays whose first axis runs over some of those that are not null."""

    def __init__(self, values: Values, length: int, target: np.dtype[Any] | None = None) -> None:
        """`target` is the type that they must get, if that is known."""
        strings = target is not None and target.kind in "SU"
        self._length, self._declared = length, None
        self._rows: Sequence[int] = range(length)
        self._blocks: list[NDArray[Any]] = []
        if isinstance(values, np.ndarray):
            if isinstance(values, np.ma.MaskedArray):
                self._rows = np.flatnonzero(~null_rows(values)).tolist()
                values = values.data[self._rows]
            self._blocks = [exact_array(values)]
            return
        if isinstance(values, Ragged):
            self._declared = values.row_shape
            no_rows = np.empty((0, *(n or 0 for n in values.row_shape)), values.dtype)
            self._blocks = [exact_array(no_rows)]
        rows = listed(values, length)
        self._rows = [row for row, value in enumerate(rows) if value is not None]
        present = [rows[row] for row in self._rows]
        if (
            array := uniform_array(present, mixes=target is None or target.kind == "f")
        ) is not None:
            self._blocks.append(array)
            return
        for row in self._rows:
            try:
                self._blocks.append(exact_array(rows[row], strings=strings)[None])
            except MisfitError as misfit:
                raise MisfitError(misfit.reason, row) from None

    def dtypes(self) -> set[np.dtype[Any]]:
        """The types that the values came in."""
        return {block.dtype for block in self._blocks if not is_untyped(block)}

    def column(
        self, dtype: np.dtype[Any], like: RowShape | None, *, rounds: bool = False
    ) -> Column:
        """The rows as `dtype`. `like` is the shape of the rows before them, if there are any."""
        typed = (block.shape[1:] for block in self._blocks if not is_untyped(block))
        like = next(typed) if like is None else like
        blocks, done = [], 0
        for block in self._blocks:
            try:
                if is_untyped(block):
                    # An empty list has as many axes as the other rows.
                    block = block.reshape(
                        block.shape + tuple(n or 0 for n in like[block.ndim - 1 :])
                    )
                if block.ndim - 1 != len(like):
                    raise MisfitError(f"a value of shape {block.shape[1:]}")
                blocks.append(exact_cast(block, dtype, rounds=rounds))
            except MisfitError as misfit:
                row = self._rows[done + misfit.row] if done < len(self._rows) else 0
                raise MisfitError(misfit.reason, row) from None
            done += len(block)
        return self._packed(blocks, _dtypes.to_name(dtype))

    def _packed(self, blocks: list[NDArray[Any]], dtype: str) -> Column:
        axes = zip(*{block.shape[1:] for block in blocks}, strict=True)
        row_shape = self._declared or tuple(it[0] if len(set(it)) == 1 else None for it in axes)
        if None in row_shape:
            # A row's lengths follow from its bytes, which an axis that is always empty would hide.
            row_shape = tuple(length or None for length in row_shape)
        elif len(self._rows) == self._length:
            return Column(dtype, row_shape, b"".join(block.tobytes() for block in blocks))
        data: list[bytes | None] = [None] * self._length
        ragged = [axis for axis, length in enumerate(row_shape, 1) if length is None]
        ragged = ragged if len(ragged) > 1 else []
        lengths, rows = [0] * (len(ragged) * self._length), iter(self._rows)
        for block in filter(len, blocks):
            raw, size = block.tobytes(), block.nbytes // len(block)
            shape = [block.shape[axis] for axis in ragged]
            for i, row in zip(range(len(block)), rows, strict=False):
                data[row] = raw[i * size : (i + 1) * size]
                lengths[row * len(ragged) : (row + 1) * len(ragged)] = shape
        return Column(dtype, row_shape, data, lengths)
