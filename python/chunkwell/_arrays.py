"""The arrays of a store by path, their groups, and the making of new ones."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import accumulate
from typing import Any, Never

import numpy as np
from numpy.typing import DTypeLike

from chunkwell import _dtypes, _packed
from chunkwell._access import all_or_nothing, writing
from chunkwell._array import Array
from chunkwell._attributes import Attributes, to_json
from chunkwell._casts import Caster, infer
from chunkwell._display import line, listed
from chunkwell._errors import Error, InvalidError, NotFoundError, WrongTypeError
from chunkwell._indexing import Plan, broadcast
from chunkwell._layout import Shape, to_layout, to_shape
from chunkwell._native import Source, Tree
from chunkwell._ragged import Ragged
from chunkwell._writes import assign, readable


class Arrays(Mapping[str, Array]):
    """The arrays of a store, by "/"-separated path. The parts before an array's name are groups.

    It is `store.arrays`, a mapping to each `Array`. `del store.arrays[path]` deletes one.
    """

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, source: Source) -> None:
        self._source = source

    def __repr__(self) -> str:
        return line("chunkwell.Arrays", lambda: f" {listed(list(self)) or '(none)'}")

    def __getitem__(self, path: str) -> Array:
        return Array(self._source, path)

    def __contains__(self, path: object) -> bool:
        return isinstance(path, str) and Tree(self._source).kind(path) == "array"

    def __iter__(self) -> Iterator[str]:
        return iter(Tree(self._source).array_names())

    def __len__(self) -> int:
        return len(Tree(self._source).array_names())

    def __setitem__(self, path: str, data: Never) -> None:
        raise WrongTypeError(
            f"use create_array({path!r}, data=...) to make an array, "
            f"or arrays[{path!r}][...] = data to fill one"
        )

    def __delitem__(self, path: str) -> None:
        if not Tree(self._source).drop_array(path):
            raise NotFoundError(path)

    def rename(self, old: str, new: str) -> None:
        """Move an array, or a group with all that is in it, without copying data."""
        Tree(self._source).rename(old, new)

    def groups(self) -> list[str]:
        """The paths of the groups, sorted."""
        return Tree(self._source).group_names()

    def create_group(self, path: str) -> None:
        """Create a group and its parents, unless they exist. Creating an array does so too."""
        Tree(self._source).create_group(path)

    def drop_group(self, path: str) -> None:
        """Delete a group with all that is in it."""
        if not Tree(self._source).drop_group(path):
            raise NotFoundError(path)

    def attrs(self, path: str) -> Attributes:
        """The attributes of a group or an array."""
        if Tree(self._source).kind(path) is None:
            raise NotFoundError(path)
        return Attributes(self._source, path)


def create_array(
    source: Source,
    path: str,
    shape: Shape | None,
    dtype: DTypeLike | None,
    data: Any,
    storage: dict[str, Any],
    attrs: Mapping[str, Any] | None,
    overwrite: bool,
    packed: bool = False,
) -> Array:
    """Does the work of `Root.create_array`, checking all it can before it changes anything."""
    if data is None and shape is None:
        raise WrongTypeError("create_array needs a shape or data")
    json = None if attrs is None else to_json(dict(attrs))
    is_ragged = isinstance(shape, tuple | list) and None in shape
    is_packed = isinstance(data, Ragged) or (isinstance(data, Array) and data.packed)
    if packed or is_ragged or is_packed or (isinstance(dtype, str) and dtype == "json"):
        data, layout = _plan_packed(path, shape, dtype, data, storage, packed)
        with writing(source) as txn:
            _create_packed(txn, path, layout, json, overwrite, data)
        return Array(source, path)
    if data is None and json is None and not overwrite:
        name = _dtypes.to_name("float64" if dtype is None else dtype)
        Tree(source).create_array(path, to_layout(path, name, to_shape("shape", shape), **storage))
        return Array(source, path)
    with readable(data, source, path) as data:
        if data is not None and dtype is None:
            data, name = infer(data)
        else:
            name = _dtypes.to_name("float64" if dtype is None else dtype)
        caster = Caster(_dtypes.to_numpy(name), path)
        values = None if data is None else caster.prepare(data)
        lengths = values.shape if values is not None and shape is None else to_shape("shape", shape)
        if values is not None and values.shape != lengths:
            broadcast(np.broadcast_to(0, values.shape), lengths)
        layout = to_layout(path, name, lengths, **storage)

        with writing(source) as txn:
            tree = Tree(txn)
            if overwrite and tree.kind(path) == "array":
                _replace(tree, path, layout)
            else:
                tree.create_array(path, layout)
            with all_or_nothing(txn):
                if json is not None:
                    tree.set_attributes(path, json)
                if values is not None:
                    assign(Array(txn, path), Plan((), lengths), values, caster)
    return Array(source, path)


def _plan_packed(
    path: str, shape: Any, dtype: Any, data: Any, storage: dict[str, Any], packed: bool
) -> tuple[Any, dict[str, Any]]:
    """The rows of a new packed array, and its layout before they are appended."""
    given = None if shape is None else tuple(shape) if np.iterable(shape) else (shape,)
    if given == ():
        raise InvalidError("an array without axes has no rows to pack")
    if given is not None and given[0] is None and data is None:
        raise InvalidError("the first axis cannot be None; give it the length 0, and append")
    has_nulls, row_shape = False, given[1:] if given else ()
    if data is None:
        name = _dtypes.to_name("float64" if dtype is None else dtype, nullable=True)
    else:
        data, found, name, has_nulls = _packed.describe(data, dtype)
        row_shape = found if given is None else row_shape
        if given and given[0] not in (None, 0, len(data)):
            raise InvalidError(f"the shape has {given[0]} rows, but the data has {len(data)}")
    rows = given[0] if given and data is None else 0
    lengths = to_shape("shape", (rows, *(0 if n is None else n for n in row_shape)))
    row_shape = tuple(
        None if n is None else it for n, it in zip(row_shape, lengths[1:], strict=True)
    )
    nullable = packed or has_nulls or name == "json"
    return data, to_layout(path, name, lengths, **storage, row_shape=row_shape, nullable=nullable)


def _create_packed(
    txn: Source, path: str, layout: dict[str, Any], json: str | None, overwrite: bool, data: Any
) -> None:
    """Makes a packed array. If its rows are refused, whatever was at `path` is put back."""
    tree, aside = Tree(txn), os.urandom(16).hex()
    parents = ["/".join(parts) for parts in accumulate([it] for it in path.strip("/").split("/"))]
    new_group = next((it for it in parents[:-1] if tree.kind(it) is None), None)
    if replaces := overwrite and tree.kind(path) == "array":
        tree.rename(path, aside)
        if isinstance(data, Array) and (data._source, data.name) == (txn, path.strip("/")):
            data = Array(txn, aside)
    is_made = False
    try:
        tree.create_array(path, layout)
        is_made = True
        if json is not None:
            tree.set_attributes(path, json)
        if data is not None:
            _packed.append(txn, path, data)
    except BaseException:
        with suppress(Error), all_or_nothing(txn):
            if is_made:
                tree.drop_array(path)
            if is_made and new_group:
                tree.drop_group(new_group)
            if replaces:
                tree.rename(aside, path)
        raise
    if replaces:
        tree.drop_array(aside)


def _replace(tree: Tree, path: str, layout: dict[str, Any]) -> None:
    """Sets the old array aside first, so that it is kept if the new one is refused."""
    aside = os.urandom(16).hex()
    tree.rename(path, aside)
    try:
        tree.create_array(path, layout)
    finally:
        if tree.kind(path) is None:
            tree.rename(aside, path)
        else:
            tree.drop_array(aside)
