"""The attributes of an array or group: a JSON object, as a mapping."""

import json
from collections.abc import ItemsView, Iterator, MutableMapping, ValuesView
from contextlib import contextmanager
from typing import Any

import numpy as np

from chunkwell._access import writing
from chunkwell._errors import CorruptionError, InvalidError, NotFoundError, WrongTypeError
from chunkwell._native import Source, Tree


class Attributes(MutableMapping[str, Any]):
    """Names with JSON values. NaN, infinities, and NumPy numbers and arrays are taken too.

    Each change is atomic. A value that was read is a copy: assign it again to store a change.
    """

    def __init__(self, source: Source, path: str) -> None:
        self._source, self._path = source, path

    def __repr__(self) -> str:
        return repr(self.asdict())

    def __len__(self) -> int:
        return len(self.asdict())

    def __iter__(self) -> Iterator[str]:
        return iter(self.asdict())

    def __getitem__(self, name: str) -> Any:
        try:
            return self.asdict()[name]
        except KeyError as error:
            raise NotFoundError(*error.args) from None

    def __setitem__(self, name: str, value: Any) -> None:
        self.update({name: value})

    def __delitem__(self, name: str) -> None:
        with self._changing() as attributes:
            if name not in attributes:
                raise NotFoundError(name)
            del attributes[name]

    def asdict(self) -> dict[str, Any]:
        """A copy of all the attributes."""
        return _load(self._source, self._path)

    def items(self) -> ItemsView[str, Any]:
        """The names with their values, from one commit."""
        return self.asdict().items()

    def values(self) -> ValuesView[Any]:
        """The values, from one commit."""
        return self.asdict().values()

    def update(self, other: Any = (), /, **pairs: Any) -> None:
        """Set several attributes at once."""
        changes = dict(other, **pairs)
        with self._changing() as attributes:
            attributes.update(changes)

    def clear(self) -> None:
        """Delete every attribute."""
        Tree(self._source).set_attributes(self._path, "{}")

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Any]]:
        with writing(self._source) as txn:
            attributes = _load(txn, self._path)
            yield attributes
            Tree(txn).set_attributes(self._path, to_json(attributes))


def _load(source: Source, path: str) -> dict[str, Any]:
    text = Tree(source).attributes(path)
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError, RecursionError) as error:
        raise CorruptionError(f"cannot read the attributes of {path!r}: {error}") from error


def to_json(attributes: dict[str, Any]) -> str:
    """The text that `attributes` are stored as."""
    try:
        return json.dumps(_plain(attributes))
    except RecursionError:
        raise InvalidError("an attribute contains itself, or is nested too deeply") from None


def _plain(value: Any) -> Any:
    """`value` in JSON's own types. What would come back as something else is refused."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "mM":
        value = value.tolist()
    if isinstance(value, dict):
        for name in value:
            if not isinstance(name, str):
                raise WrongTypeError(f"a name in attributes must be a str, not {name!r}")
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise WrongTypeError(f"attributes are JSON, which has no {type(value).__name__}; convert it")
