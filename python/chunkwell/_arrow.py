"""Tables of pyarrow, Polars, pandas and Hugging Face, as Arrow streams for records.

It imports none of those libraries, apart from pyarrow for those that need it themselves.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from itertools import chain, islice
from typing import Any

from chunkwell import _json, _native
from chunkwell._errors import (
    Error,
    InvalidError,
    PathNotFoundError,
    UnsupportedError,
    Warning,
    WrongTypeError,
    warn,
)
from chunkwell._native import Source

BATCH_BYTES = 4 << 20
FIRST_BATCH_ROWS = 16
MAX_BATCH_ROWS = 1 << 16
_UNNAMED_INDEX = "__index_level_0__"
_JSON_MARK = "chunkwell.json"
"""Tells the crate that a field's text is that of a JSON column."""


def _is(data: Any, module: str, *classes: str) -> bool:
    loaded = sys.modules.get(module)
    return any(isinstance(data, getattr(loaded, name, ())) for name in classes)


def recognise(data: Any) -> tuple[bool, Any]:
    """Whether `data` is for `write`, being a table or a series of them; and what to use for it."""
    # Records are read through their rows, which may hold what Arrow cannot.
    if isinstance(data, _native.RecordSet):
        return False, data
    if _is_table(data):
        return True, data
    if isinstance(data, Iterator):
        first = list(islice(data, 1))
        return any(map(_is_table, first)), chain(first, data)
    return isinstance(data, list | tuple) and any(map(_is_table, data[:1])), data


def _is_table(data: Any) -> bool:
    return (
        hasattr(data, "__arrow_c_stream__")
        or _is(data, "datasets", "Dataset", "DatasetDict", "IterableDatasetDict")
        # One without features has plain rows, whose types may show late.
        or (_is(data, "datasets", "IterableDataset") and data.features is not None)
        or _is(data, "polars", "LazyFrame")
        or _is(data, "pyarrow.dataset", "Dataset")
    )


def write(txn: Source, path: str, data: Any, columns: Sequence[str] | None = None) -> None:
    """Adds `data` to records. With their `columns`, it is strict; else it widens them."""
    rows = 0
    for table in _tables(data, columns):
        rows += write_table(txn, path, table, strict=columns is not None, first_row=rows)


def write_table(txn: Source, path: str, table: Any, *, strict: bool, first_row: int) -> int:
    """Adds one object that has `__arrow_c_stream__`, and returns the number of its rows."""
    if not first_row and _is(table, "pyarrow", "Table", "RecordBatch"):
        _check_names(table.schema)
    return _native.write_arrow(txn, path, table.__arrow_c_stream__(), strict, first_row)


def next_batch_rows(batch: Any) -> int:
    """How many rows to read after a table or batch of pyarrow, to get some megabytes."""
    fitting: int = len(batch) * BATCH_BYTES // max(batch.nbytes, 1)
    return max(1, min(fitting, 16 * max(len(batch), FIRST_BATCH_ROWS), MAX_BATCH_ROWS))


def _check_names(fields: Any) -> None:
    """Arrow's C interface would cut a name at a zero byte."""
    pending = list(fields)
    while pending:
        field = pending.pop()
        if "\0" in field.name:
            raise InvalidError(f"column {field.name!r}: a name cannot hold a zero byte")
        pending += [field.type.field(i) for i in range(field.type.num_fields)]


def _tables(data: Any, columns: Sequence[str] | None) -> Iterator[Any]:
    if _is(data, "datasets", "DatasetDict", "IterableDatasetDict"):
        raise WrongTypeError(f"this has the splits {list(data)}; give one of them")
    if _is(data, "datasets", "Dataset", "IterableDataset"):
        yield from _of_hugging_face(data)
    elif _is(data, "pandas", "DataFrame"):
        yield _of_pandas(data, columns)
    elif _is(data, "polars", "DataFrame"):
        _check_polars(data.schema)
        yield data
    elif _is(data, "polars", "LazyFrame"):
        yield from _tables(data.clear().collect(), columns)
        yield from data.collect_batches()
    elif _is(data, "pyarrow.dataset", "Dataset"):
        yield from _tables(data.scanner().to_reader(), columns)
    elif _is(data, "pyarrow", "RecordBatchReader"):
        # Batch by batch, so that an exception from a generator behind it stays what it is.
        yield data.schema.empty_table()
        yield from data
    elif _is_table(data):
        yield data
    else:
        for table in data:
            if not _is_table(table):
                raise WrongTypeError(f"a table is followed by {type(table).__name__}")
            yield from _tables(table, columns)


def _check_polars(schema: Any) -> None:
    """An object would be passed on as its address, and 128-bit integers in a private form."""
    pending = list(schema.items())
    while pending:
        name, dtype = pending.pop()
        if str(dtype) in ("Object", "Int128", "UInt128"):
            raise UnsupportedError(f"column {name!r}: Arrow has no type for {dtype}; cast it first")
        pending += [(name, dtype.inner)] if hasattr(dtype, "inner") else []
        pending += [(f"{name}/{field.name}", field.dtype) for field in getattr(dtype, "fields", ())]


def _of_pandas(frame: Any, columns: Sequence[str] | None) -> Any:
    try:
        import pyarrow
    except ImportError:
        raise UnsupportedError(
            "pandas needs pyarrow; run `pip install 'chunkwell[arrow]'`"
        ) from None
    keeps_index = None
    if any(name is not None for name in frame.index.names):
        keeps_index = True
    elif columns is not None and frame.index.nlevels == 1 and frame.index.dtype.kind in "iu":
        # What is left of the row numbers after a filter is no field that the records lack.
        keeps_index = _UNNAMED_INDEX in columns
    if not frame.columns.is_unique:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InvalidError(f"column {twice!r}: two fields have this name")
    frame = frame.copy(deep=False)
    odd = [
        at for at, dtype in enumerate(frame.dtypes) if dtype == "O" and _is_odd(frame.iloc[:, at])
    ]
    for at in odd:
        frame.isetitem(at, _as_json(frame.iloc[:, at]))
    try:
        table = pyarrow.Table.from_pandas(frame, preserve_index=keeps_index)
    except (ValueError, TypeError, OverflowError, NotImplementedError) as error:
        message = "; ".join(map(str, error.args))
        raise WrongTypeError(f"Arrow cannot hold this frame: {message}") from error
    for at in odd:
        field = table.field(at).with_metadata({_JSON_MARK: "1"})
        table = table.set_column(at, field, table.column(at))
    return table


def _is_odd(objects: Any) -> bool:
    """Whether pyarrow would refuse a column of objects, or turn some into the others' type."""
    import pyarrow

    kinds = set(map(type, objects.dropna()))
    if kinds >= {str, bytes} or (date in kinds and any(issubclass(it, datetime) for it in kinds)):
        return True
    try:
        if not kinds <= {str, bytes}:
            pyarrow.array(objects, from_pandas=True)
    except (ValueError, TypeError, OverflowError, NotImplementedError):
        return True
    return False


def _as_json(objects: Any) -> list[str | None]:
    texts: list[str | None] = []
    for value, is_missing in zip(objects, objects.isna(), strict=True):
        try:
            texts.append(None if is_missing else _json.dumps(value))
        except Error as error:
            raise type(error)(f"row {len(texts)}, column {objects.name!r}: {error}") from None
    return texts


def _of_hugging_face(dataset: Any) -> Iterator[Any]:
    """The stored rows, in the order that `select`, `shuffle` and `filter` have given them."""
    import pyarrow

    if getattr(dataset, "format", {}).get("type") == "custom":
        warn(Warning, "the dataset's rows are stored without its transform; `map` would apply it")
    media = [name for name, it in (dataset.features or {}).items() if _has_media(it)]
    remote: set[str] = set()
    for table in _slices(dataset.with_format("arrow")):
        for name in media:
            if _lacks_bytes(table[name]):
                rows = [_embedded(row, name, remote) for row in table[name].to_pylist()]
                at, field = table.schema.get_field_index(name), table.schema.field(name)
                table = table.set_column(at, field, pyarrow.array(rows, field.type))
        yield table
    for name in sorted(remote):
        warn(
            Warning, f"column {name!r} names files that are not local; only their paths are stored"
        )


def _slices(dataset: Any) -> Iterator[Any]:
    if not hasattr(dataset, "num_rows"):
        yield from dataset.iter(batch_size=256)
        return
    yield dataset.data.schema.empty_table()
    start, rows = 0, FIRST_BATCH_ROWS
    while start < len(dataset):
        # After a shuffle, each row is a chunk of its own.
        table = dataset[start : start + rows]
        table = table.combine_chunks() if table.column(0).num_chunks > 8 else table
        yield table
        start, rows = start + len(table), min(next_batch_rows(table), 4096)


def _has_media(feature: Any) -> bool:
    """Whether a feature holds images, sounds or the like, each as its bytes and its path."""
    inner = [feature.feature] if hasattr(feature, "feature") else feature
    inner = list(inner.values()) if isinstance(inner, dict) else inner
    return (
        any(map(_has_media, inner)) if isinstance(inner, list) else hasattr(inner, "embed_storage")
    )


def _lacks_bytes(column: Any) -> bool:
    import pyarrow.compute

    if not column.type.num_fields:
        return False
    if not pyarrow.types.is_struct(column.type):
        return _lacks_bytes(pyarrow.compute.list_flatten(column))
    fields = dict(zip((field.name for field in column.type), column.flatten(), strict=True))
    if fields.keys() == {"bytes", "path"}:
        return bool(fields["bytes"].null_count > column.null_count)
    return any(map(_lacks_bytes, fields.values()))


def _embedded(value: Any, column: str, remote: set[str]) -> Any:
    """`value` with the contents of each local file that it has only the path of."""
    if isinstance(value, list):
        return [_embedded(item, column, remote) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() != {"bytes", "path"}:
        return {key: _embedded(item, column, remote) for key, item in value.items()}
    path = value["path"]
    if value["bytes"] is not None or path is None:
        return value
    if "://" in path:
        remote.add(column)
        return value
    if not os.path.isfile(path):
        raise PathNotFoundError(f"column {column!r}: there is no file {path!r}")
    with open(path, "rb") as file:
        return {"bytes": file.read(), "path": path}
