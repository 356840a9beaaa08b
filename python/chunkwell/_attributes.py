"""The attributes of an array or group: a JSON object, as a mapping."""

import json
from collections.abc import ItemsView, Iterator, MutableMapping, ValuesView
from contextlib import suppress
from typing import Any

import numpy as np

from chunkwell._access import writing
from chunkwell._display import attempt, shown
from chunkwell._errors import CorruptionError, InvalidError, NotFoundError, WrongTypeError
from chunkwell._native import MAX_ATTRIBUTE_DEPTH, Source, Tree
from chunkwell._tensors import from_tensor, is_tensor

_NO_DEFAULT: Any = object()


class Attributes(MutableMapping[str, Any]):
    """Names with JSON values. NaN, infinities, and NumPy arrays and tensors are taken too.

    Each change is atomic. A value that was read is a copy: assign it again to store a change.
    """

    def __init__(self, source: Source, path: str) -> None:
        self._source, self._path = source, path

    def __repr__(self) -> str:
        return shown(attempt(lambda: repr(self.asdict()), "<chunkwell.Attributes, {}>"))

    def __len__(self) -> int:
        return Tree(self._source).attribute_count(self._path)

    def __iter__(self) -> Iterator[str]:
        return iter(self.asdict())

    def __getitem__(self, name: str) -> Any:
        text = Tree(self._source).attribute(self._path, _quoted(name))
        if text is None:
            raise NotFoundError(name)
        return self._parse(text)

    def __setitem__(self, name: str, value: Any) -> None:
        self.update({name: value})

    def __delitem__(self, name: str) -> None:
        if not Tree(self._source).remove_attribute(self._path, _quoted(name)):
            raise NotFoundError(name)

    def asdict(self) -> dict[str, Any]:
        """A copy of all the attributes."""
        attributes = self._parse(Tree(self._source).attributes(self._path))
        if not isinstance(attributes, dict):
            raise CorruptionError(f"the attributes of {self._path!r} are not a JSON object")
        return attributes

    def items(self) -> ItemsView[str, Any]:
        """The names with their values, from one commit."""
        return self.asdict().items()

    def values(self) -> ValuesView[Any]:
        """The values, from one commit."""
        return self.asdict().values()

    def update(self, other: Any = (), /, **pairs: Any) -> None:
        """Set several attributes at once."""
        Tree(self._source).update_attributes(self._path, to_json(dict(other, **pairs)))

    def setdefault(self, key: str, default: Any = None) -> Any:
        """The attribute `key`, which is set to `default` first if there is none."""
        with suppress(NotFoundError):
            return self[key]
        with writing(self._source) as txn:
            return MutableMapping.setdefault(Attributes(txn, self._path), key, default)

    def pop(self, key: str, default: Any = _NO_DEFAULT) -> Any:
        """Delete the attribute `key` and return it, or `default` if there is none."""
        if key in self:
            with writing(self._source) as txn, suppress(NotFoundError):
                return MutableMapping.pop(Attributes(txn, self._path), key)
        if default is _NO_DEFAULT:
            raise NotFoundError(key)
        return default

    def popitem(self) -> tuple[str, Any]:
        """Delete the first attribute, and return its name and value."""
        with writing(self._source) as txn:
            return MutableMapping.popitem(Attributes(txn, self._path))

    def clear(self) -> None:
        """Delete every attribute."""
        Tree(self._source).set_attributes(self._path, "{}")

    def _parse(self, text: str) -> Any:
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            message = f"cannot read the attributes of {self._path!r}: {error}"
            raise CorruptionError(message) from error


def _quoted(name: object) -> str:
    """`name` as JSON. What is not a str becomes a name that no attribute has."""
    return json.dumps(name) if isinstance(name, str) else ""


def to_json(attributes: dict[str, Any]) -> str:
    """The text that `attributes` are stored as."""
    plain = _plain(attributes, MAX_ATTRIBUTE_DEPTH)
    try:
        return json.dumps(plain)
    except ValueError as error:
        raise InvalidError(f"cannot store an attribute: {error}") from None


def _plain(value: Any, depth: int) -> Any:
    """`value` in JSON's own types. What would come back as something else is refused."""
    if is_tensor(value):
        value = from_tensor(value)
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "mM":
            raise WrongTypeError(f"attributes are JSON, which has no {value.dtype}; convert it")
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if not isinstance(value, dict | list | tuple):
        raise WrongTypeError(
            f"attributes are JSON, which has no {type(value).__name__}; convert it"
        )
    if depth == 0:
        limit = MAX_ATTRIBUTE_DEPTH
        raise InvalidError(f"attributes contain themselves, or are nested more than {limit} deep")
    if not isinstance(value, dict):
        return [_plain(item, depth - 1) for item in value]
    for name in value:
        if not isinstance(name, str):
            raise WrongTypeError(f"a name in attributes must be a str, not {name!r}")
    return {name: _plain(item, depth - 1) for name, item in value.items()}
