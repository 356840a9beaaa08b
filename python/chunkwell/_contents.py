"""What the reprs of stores, arrays and records say. It comes from the catalog, and from no data."""

from collections.abc import Iterator

from chunkwell import _native
from chunkwell._access import steady
from chunkwell._attributes import Attributes
from chunkwell._display import Row, counted, listed, quoted, section
from chunkwell._native import Array, RecordSet, Source, Table, Tree


def title_of(kind: str, node: Array | RecordSet | Table) -> str:
    """The class and name of an array, records or a table, and the store that it is in."""
    return f"chunkwell.{kind} {quoted(node.name)} in {quoted(str(node._source.path))}"


def store_text(source: Source) -> str:
    """The counts of a store, a snapshot or a transaction, and the names of its records."""
    source = steady(source)
    counts = len(Table(source)), len(source.table_names()), len(Tree(source).array_names())
    text = "{:,} keys, {:,} tables, {:,} arrays".format(*counts)
    records = RecordSet._names(source)
    return f"{text}, records {listed(records)}" if records else text


def store_rows(root: Source, *, has_tags: bool) -> Iterator[Row]:
    """The first few tables, records, other arrays, attributes and tags."""
    source = steady(root)

    def table(name: str) -> Row:
        return f"table {quoted(name)}", counted(len(Table(source, name)), "key")

    def records(path: str) -> Row:
        return f"records {quoted(path)}", records_text(RecordSet(source, path))

    def array(path: str) -> Row:
        return f"array {quoted(path)}", array_text(Array(source, path))

    yield "main table", counted(len(Table(source)), "key")
    yield from section(source.table_names(), "table", table)
    yield from section(groups := RecordSet._names(source), "record set", records)
    paths = set(groups)
    others = [it for it in Tree(source).array_names() if paths.isdisjoint(_parents(it))]
    yield from section(others, "array", array)
    yield from _attribute_rows(source, "")
    if has_tags and (tags := _native.list_tags(root)):
        yield "tags", listed(tags, lambda fields: quoted(fields[0]))


def array_text(array: Array) -> str:
    """An array's shape, type and storage. The type has the name that `create_array` takes."""
    layout = array._layout()
    storage = "packed" if array.packed else f"chunks={layout['chunks']}"
    storage += " nullable" * array.nullable
    return f"shape={array.shape} dtype={layout['dtype']} {storage} codec={layout['codec']}"


def array_rows(array: Array) -> Iterator[Row]:
    """An array's definition, and its first few attributes."""
    array = Array(steady(array._source), array.name)
    layout = array._layout()
    yield "shape", str(array.shape)
    if layout["dimension_names"]:
        yield "dimension_names", listed(layout["dimension_names"])
    yield "dtype", layout["dtype"] + " or None" * array.nullable
    if array.packed:
        yield "blocks", "packed"
    else:
        yield "chunks", str(layout["chunks"])
        yield "blocks", str(layout["blocks"])
    yield "codec", f"{layout['codec']}{', shuffled' * layout['shuffle']}"
    yield from _attribute_rows(array._source, array.name)


def records_text(records: RecordSet) -> str:
    """The number of rows, and the first few columns with their types."""
    columns = listed(records._fields(), _with_type)
    return f"{counted(len(records), 'row')} of {columns or 'no columns'}"


def records_rows(records: RecordSet) -> Iterator[Row]:
    """The same, with the fields of structs and the first few attributes."""

    def column(field: "_native._Field") -> Row:
        inner = listed(field["fields"], _with_type)
        return f"column {quoted(field['name'])}", _type_of(field) + f" ({inner})" * bool(inner)

    yield "rows", f"{len(records):,}"
    yield from section(records._fields(), "column", column)
    yield from _attribute_rows(records._source, records.name)


def _with_type(field: "_native._Field") -> str:
    return f"{quoted(field['name'])}: {_type_of(field)}"


def _type_of(field: "_native._Field") -> str:
    shape = list(field["row_shape"]) or ""
    return f"{field['dtype']}{shape}{' or None' * field['nullable']}"


def _attribute_rows(source: Source, path: str) -> Iterator[Row]:
    pairs = list(Attributes(source, path).items())
    return section(pairs, "attribute", lambda it: (f"attribute {quoted(it[0])}", quoted(it[1])))


def _parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path
