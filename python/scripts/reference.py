"""Writes docs/python-reference.md from the docstrings of the package that is installed.

Its sources are parsed, so the page does not depend on which optional packages are there.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import griffe
from griffe import Alias, Object, ParameterKind

# griffe imports it for its docstrings, and would leave those out in silence if that failed.
import chunkwell._native  # noqa: F401

PAGE = Path(__file__).resolve().parents[2] / "docs/python-reference.md"
INTRODUCTION = """\
# Python reference

The public names of the `chunkwell` package, with their signatures and docstrings. For examples, see
[the manual](../README.md#manual). To change this page, edit the docstrings, install the package and
run `python python/scripts/reference.py`."""

# What each section holds. A module stands for its `__all__`.
SECTIONS = {
    "Stores": "open Store Snapshot Transaction _store.Root Table",
    "Arrays and records": "Array Arrays Attributes Ragged RecordSet",
    "Training": "Dataset concat mix windows shards Sampler Loader LoaderStats",
    "Versions": "Tag Tags Change Compaction",
    "Conversions": "convert",
    "Zarr": "zarr",
    "LMDB": "lmdb.install",
}
# Its name is private, and its members are not.
SHARED = {"_store.Root": "Stores, snapshots and transactions"}
# Programs call these. They get instances of the other classes from a call.
CONSTRUCTED = {"ChunkwellStore", "Dataset", "Loader", "Ragged", "Sampler"}
WIDTH = 100

Item = Object | Alias


class Reference:
    """The page, and which objects and type aliases it has shown."""

    def __init__(self) -> None:
        self.package = griffe.load("chunkwell", try_relative_path=False, resolve_aliases=True)
        self.shown: dict[str, Item] = {}
        self.aliases: dict[str, str] = {}
        body = [block for title in SECTIONS for block in self.section(title)]
        body += [*self.exceptions(), *self.alias_table()]
        blocks = [INTRODUCTION, prose(self.package), self.contents(), *body]
        self.text = "\n\n".join(blocks) + "\n"

    def names(self, title: str) -> list[str]:
        listed = SECTIONS[title].split()
        if (module := self.package[listed[0]]).is_module:
            return [f"{listed[0]}.{name}" for name in module.exports]
        return listed

    def contents(self) -> str:
        rows = [(link(it), ", ".join(map(link_to, self.names(it)))) for it in SECTIONS]
        rest = [(link(it), "") for it in ("Exceptions and warnings", "Type aliases")]
        return table(("Section", "Names"), rows + rest)

    def section(self, title: str) -> Iterator[str]:
        yield f"## {title}"
        if "." in (first := self.names(title)[0]):
            yield prose(self.package[first.partition(".")[0]])
        for name in self.names(title):
            item = self.shown[name] = self.package[name]
            yield f"### {heading(name)}"
            if item.is_function or item.name in CONSTRUCTED:
                yield self.signature(item)
            yield prose(item)
            if item.is_class:
                yield from self.members(name, item)

    def members(self, name: str, cls: Item) -> Iterator[str]:
        """Those that the class has besides what its bases on this page have."""
        paths = {self.package[it].canonical_path: it for t in SECTIONS for it in self.names(t)}
        bases = [base for base in cls.mro() if base.canonical_path in paths]
        if bases:
            links = (link_to(paths[base.canonical_path]) for base in bases)
            yield f"It also has the members of: {', '.join(links)}."
        inherited = {it for base in bases for it in base.all_members} - cls.members.keys()
        members = [
            member
            for key, member in cls.all_members.items()
            if not key.startswith("_") and key not in inherited and member.docstring
        ]
        self.shown |= {f"{name}.{member.name}": member for member in members}
        if attributes := [it for it in members if it.is_attribute]:
            rows = [(f"`{it.name}`", self.type_cell(it), prose(it)) for it in attributes]
            yield table(("Attribute", "Type", "Meaning"), rows)
        for method in (it for it in members if it.is_function):
            yield f"#### `{'Store' if name in SHARED else cls.name}.{method.name}`"
            yield self.signature(method)
            yield prose(method)

    def signature(self, item: Item) -> str:
        parts, last = [], None
        for it in (it for it in item.parameters if it.name not in ("self", "cls")):
            if last is ParameterKind.positional_only and it.kind is not last:
                parts.append("/")
            stars = {ParameterKind.var_positional: "*", ParameterKind.var_keyword: "**"}
            if it.kind is ParameterKind.keyword_only and not any(p[0] == "*" for p in parts):
                parts.append("*")
            default = "" if it.default is None or it.kind in stars else f" = {it.default}"
            # A private default only says that the argument was left out.
            default = " = ..." if default.startswith(" = _") else default
            parts.append(f"{stars.get(it.kind, '')}{it.name}: {self.type(it.annotation)}{default}")
            last = it.kind
        start = ("@classmethod\n" if "classmethod" in item.labels else "") + item.name
        end = f" -> {self.type(item.returns)}" if item.is_function else ""
        text = f"{start}({', '.join(parts)}){end}"
        if len(text) > WIDTH:
            text = "\n".join([f"{start}(", *(f"    {part}," for part in parts), f"){end}"])
        return f"```text\n{text}\n```"

    def type(self, annotation: griffe.Expr | str) -> str:
        """An annotation's text. It notes the aliases in it, and shows them without underscores."""
        for name in [] if isinstance(annotation, str) else annotation.iterate(flat=True):
            package, _, path = getattr(name, "canonical_path", "").partition(".")
            if package == "chunkwell" and path and (alias := self.package[path]).is_attribute:
                self.aliases[alias.name.lstrip("_")] = self.type(alias.value)
        return re.sub(r"\b_(?=[A-Z])", "", str(annotation))

    def type_cell(self, attribute: Item) -> str:
        return f"`{self.type(attribute.annotation)}`" if attribute.annotation else ""

    def exceptions(self) -> Iterator[str]:
        classes = [it for it in self.package["_errors"].classes.values() if not it.is_alias]
        self.shown |= {it.name: it for it in classes}
        rows = [
            (f"`{it.name}`", ", ".join(f"`{base}`" for base in it.bases), prose(it))
            for it in classes
        ]
        yield "## Exceptions and warnings"
        yield table(("Class", "Bases", "Meaning"), rows)

    def alias_table(self) -> Iterator[str]:
        yield "## Type aliases"
        yield "These shorten the signatures above, and cannot be imported from `chunkwell`."
        rows = [(f"`{name}`", f"`{value}`") for name, value in sorted(self.aliases.items())]
        yield table(("Name", "Stands for"), rows)


def heading(name: str) -> str:
    return SHARED.get(name, f"`chunkwell.{name}`")


def link_to(name: str) -> str:
    return link(heading(name), SHARED.get(name, f"`{name}`"))


def link(title: str, text: str | None = None) -> str:
    """A link to a heading, by the anchor that git hosts give it."""
    anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
    return f"[{text or title}](#{anchor})"


def prose(item: Item) -> str:
    """A docstring as Markdown: outside backticks, stars and angle brackets are only text."""
    text = item.docstring.value if item.docstring else ""
    return re.sub(r"(`[^`]*`)|[*<]", lambda found: found[1] or "\\" + found[0], text)


def table(head: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    lines = ([" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(it)} |" for it in (head, ["---"] * len(head), *lines))


if __name__ == "__main__":
    PAGE.write_text(Reference().text, encoding="utf-8", newline="\n")
