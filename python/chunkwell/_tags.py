"""A store's tags: names for commits, which stay readable whatever is written afterwards."""

from collections.abc import ItemsView, Iterator, Mapping, ValuesView
from dataclasses import dataclass
from datetime import datetime

from chunkwell import _native
from chunkwell._display import line, listed
from chunkwell._errors import NotFoundError, WrongTypeError


@dataclass(frozen=True)
class Tag:
    """A name for one commit. Get one from `Store.tag` or `Store.tags`."""

    name: str
    """What `tag=` takes."""
    id: str
    """The commit's id, as `Snapshot.id` gives it."""
    commit: int
    """The commit's number."""
    time: datetime
    """When the tag was made, in UTC."""
    message: str
    """The message that the tag was made with, which may be empty."""
    dead: bool = False
    """Whether version 0.1.0 copied the tag from another store, so that it holds no data."""


class Tags(Mapping[str, Tag]):
    """The tags that a store has now, by name, oldest first. `del` deletes one, durably."""

    def __init__(self, source: _native.Source) -> None:
        self._source = source

    def __getitem__(self, name: str) -> Tag:
        if not isinstance(name, str):
            raise NotFoundError(name)
        return Tag(*_native.find_tag(self._source, name))

    def __delitem__(self, name: str) -> None:
        _native.delete_tag(self._source, tag_text("name", name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())

    def __repr__(self) -> str:
        return line("chunkwell.Tags", lambda: f" [{listed(list(self))}]")

    def items(self) -> ItemsView[str, Tag]:
        """The names with their tags, from one commit, so that a loop may delete some."""
        return self._all().items()

    def values(self) -> ValuesView[Tag]:
        """The tags, from one commit."""
        return self._all().values()

    def _all(self) -> dict[str, Tag]:
        return {fields[0]: Tag(*fields) for fields in _native.list_tags(self._source)}


def tag_text(what: str, value: str) -> str:
    """A tag's name or message, once it is known to be text."""
    if not isinstance(value, str):
        raise WrongTypeError(f"a tag's {what} must be a str, not {type(value).__name__}")
    return value
