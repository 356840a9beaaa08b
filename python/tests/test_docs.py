"""The examples of the manual."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import chunkwell as cw

PYTHON = Path(__file__).parents[1]


def examples(page):
    text = (PYTHON.parent / page).read_text(encoding="utf-8")
    return re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def manual(with_torch):
    """The manual's examples as one script, since each goes on from those before it."""
    blocks = examples("docs/python.md")
    assert len(blocks) > 5
    return "\n".join(block for block in blocks if with_torch or "torch" not in block)


def test_the_manual_runs(run_python):
    assert run_python(manual(with_torch=False)) == ""


def test_the_manual_runs_with_pytorch(run_python):
    pytest.importorskip("torch", reason="PyTorch is not installed")
    assert run_python(manual(with_torch=True)) == ""


def test_the_page_on_ragged_arrays_runs(run_python):
    assert run_python("\n".join(examples("docs/ragged.md"))) == ""


@pytest.mark.parametrize("page", ["datasets", "training"])
def test_the_pages_on_datasets_and_training_run(run_python, page):
    pytest.importorskip("torch", reason="PyTorch is not installed")
    strict = "import warnings, chunkwell; warnings.simplefilter('error', chunkwell.Warning)"
    assert run_python("\n".join([strict, *examples(f"docs/{page}.md")])) == ""


def test_the_page_on_records_runs(run_python):
    assert run_python("\n".join(examples("docs/records.md"))) == ""


def test_the_page_on_versions_runs(run_python):
    assert run_python("\n".join(examples("docs/versions.md"))) == ""


def test_the_page_on_the_loader_runs(run_python):
    pytest.importorskip("torch", reason="PyTorch is not installed")
    assert run_python("\n".join(examples("docs/loader.md"))) == ""


def test_the_readme_trains_from_a_packed_folder(run_python, tmp_path):
    pytest.importorskip("torch", reason="PyTorch is not installed")
    from PIL import Image

    for name in ("cat/1.jpg", "cat/2.png", "dog/1.jpg"):
        path = tmp_path / "images" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (30, 20)).save(path)
    pack = [sys.executable, "-m", "chunkwell", "pack", "images", "images.cw"]
    subprocess.run(pack, cwd=tmp_path, check=True)
    training, _ = examples("README.md")
    assert run_python(training) == "torch.Size([3, 64, 64, 3]) tensor(2)\n" * 2


def test_the_readme_appends_from_several_processes(tmp_path):
    _, appending = examples("README.md")
    running = [subprocess.Popen([sys.executable, "-c", appending], cwd=tmp_path) for _ in range(3)]
    assert [process.wait() for process in running] == [0, 0, 0]
    with cw.open(tmp_path / "data.cw") as store:
        assert store.arrays["x"][...].sum() == 3000 * 256
