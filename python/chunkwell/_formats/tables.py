"""Parquet and Arrow files as records, and records as Parquet, through pyarrow."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from chunkwell._arrow import write_table
from chunkwell._errors import InvalidError, UnsupportedError
from chunkwell._formats.batches import batches_of, schema_of
from chunkwell._formats.job import ExportJob, ImportJob
from chunkwell._formats.shards import Shard, splits_of

_ROW_GROUP_BYTES = 64 << 20


def import_(job: ImportJob) -> Iterator[int]:
    splits = splits_of(job)
    schemas: dict[str, Any] = {}
    for name, split in splits.items():
        schemas[name] = pa.schema([])
        for shard in split.shards:
            job.current = shard.path
            empty = _with_partition(
                pa.Table.from_batches([], schema_of(job.format, shard.path)), shard
            )
            schemas[name] = _united(schemas[name], empty.schema)
            job.total += os.path.getsize(shard.path)
            yield 0
    for name, split in splits.items():
        job.current = split.shards[0].path if split.shards else job.paths[0]
        empty = pa.Table.from_batches([], _with_text_metadata(schemas[name], job))
        # Images and the like do not shrink, and a codec slows every read.
        codec = job.codec_for(source_is_compressed=False)
        records = job.txn.create_records(name, empty, codec=codec, attrs=split.attrs)
        for shard in split.shards:
            job.current = shard.path
            yield from _copy(job, shard, name)
        job.records[name] = len(records)


def _copy(job: ImportJob, shard: Shard, name: str) -> Iterator[int]:
    """Writes each batch while another thread reads the next."""
    size, told, rows = os.path.getsize(shard.path), 0, 0
    batches = batches_of(job.format, shard.path)
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while found := coming.result():
            coming = reader.submit(next, batches, None)
            batch = _with_partition(found[0], shard)
            if batch.schema.metadata:
                batch = batch.replace_schema_metadata()
            rows += write_table(job.txn._source, name, batch, strict=False, first_row=rows)
            done = int(size * found[1])
            yield done - told
            told = done
    yield size - told


def _with_partition(batch: Any, shard: Shard) -> Any:
    for key, value in shard.partition.items():
        if key not in batch.schema.names:
            batch = batch.append_column(key, pa.repeat(value, len(batch)))
    return batch


def _united(earlier: Any, schema: Any) -> Any:
    """The fields of both, in types that hold the values of both where pyarrow knows any."""
    if len(set(schema.names)) < len(schema):
        twice = next(name for name in schema.names if len(schema.get_all_field_indices(name)) > 1)
        raise InvalidError(f"column {twice!r}: two fields have this name")
    if not len(earlier) or earlier == schema:
        return earlier if len(earlier) else schema
    fields = {field.name: field for field in earlier}
    for field in schema:
        pair = [pa.schema([fields.setdefault(field.name, field)]), pa.schema([field])]
        try:
            fields[field.name] = pa.unify_schemas(pair, promote_options="permissive").field(0)
        except pa.ArrowException:
            # A dictionary and plain text agree after all. The rest is refused with its first value.
            continue
    return pa.schema(fields.values(), earlier.metadata)


def _with_text_metadata(schema: Any, job: ImportJob) -> Any:
    kept = {}
    for key, value in (schema.metadata or {}).items():
        try:
            kept[key.decode()] = value.decode()
        except UnicodeDecodeError:
            job.skip(key.decode(errors="surrogateescape"), "this metadata of the file is not text")
    return schema.with_metadata(kept)


def export(job: ExportJob) -> Iterator[int]:
    name = _chosen(job)
    records = job.snapshot.records(name)
    reader = pa.RecordBatchReader.from_stream(records)
    for field in reader.schema:
        _check_writable(field)
    rows, size, held = 0, 0, list[Any]()
    with pq.ParquetWriter(job.path, reader.schema, write_page_checksum=True) as writer:
        for batch in reader:
            held.append(batch)
            rows, size = rows + len(batch), size + batch.nbytes
            job.total = size * len(records) // rows
            if sum(it.nbytes for it in held) >= _ROW_GROUP_BYTES or rows == len(records):
                writer.write_table(pa.Table.from_batches(held))
                held.clear()
            yield batch.nbytes
    job.records[name] = rows


def _chosen(job: ExportJob) -> str:
    """The records to write. Without a name, all else in the store is listed as skipped."""
    if job.name is not None:
        return job.name
    snapshot, names = job.snapshot, job.snapshot.record_names()
    if len(names) != 1:
        found = f"the records {', '.join(map(repr, names))}" if names else "no records"
        raise InvalidError(
            f"a Parquet file holds one set of records, and the store has {found}; "
            "give the name of one, or of a group of equally long arrays"
        )
    others = [path for path in snapshot.arrays if not path.startswith(f"{names[0]}/")]
    others += snapshot.table_names() + ["the main table"] * bool(len(snapshot))
    for other in others:
        job.skip(other, f"it is not part of the records {names[0]!r}")
    return names[0]


def _check_writable(field: Any) -> None:
    try:
        pq.ParquetWriter(pa.BufferOutputStream(), pa.schema([field])).close()
    except (pa.ArrowException, OSError) as error:
        raise UnsupportedError(f"column {field.name!r}: Parquet cannot hold it: {error}") from None
