"""Walks the groups of an HDF5 file. No link is ever followed out of it, or round in a circle."""

import os
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import h5py

from chunkwell._errors import InvalidError
from chunkwell._native import escape_name

MAX_SOFT_LINKS = 16
"""That one name may lead through. It is also HDF5's own limit."""
MAX_REPEATS = 10_000
"""How often links may lead to objects that were met before, beyond once for each object."""
MAX_GROWTH = 100
"""How many times the file's size those repeats may add, once they add more than 1 GiB."""


class SkippedError(Exception):
    """Why something is left out."""


class Targets:
    """Finds what references refer to. HDF5 would search the whole file for each."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def path(self, reference: Any) -> str | None:
        """The path in the file of the object that is referred to, or None if there is none."""
        try:
            target = h5py.h5r.dereference(reference, self._file.id)
        except (KeyError, ValueError, OSError):
            return None
        return None if target is None else self._paths.get(h5py.h5o.get_info(target).addr)

    @cached_property
    def _paths(self) -> dict[int, str]:
        paths = {h5py.h5o.get_info(self._file.id).addr: "/"}

        def note(name: bytes, info: Any) -> None:
            paths[info.addr] = "/" + "/".join(map(_part, name.split(b"/")))

        h5py.h5o.visit(self._file.id, note, info=True)
        return paths


def walk(file: Any, skip: Callable[[str, str], object]) -> Iterator[tuple[str, Any]]:
    """Each group and dataset, the root first, with its path. An object comes once for each name."""
    seen, repeats, repeated_bytes = set(), 0, 0
    most_bytes = max(MAX_GROWTH * os.path.getsize(file.filename), 1 << 30)
    root = file["/"]
    yield "", root
    stack = [("", root, iter(root.id), _identity(root))]
    while stack:
        parent, group, names, _ = stack[-1]
        if (name := next(names, None)) is None:
            stack.pop()
            continue
        path = f"{parent}/{_part(name)}".lstrip("/")
        try:
            node = _follow(group, name, iter(range(MAX_SOFT_LINKS)))
            identity = _identity(node)
            _check(node, any(identity == outer[3] for outer in stack))
        except SkippedError as reason:
            skip(path, str(reason))
            continue
        if identity in seen:
            repeats += 1
            repeated_bytes += node.id.get_storage_size() if isinstance(node, h5py.Dataset) else 0
        seen.add(identity)
        if repeats > MAX_REPEATS + len(seen) or repeated_bytes > most_bytes:
            raise InvalidError(
                f"links repeat too much of the file, as at {path!r}: the limits are "
                f"{MAX_REPEATS:,} more repeats than objects, and {MAX_GROWTH} times its size"
            )
        yield path, node
        if isinstance(node, h5py.Group):
            stack.append((path, node, iter(node.id), identity))


def _identity(node: Any) -> Any:
    return h5py.h5g.get_objinfo(node.id).objno


def _part(name: bytes) -> str:
    """A link's name as a part of a path. `..` and what is not UTF-8 are percent-encoded."""
    try:
        return escape_name("..") if name == b".." else name.decode()
    except UnicodeDecodeError:
        return "".join(chr(b) if b < 128 and b != ord("%") else f"%{b:02X}" for b in name)


def _follow(group: Any, name: bytes, budget: Iterator[int]) -> Any:
    """The object that a link leads to. HDF5 would open any file that lies on the way."""
    kind = group.id.links.get_info(name).type
    if kind == h5py.h5l.TYPE_HARD:
        return group[name]
    if kind != h5py.h5l.TYPE_SOFT:
        raise SkippedError("it is a link that leads to another file")
    if next(budget, None) is None:
        raise SkippedError(f"it is a link that loops, or leads through over {MAX_SOFT_LINKS} more")
    target = group.id.links.get_val(name)
    node = group.file["/"] if target.startswith(b"/") else group
    for part in target.split(b"/"):
        if part in (b"", b"."):
            continue
        if not (isinstance(node, h5py.Group) and node.id.links.exists(part)):
            raise SkippedError("it is a link that leads nowhere")
        node = _follow(node, part, budget)
    return node


def _check(node: Any, is_ancestor: bool) -> None:
    if is_ancestor:
        raise SkippedError("it is a link to a group that it lies in")
    if isinstance(node, h5py.Datatype):
        raise SkippedError("it is a named type, which holds no data")
    if not isinstance(node, h5py.Dataset):
        return
    # Even asking for the shape of a virtual dataset may open its sources.
    properties = node.id.get_create_plist()
    if properties.get_layout() == h5py.h5d.VIRTUAL:
        raise SkippedError("it is a virtual dataset, whose data may lie in other files")
    if properties.get_external_count():
        raise SkippedError("its data lies in another file")
