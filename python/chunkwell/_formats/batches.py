"""Reads a file of Parquet or Arrow as batches of some megabytes, within the limits on expansion."""

import mmap
import os
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from chunkwell._arrow import BATCH_BYTES, FIRST_BATCH_ROWS, next_batch_rows
from chunkwell._errors import InvalidError

MAX_EXPANSION = 10_000
"""A file may hold this many times its size, and `FREE_BYTES` more. A value counts at least 1."""
FREE_BYTES = 1 << 30
MAX_ROW_VALUES = 1 << 28


def schema_of(format: str, path: str) -> Any:
    """The file's schema. What its own figures show to be beyond the limits is refused."""
    if format == "arrow":
        with pa.OSFile(path) as file:
            return _open_arrow(file).schema
    with pq.ParquetFile(path) as file:
        groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
        values = [sum(it.column(i).num_values for i in range(it.num_columns)) for it in groups]
        _check_size(max(sum(values), sum(it.total_byte_size for it in groups)), path)
        if any(
            n > MAX_ROW_VALUES * max(it.num_rows, 1) for n, it in zip(values, groups, strict=True)
        ):
            raise InvalidError(f"a row may hold at most {MAX_ROW_VALUES:,} values")
        return file.schema_arrow


def batches_of(format: str, path: str) -> Iterator[tuple[Any, float]]:
    """Each batch, with the share of the file that has been read by then."""
    size = 0
    for batch, share in _of_arrow(path) if format == "arrow" else _of_parquet(path):
        size += max(_expanded_bytes(batch), len(batch) * max(batch.num_columns, 1))
        _check_size(size, path)
        yield batch, share


def _expanded_bytes(batch: Any) -> int:
    """The bytes of a batch once its dictionaries and runs are spelled out, roughly."""
    size: int = batch.nbytes
    for column in batch.columns:
        values = getattr(column, "dictionary", None)
        values = column.values if pa.types.is_run_end_encoded(column.type) else values
        if values is not None:
            size += values.nbytes * len(column) // max(len(values), 1) - column.nbytes
    return size


def _check_size(size: int, path: str) -> None:
    if size > FREE_BYTES and size > FREE_BYTES + MAX_EXPANSION * os.path.getsize(path):
        raise InvalidError(
            f"it expands to more than the limit, which is {FREE_BYTES >> 30} GiB and "
            f"{MAX_EXPANSION:,} times its size"
        )


def _of_parquet(path: str) -> Iterator[tuple[Any, float]]:
    # Without these settings pyarrow reads a whole row group at a time, however large.
    settings = {"pre_buffer": False, "buffer_size": 1 << 16, "page_checksum_verification": True}
    with pq.ParquetFile(path, **settings) as file:
        done, rows = 0, FIRST_BATCH_ROWS
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            fitting = max(1, group.num_rows * BATCH_BYTES // max(group.total_byte_size, 1))
            for batch in file.iter_batches(min(rows, fitting), [index], use_threads=False):
                rows = next_batch_rows(batch)
                file.reader.set_batch_size(rows)
                done += len(batch)
                yield batch, done / max(file.metadata.num_rows, done, 1)


def _open_arrow(source: Any) -> Any:
    is_file = source.read(6) == b"ARROW1"
    source.seek(0)
    return pa.ipc.open_file(source) if is_file else pa.ipc.open_stream(source)


def _of_arrow(path: str) -> Iterator[tuple[Any, float]]:
    # A batch may be as large as the file, so it is mapped, and forgotten piece by piece.
    with open(path, "rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    source = pa.BufferReader(pa.py_buffer(mapped))
    reader, before, rows = _open_arrow(source), 0.0, FIRST_BATCH_ROWS
    count = getattr(reader, "num_record_batches", None)
    for index, whole in enumerate(reader if count is None else map(reader.get_batch, range(count))):
        _check_size(len(whole), path)
        # Offsets come from the file as they are. A number cannot lead anywhere.
        for column in whole.columns:
            column.validate(
                full=not (pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type))
            )
        start, after = 0, (index + 1) / count if count else source.tell() / len(mapped)
        while start < len(whole):
            batch = whole.slice(start, rows)
            start, rows = start + len(batch), next_batch_rows(batch)
            yield batch, before + (after - before) * start / len(whole)
            if hasattr(mapped, "madvise"):
                mapped.madvise(mmap.MADV_DONTNEED)
        before = after
    if count is None and source.tell() < len(mapped):
        raise InvalidError("more bytes follow the end of its stream; save each stream by itself")
