"""Runs the array and DataLoader benchmarks beside their peers. Use a release build.

    pip install ./python --group python/pyproject.toml:bench
    python python/benches/run.py --dir /mnt/disk --json results.json

P3 also needs PyTorch. At full size it writes 9 GB, which it deletes again.
"""

import argparse
import importlib
import importlib.metadata
import importlib.util
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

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


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--dir", type=Path, default=Path(), help="a folder on the disk to measure")
    parser.add_argument("--scale", type=float, default=1, help="the data's size; 1 is full size")
    parser.add_argument("--rounds", type=int, default=5, help="rounds to take the median of")
    parser.add_argument("--only", type=lambda ids: ids.split(","), default=IDS, help="as in A1,A5")
    parser.add_argument("--json", type=Path, help="a results file; its other rows are kept")
    arguments = parser.parse_args()
    if unknown := set(arguments.only) - set(IDS):
        parser.error(f"unknown ids {sorted(unknown)}; there are {', '.join(IDS)}")
    if not (0 < arguments.scale < float("inf") and arguments.rounds > 0):
        parser.error("--scale and --rounds must be positive")
    if not arguments.dir.is_dir():
        parser.error(f"{arguments.dir} is not a folder")
    return arguments


def show(row: dict[str, Any]) -> None:
    print(f"\n{row['id']}  {row['work']}")
    print(f"  {'':36}{row['unit']:>13}{'peak MB':>10}{'read KB':>11}{'written KB':>12}")
    for it in row["results"]:
        traffic = f"{it['bytes_read'] / 1e3:11,.1f}{it['bytes_written'] / 1e3:12,.1f}"
        print(
            f"  {it['name']:36}{it['value']:13,.2f}{it['peak_memory_bytes'] / 1e6:10.1f}{traffic}"
        )
    for check in row["checks"]:
        verdict = "met" if check["met"] else "MISSED"
        print(f"  {verdict}: {check['target']}: {check['measured']:.2f}", flush=True)


def save(path: Path, rows: list[dict[str, Any]]) -> None:
    """Replaces the file's rows that have the ids of `rows`."""
    old = json.loads(path.read_text())["rows"] if path.exists() else []
    measured = {row["id"] for row in rows}
    rows = sorted([row for row in old if row["id"] not in measured] + rows, key=lambda r: r["id"])
    groups = sorted({row["id"][0] for row in rows})
    suite = {"A": "python-arrays", "P": "python-loader"}.get("".join(groups), "python")
    peers = [peer for group in groups for peer in PEERS[group]]
    versions = {peer: importlib.metadata.version(peer) for peer in peers}
    path.write_text(
        json.dumps({"suite": suite, "versions": versions, "rows": rows}, indent=1) + "\n"
    )


def main() -> None:
    arguments = parse()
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
            save(arguments.json, rows)


if __name__ == "__main__":
    main()
