"""The benchmarks' options, their printed table and their results file."""

import argparse
import importlib.metadata
import json
from pathlib import Path
from typing import Any

Rows = list[dict[str, Any]]
PEERS = ("numpy", "zarr", "tensorstore", "h5py", "blosc2", "lmdb", "torch")
PEERS += ("pyarrow", "datasets", "pylance", "bagz", "webdataset")


def parse(description: str | None, ids: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--dir", type=Path, default=Path(), help="a folder on the disk to measure")
    parser.add_argument("--scale", type=float, default=1, help="the data's size; 1 is full size")
    parser.add_argument("--rounds", type=int, default=5, help="rounds to take the median of")
    parser.add_argument(
        "--only", type=lambda text: text.split(","), default=ids, help=f"some of {','.join(ids)}"
    )
    parser.add_argument("--json", type=Path, help="a results file; its other rows are kept")
    arguments = parser.parse_args()
    if unknown := set(arguments.only) - set(ids):
        parser.error(f"unknown ids {sorted(unknown)}; there are {', '.join(ids)}")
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


def save(path: Path, rows: Rows) -> None:
    """Writes `rows` into a results file, and keeps its rows that have other ids."""
    old = json.loads(path.read_text())["rows"] if path.exists() else []
    measured = {row["id"] for row in rows}
    rows = sorted([row for row in old if row["id"] not in measured] + rows, key=lambda r: r["id"])
    installed = {it.name.lower() for it in importlib.metadata.distributions()}
    versions = {peer: importlib.metadata.version(peer) for peer in PEERS if peer in installed}
    path.parent.mkdir(parents=True, exist_ok=True)
    results = {"suite": "python", "versions": versions, "rows": rows}
    path.write_text(json.dumps(results, indent=1) + "\n")
