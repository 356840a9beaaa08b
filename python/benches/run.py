"""Measures Chunkwell beside its Python peers. Use a release build.

    pip install ./python --group python/pyproject.toml:bench
    python python/benches/run.py --dir /mnt/disk --json results.json

A1 to A8 are arrays, C1 to C4 records, C5 imports, D1 direct reads, J1 merging, L1 to L5 the loader,
N1 to N4 remote stores, P1 and P2 the py-lmdb API, P3 a DataLoader, V3 compaction, and Z1 to Z6 the
Zarr store. L3, N2 to N4 and P3 also need PyTorch, L4 a GPU, and the N rows nginx, openssl and curl.
At full size it needs 9 GB of disk, and deletes what it writes.
"""

import importlib
import importlib.util
import sys
import tempfile
from pathlib import Path

from command import parse, save, show
from harness import Bench

# The ids that each function measures.
BENCHMARKS = {
    ("A1", "A2"): "array_reads.single_rows",
    ("A3",): "array_writes.row_writes",
    ("A4",): "array_writes.appends",
    ("A5",): "array_reads.raw_batches",
    ("A6",): "array_reads.compressed_batches",
    ("A7",): "array_writes.whole_arrays",
    ("A8",): "array_writes.many_arrays",
    ("C1",): "record_reads.token_documents",
    ("C2",): "record_reads.short_strings",
    ("C3",): "record_reads.images",
    ("C4",): "record_reads.sizes",
    ("C5",): "imports.parquet_and_tar",
    ("D1",): "direct_reads.cold_batches",
    ("J1",): "merges.four_shards",
    ("L1",): "loader.large_rows",
    ("L2",): "loader.small_rows",
    ("L3",): "loader.jpegs",
    ("L4",): "loader.onto_a_gpu",
    ("L5",): "mixtures.mixtures",
    ("N1",): "remote_reads.one_value",
    ("N2", "N3"): "remote_reads.two_epochs",
    ("N4",): "remote_reads.beyond_the_cache",
    ("P1",): "lmdb_gets.warm_gets",
    ("P2",): "lmdb_gets.cold_gets",
    ("P3",): "dataloader.cold_batches",
    ("V3",): "compaction.half_deleted",
    ("Z1",): "zarr_store.writes",
    ("Z2",): "zarr_store.warm_reads",
    ("Z3",): "zarr_store.cold_reads",
    ("Z4",): "zarr_store.rows_of_shards",
    ("Z5",): "zarr_store.counts",
    ("Z6",): "zarr_store.deletes",
}


def main() -> None:
    arguments = parse(__doc__, [id for ids in BENCHMARKS for id in ids])
    for ids, name in BENCHMARKS.items():
        if not set(ids) & set(arguments.only):
            continue
        if ids[0] in ("L3", "L4", "N2", "N4", "P3") and importlib.util.find_spec("torch") is None:
            print(f"{ids[0]} is skipped: PyTorch is not installed", file=sys.stderr)
            continue
        module, function = name.split(".")
        benchmark = getattr(importlib.import_module(module), function)
        rows = []
        with tempfile.TemporaryDirectory(prefix="chunkwell-bench-", dir=arguments.dir) as folder:
            for row in benchmark(Bench(Path(folder), arguments.scale, arguments.rounds)):
                if arguments.scale != 1:
                    row.work += f" (data at {arguments.scale:g} of full size)"
                rows.append(row.as_json())
                show(rows[-1])
        if arguments.json:
            save(arguments.json, rows)


if __name__ == "__main__":
    main()
