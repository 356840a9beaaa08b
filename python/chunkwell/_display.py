"""Builds reprs, as text and as HTML. They never raise, stay short, and show names as text."""

import html
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

from chunkwell._errors import ClosedError, NotFoundError

Row: TypeAlias = tuple[str, str]
"""A line of an HTML table: what it is about, and what there is to say."""

_T = TypeVar("_T")
_MOST_ITEMS = 10
_MOST_NAME_CHARS = 240
_MOST_CHARS = 2000
_LEFT = 'style="text-align:left"'


def line(title: str, describe: Callable[[], str]) -> str:
    """`<title description>`, or why there is no description. That brings its own separator."""
    return f"<{shown(title + attempt(describe, ', {}'))}>"


def attempt(describe: Callable[[], str], otherwise: str) -> str:
    """What `describe` returns, or `otherwise` with a word for its failure filled in."""
    try:
        return describe()
    except Exception as error:  # A debugger also shows objects that are only half made.
        return otherwise.format(_failure(error))


def table(title: str, rows: Iterator[Row]) -> str:
    """An HTML table. It ends at the first row that fails, so that a dead server costs one wait."""
    found: list[Row] = []
    try:
        found.extend(rows)
    except Exception as error:
        found.append(("...", _failure(error)) if found else (_failure(error), ""))
    head = f'<tr><th colspan="2" {_LEFT}>{_code(title)}</th></tr>'
    cells = ("".join(f"<td {_LEFT}>{_code(text)}</td>" for text in row) for row in found)
    body = "".join(f"<tr>{row}</tr>" for row in cells)
    return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"


def section(items: Sequence[_T], noun: str, describe: Callable[[_T], Row]) -> Iterator[Row]:
    """A row for each of the first few `items`, and one that counts the rest."""
    yield from map(describe, items[:_MOST_ITEMS])
    if len(items) > _MOST_ITEMS:
        yield "...", counted(len(items) - _MOST_ITEMS, f"more {noun}")


def quoted(value: Any) -> str:
    """The repr of a name, a path or a small value, without its middle if it is long."""
    return _clipped(repr(value), _MOST_NAME_CHARS)


def listed(
    items: Sequence[_T], describe: Callable[[_T], str] = quoted, most: int = _MOST_ITEMS
) -> str:
    """The first few `items`, and how many more there are."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(describe, items[:most])) + rest


def counted(number: int, noun: str) -> str:
    """Such as "1 row" and "2,000 rows"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def name_of(function: Any) -> str:
    """A callable's name, or its class's. Its repr could be slow, or show secrets that it holds."""
    return str(getattr(function, "__name__", type(function).__name__))


def shown(text: str) -> str:
    """`text` at a length that fits a screen, with what a terminal would obey written as escapes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in _clipped(text, _MOST_CHARS))


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}...{text[-most // 2 :]}"


def _failure(error: Exception) -> str:
    if isinstance(error, ClosedError):
        return "closed"
    return "dropped" if isinstance(error, NotFoundError) else "unreadable"


def _code(text: str) -> str:
    # Outside `code`, a notebook would typeset whatever stands between two dollar signs.
    return f'<code style="white-space:pre-wrap">{html.escape(shown(text))}</code>'
