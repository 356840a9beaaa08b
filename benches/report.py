#!/usr/bin/env python3
"""Writes the results in benches/results into docs/benchmarks.md, its chart and the README."""

import json
import math
import re
from dataclasses import dataclass
from html import escape
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Each table's title, its results file, and how its rows' ids begin.
TABLES = {
    "The store, from Rust": ("store", ("S", "M")),
    "Direct reads, from Rust": ("store", ("D",)),
    "Direct reads, from Python": ("python", ("D",)),
    "Arrays, from Rust": ("arrays", ("A",)),
    "Arrays, from Python": ("python", ("A",)),
    "Ragged arrays and records, from Python": ("python", ("C",)),
    "Merging shards": ("python", ("J",)),
    "Tags, from Rust": ("store", ("V",)),
    "Compaction": ("python", ("V",)),
    "Remote stores": ("python", ("N",)),
    "The py-lmdb API": ("python", ("P1", "P2")),
    "DataLoader": ("python", ("P3",)),
    "The loader": ("python", ("L",)),
    "As a Zarr store": ("python", ("Z",)),
}
# The rows that stand in the README: the results file, the id, part of the work, and a title.
HEADLINES = [
    ("python", "P3", "", "Cold 110 KB samples through a `DataLoader`, each"),
    ("store", "S5", "a batch, 110 KB", "Cold 110 KB values in batches, from Rust"),
    ("store", "S1", "file paths", "Warm get by file path, from Rust"),
    ("python", "C3", "", "256 warm records with an image each"),
    ("python", "A5", "", "256 random rows of an array"),
    ("python", "A6", "64-row", "The same with zstd"),
    ("python", "N2", "First shuffled epoch", "First shuffled epoch of 1 GB from a web server"),
    ("store", "S8", "", "Writing 110 KB values, from Rust"),
    ("store", "S11", "Durable commit", "One small durable commit, from Rust"),
]
# These show a ceiling or a baseline. They do less than the row's work, or are Chunkwell again.
NOT_PEERS = re.compile(
    r"^(chunkwell|memory copy|fio|a tenth|no frees|plain (copy|dataset|file|read|download, \d))"
    r"|only reading|not compressed"
)


@dataclass
class Figure:
    name: str
    value: float
    low: float
    high: float
    cpu_share: float | None


@dataclass
class Row:
    id: str
    work: str
    unit: str
    lower_is_better: bool
    figures: list[Figure]
    checks: list[tuple[str, float, bool]]

    def best(self) -> Figure | None:
        """The best peer that was measured, at its best setting."""
        peers = [f for f in self.figures[1:] if f.value > 0 and not NOT_PEERS.search(f.name)]
        choose = min if self.lower_is_better else max
        return choose(peers, key=lambda figure: figure.value, default=None)

    def lead(self, peer: Figure) -> float:
        ours = max(self.figures[0].value, 1e-3)
        return peer.value / ours if self.lower_is_better else ours / peer.value


def load(suite: str, ids: tuple[str, ...] = ("",)) -> tuple[dict[str, str], list[Row]]:
    results = json.loads((ROOT / "benches/results" / f"{suite}.json").read_text())
    rows = [
        Row(
            row["id"],
            row["work"],
            row["unit"],
            row["lower_is_better"],
            [
                Figure(f["name"], f["value"], f["low"], f["high"], f.get("cpu_share"))
                for f in row["results"]
            ],
            [(c["target"], c["measured"], c["met"]) for c in row["checks"]],
        )
        for row in results["rows"]
        if row["id"].startswith(ids)
    ]
    rows.sort(key=lambda row: (row.id[0] == "M", row.id[0], int(re.sub(r"\D", "", row.id) or 0)))
    return results["versions"], rows


def number(value: float) -> str:
    """Three significant digits, without an exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def cpu_time(row: Row, figure: Figure) -> str:
    """For a row that reads from the disk: the CPU time of one operation, or of one megabyte."""
    if figure.cpu_share is None or not (row.id[0] == "D" or "cold" in row.work.lower()):
        return ""
    if row.unit in ("us", "ms"):
        return f", CPU {number(figure.value * figure.cpu_share)}"
    if row.unit in ("/s", "MB/s"):
        each = " a MB" if row.unit == "MB/s" else ""
        return f", CPU {number(figure.cpu_share / figure.value * 1e6)} us{each}"
    return ""


def versions() -> str:
    suites = dict.fromkeys(suite for suite, _ in TABLES.values())
    peers = [f"{name} {version}" for suite in suites for name, version in load(suite)[0].items()]
    return f"Versions: {'; '.join(peers)}.\n"


def table(title: str) -> str:
    rows = load(*TABLES[title])[1]
    lines = [
        f"### {title}\n",
        "| | Work | Unit | Chunkwell (range) | Others | Target: measured |",
        "|---|---|---|---|---|---|",
    ]
    for row in rows:
        ours, *others = row.figures
        spread = f" ({number(ours.low)} to {number(ours.high)})" if ours.low != ours.high else ""
        checks = [
            f"{target}: {number(measured)}" + ("" if met else " **missed**")
            for target, measured, met in row.checks
        ]
        peers = [f"{it.name}: {number(it.value)}{cpu_time(row, it)}" for it in others]
        cells = [row.id, row.work, row.unit, number(ours.value) + spread + cpu_time(row, ours)]
        lines.append("| " + " | ".join([*cells, "<br>".join(peers), "<br>".join(checks)]) + " |")
    return "\n".join(lines) + "\n"


def headlines() -> str:
    lines = ["| Work | Chunkwell | Best peer measured | Speed-up |", "|---|---|---|---|"]
    for suite, row_id, work, title in HEADLINES:
        (row,) = (row for row in load(suite)[1] if row.id == row_id and work in row.work)
        peer = row.best()
        assert peer, f"{row_id} has no peer"
        unit = row.unit if row.unit.startswith("/") else f" {row.unit}"
        ours, theirs = number(row.figures[0].value) + unit, number(peer.value) + unit
        lines.append(f"| {title} | {ours} | {theirs}: {peer.name} | {row.lead(peer):.2f}x |")
    return "\n".join(lines) + "\n"


def chart() -> str:
    """A bar for each row with a target: the lead over its best peer, on a logarithmic scale."""
    labels, octave, even, step = 600, 36, 690, 17
    parts, y = [], 40
    for title, source in TABLES.items():
        y += step + 6
        parts.append(f'<text x="8" y="{y}" font-weight="bold">{escape(title)}</text>')
        for row in load(*source)[1]:
            if not row.checks or not (peer := row.best()):
                continue
            y += step
            lead = row.lead(peer)
            end = even + octave * min(max(math.log2(lead), -2), 5)
            colour = "#2a7ab0" if lead >= 1 else "#d1603d"
            label = escape(f"{row.id}  {row.work.replace('`', '')} ({row.unit})")
            parts += [
                f'<text x="{labels}" y="{y}" text-anchor="end">{label}</text>',
                f'<rect x="{min(even, end):.0f}" y="{y - 11}" height="13" fill="{colour}"'
                f' width="{max(abs(end - even), 1):.0f}"/>',
                f'<text x="{max(even, end) + 5:.0f}" y="{y}">'
                f"{number(lead)}x {escape(peer.name)}</text>",
            ]
    grid = [
        f'<path d="M{even + power * octave} 46V{y + 8}" stroke="#ddd"/>'
        f'<text x="{even + power * octave}" y="40" text-anchor="middle">{2.0**power:g}x</text>'
        for power in range(-2, 6)
    ]
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1100 {y + 16}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="8" y="20" font-size="15" font-weight="bold">'
        "How many times better Chunkwell is than the best peer in each row</text>",
    ]
    return "\n".join([*head, *grid, *parts, "</svg>\n"])


def replace(page: str, marker: str, text: str) -> None:
    path = ROOT / page
    before, rest = path.read_text().split(f"<!-- {marker} -->\n")
    after = rest.split("<!-- end -->", 1)[1]
    path.write_text(f"{before}<!-- {marker} -->\n{text}<!-- end -->{after}")


if __name__ == "__main__":
    replace("docs/benchmarks.md", "results", "\n".join([versions(), *map(table, TABLES)]))
    replace("README.md", "headline", headlines())
    (ROOT / "docs/benchmarks.svg").write_text(chart())
