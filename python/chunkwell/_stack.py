"""Stacks samples field by field, into the same types that a batched read of records gives."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chunkwell import _fields
from chunkwell._columns import Struct
from chunkwell._dataset import Dataset
from chunkwell._dtypes import NULLABLE_TEXT, TEXT
from chunkwell._errors import InvalidError
from chunkwell._fields import Path
from chunkwell._forms import Fetched
from chunkwell._native import Buffers
from chunkwell._ragged import Ragged, masked
from chunkwell._record_dict import RAGGED, Record
from chunkwell._tensors import from_tensor

# From this size on, a row goes into its batch on the thread that made it, while it is in the cache.
_LARGE_BYTES = 16 << 10
_NUMBERS = frozenset("biufc")
_SCALARS = (bool, float, np.number, np.bool_)
_OWN_WAY = "or pass a function as collate"


@dataclass
class Stacker:
    """What the batches of a loader have in common."""

    buffers: Buffers
    ragged: set[str]
    """The fields that are ragged in every batch, whatever their rows' shapes."""

    def begin(self, data: Dataset, fetched: Fetched) -> "Stack":
        def describe(at: int) -> str:
            return data._describe(fetched.indices[at], fetched.epoch)

        has_ragged = any(isinstance(column, Ragged) for column in fetched.columns)
        return Stack(self, len(fetched.indices), describe, has_ragged)


class Stack:
    """One batch. Any thread may `place` its samples, and then one must `finish` it."""

    def __init__(
        self, stacker: Stacker, count: int, describe: Callable[[int], str], may_be_ragged: bool
    ) -> None:
        self._buffers, self._ragged = stacker.buffers, stacker.ragged
        self._count, self.describe, self._may_be_ragged = count, describe, may_be_ragged
        # For each large field, its array and the places that have been filled.
        self._arrays: dict[Path, tuple[NDArray[Any], list[int]]] = {}
        self._lock = threading.Lock()

    def place(self, items: list[Any], start: int, item_bytes: int) -> list[Any]:
        """The items from place `start` on, with their large arrays moved into the batch."""
        if self._may_be_ragged and start == 0:
            self._note_ragged(items[0], ())
        if item_bytes < _LARGE_BYTES:
            return items
        return [_fields.mapped(partial(self._place, at), it) for at, it in enumerate(items, start)]

    def _note_ragged(self, value: Any, path: Path) -> None:
        """A ragged column stays so if the transform has left it in its record."""
        for key in _fields.keys(value) or ():
            if isinstance(value, Record) and value._ways.get(key) == RAGGED:
                if key not in value._assigned:
                    self._ragged.add(_fields.name((*path, key)))
            else:
                self._note_ragged(value[key], (*path, key))

    def _place(self, at: int, value: Any, path: Path) -> Any:
        if not _is_array_like(type(value)) or _fields.name(path) in self._ragged:
            return value
        row = _as_row(value)
        if type(row) is not np.ndarray or row.nbytes < _LARGE_BYTES or row.dtype.hasobject:
            return row
        with self._lock:
            if path not in self._arrays:
                self._arrays[path] = self._empty(row.shape, np.result_type(row.dtype)), []
        array, filled = self._arrays[path]
        if (array.shape[1:], array.dtype) != (row.shape, row.dtype):
            return row
        array[at] = row
        filled.append(at)
        return array[at, ...]

    def _empty(self, row_shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        shape = self._count, *row_shape
        is_plain = not dtype.hasobject and dtype.itemsize > 0
        return self._buffers.empty(shape, dtype) if is_plain else np.empty(shape, dtype)

    def finish(self, values: Sequence[Any], path: Path = ()) -> Any:
        """The batch of these samples, or of their field at `path`."""
        array, filled = self._arrays.get(path, (None, ()))
        if len(filled) == self._count and _fields.name(path) not in self._ragged:
            return array
        kinds = set(map(type, values)) - {type(None)}
        if any(hasattr(kind, "keys") or issubclass(kind, tuple | list) for kind in kinds):
            found = [None if value is None else _fields.keys(value) for value in values]
            if any(keys is not None for keys in found):
                return self._nested(values, found, path)
        has_nulls = any(value is None for value in values)
        if kinds and all(issubclass(kind, str) for kind in kinds):
            text = NULLABLE_TEXT if has_nulls else TEXT
            return np.array(values, text)
        if kinds == {int}:
            return _integers(values, has_nulls)
        if len(kinds) == 1 and not has_nulls and issubclass(kinds.copy().pop(), _SCALARS):
            return np.array(values)
        rows = [_as_row(value) for value in values]
        if kinds and all(
            it is None or row is not None for it, row in zip(values, rows, strict=True)
        ):
            return self._rows(rows, path)
        if any(map(_fields.is_array, kinds)):
            traits = [
                None if it is None else "an array" if row is not None else type(it).__name__
                for it, row in zip(values, rows, strict=True)
            ]
            raise self._mismatch(path, traits, "is", "give every sample an array there")
        return _objects(values)

    def _nested(self, values: Sequence[Any], found: list[Any], path: Path) -> Any:
        like, keys = next(it for it in zip(values, found, strict=True) if it[1] is not None)
        if any(it is not None and own != keys for it, own in zip(values, found, strict=True)):
            traits = [
                None if it is None else "no fields" if own is None else f"fields {_listed(own)}"
                for it, own in zip(values, found, strict=True)
            ]
            raise self._mismatch(path, traits, "has", "give every sample the same fields")
        columns = ((key, [None if it is None else it[key] for it in values]) for key in keys)
        fields = [self.finish(column, (*path, key)) for key, column in columns]
        if isinstance(like, dict) and None in found:
            return Struct(zip(keys, fields, strict=True), np.array([it is None for it in found]))
        return _fields.rebuilt(like, fields)

    def _rows(self, rows: list[Any], path: Path) -> Any:
        """Stacks arrays, among which None is a null."""
        dtype, name = self._common_type(rows, path), _fields.name(path)
        shapes = [None if row is None else row.shape for row in rows]
        distinct = {shape for shape in shapes if shape is not None}
        is_masked = any(isinstance(row, np.ma.MaskedArray) for row in rows)
        if len(distinct) > 1 or (name in self._ragged and distinct != {()}):
            fits = len(set(map(len, distinct))) == 1 and not (is_masked or dtype.hasobject)
            if fits and (self._may_be_ragged or name in self._ragged):
                # It stays ragged in batches whose rows happen to be alike.
                self._ragged.add(name)
                return Ragged.from_rows(rows, dtype)
            if len(distinct) > 1:
                remedy = "make the shapes equal" + (f", pass ragged=[{name!r}]" if fits else "")
                raise self._mismatch(path, shapes, "has shape", remedy)
        [shape] = distinct
        if None in shapes or is_masked:
            nulls = np.ma.masked_array(np.zeros((self._count, *shape), dtype), True)
            for at, row in enumerate(rows):
                if row is not None:
                    nulls[at] = row
            return nulls
        if not shape:
            return np.array(rows, dtype)
        return np.stack(rows, out=self._empty(shape, dtype), casting="unsafe")

    def _common_type(self, rows: list[Any], path: Path) -> np.dtype[Any]:
        """The type that holds every row exactly. An empty or masked one has no say."""
        types = [
            None if it is None or it is np.ma.masked or not it.size else it.dtype for it in rows
        ]
        distinct = {it for it in types if it is not None}
        if not distinct:
            return np.result_type(next(row.dtype for row in rows if row is not None))
        kinds = {dtype.kind for dtype in distinct}
        if len(distinct) == 1 or kinds <= _NUMBERS or (len(kinds) == 1 and kinds != {"V"}):
            common = np.result_type(*distinct)
            may_round = common.kind in "fc" and not kinds.isdisjoint("iu")
            if not (may_round and any(it is not None and _is_rounded(it, common) for it in rows)):
                return common
        raise self._mismatch(path, types, "has type", "give every sample the same type there")

    def _mismatch(
        self, path: Path, traits: Sequence[Hashable], verb: str, remedy: str
    ) -> InvalidError:
        """Names the first sample that is unlike most."""
        places = [at for at, trait in enumerate(traits) if trait is not None]
        [(usual, _)] = Counter(traits[at] for at in places).most_common(1)
        odd = next((at for at in places if traits[at] != usual), places[0])
        like = next(at for at in places if traits[at] == usual)
        field = f"the field {_fields.name(path)!r}" if path else "the batch"
        return InvalidError(
            f"cannot stack {field}: {self.describe(odd)} {verb} {traits[odd]}, and "
            f"{self.describe(like)} {verb} {usual}; {remedy}, {_OWN_WAY}"
        )


def as_stacked(batch: Any) -> Any:
    """A batch that was read field by field, with the values of its tables in arrays too."""
    return _fields.mapped(lambda it, _: _objects(it) if isinstance(it, list) else it, batch)


def _objects(values: Sequence[Any]) -> NDArray[np.object_]:
    return np.fromiter(values, object, len(values))


def _integers(values: Sequence[int | None], has_nulls: bool) -> NDArray[Any]:
    """Python's integers. NumPy would take large and small ones together for floats."""
    for dtype in np.int64, np.uint64:
        with suppress(OverflowError):
            array = np.array([it or 0 for it in values] if has_nulls else values, dtype)
            return masked(array, np.array([it is None for it in values])) if has_nulls else array
    return _objects(values)


def _is_array_like(kind: type) -> bool:
    """Also an image of Pillow's."""
    has_interface = hasattr(kind, "__array_interface__") and not issubclass(kind, np.generic)
    return has_interface or _fields.is_array(kind)


def _as_row(value: Any) -> Any:
    """`value` as an array, or None if it is text, bytes, a null or some other object."""
    if isinstance(value, np.ndarray):
        return value
    if _fields.is_array(type(value)):
        return from_tensor(value)
    if isinstance(value, str | bytes):
        return None
    if isinstance(value, np.generic) or _is_array_like(type(value)):
        return np.asarray(value)
    if not isinstance(value, int | float | complex | list):
        return None
    try:
        row = np.asarray(value)
    except ValueError:  # Lists of lists of unequal lengths.
        return None
    is_rounded = row.dtype.kind == "f" and (abs(row) >= 2**53).any() and row.tolist() != value
    return row if row.dtype.kind in _NUMBERS and not is_rounded else None


def _is_rounded(row: NDArray[Any], common: np.dtype[Any]) -> bool:
    return row.dtype.kind in "iu" and row.astype(common).tolist() != row.tolist()


def _listed(keys: Any) -> list[Any]:
    return list(keys) if isinstance(keys, range) else sorted(keys, key=str)
