"""The published figures are those of the results files, each beside its best peer."""

import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]
report = runpy.run_path(str(ROOT / "benches/report.py"))


def row(lower_is_better, figures):
    figures = [report["Figure"](name, it, it, it, None) for name, it in figures.items()]
    return report["Row"]("S1", "work", "us", lower_is_better, figures, [])


def test_the_best_peer_is_taken_at_its_best_setting_and_a_ceiling_is_no_peer():
    rates = {"chunkwell": 7, "LMDB": 1, "redb": 3, "redb, tuned": 4, "fio, depth 32": 9}
    assert row(False, rates).best().name == "redb, tuned"
    times = {"chunkwell": 4, "chunkwell, tuned": 1, "h5py": 90, "numpy": 3, "memory copy": 2}
    assert row(True, times).best().name == "numpy"


def test_the_pages_show_the_results_files():
    assert report["headlines"]() in (ROOT / "README.md").read_text(encoding="utf-8")
    page = (ROOT / "docs/benchmarks.md").read_text(encoding="utf-8")
    assert [title for title in report["TABLES"] if report["table"](title) not in page] == []
