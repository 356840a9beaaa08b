"""Runs the array and DataLoader benchmarks beside their peers. Use a release build.

    pip install ./python --group python/pyproject.toml:bench
    python python/benches/run.py --dir /mnt/disk --json results.json

P3 also needs PyTorch. At full size it writes 9 GB, which it deletes again.
"""

import importlib
import importlib.metadata
import importlib.util
import sys
import tempfile
from pathlib import Path

from command import Rows, merged, parse, save, show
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
    ("P3",): "dataloader.cold_batches",
}
IDS = [id for ids in BENCHMARKS for id in ids]
PEERS = {"A": ("numpy", "zarr", "tensorstore", "h5py", "blosc2", "lmdb"), "P": ("torch", "lmdb")}


def record(path: Path, rows: Rows) -> None:
    """Saves the rows under the name of the suite that the whole file then holds."""
    rows = merged(path, rows)
    groups = sorted({row["id"][0] for row in rows})
    suite = {"A": "python-arrays", "P": "python-loader"}.get("".join(groups), "python")
    peers = [peer for group in groups for peer in PEERS[group]]
    save(path, suite, {peer: importlib.metadata.version(peer) for peer in peers}, rows)


def main() -> None:
    arguments = parse(__doc__, IDS)
    for ids, name in BENCHMARKS.items():
        if not set(ids) & set(arguments.only):
            continue
        if "P3" in ids and importlib.util.find_spec("torch") is None:
            print("P3 is skipped: PyTorch is not installed", file=sys.stderr)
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
            record(arguments.json, rows)


if __name__ == "__main__":
    main()
