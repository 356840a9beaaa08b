"""The examples of the manual, and the training example."""

import re
from pathlib import Path

import pytest

PYTHON = Path(__file__).parents[1]


def manual(with_torch):
    """The manual's examples as one script, since each goes on from those before it."""
    text = (PYTHON.parent / "docs" / "python.md").read_text()
    blocks = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert len(blocks) > 5
    return "\n".join(block for block in blocks if with_torch or "torch" not in block)


def test_the_manual_runs(run_python):
    assert run_python(manual(with_torch=False)) == ""


def test_the_manual_runs_with_pytorch(run_python):
    pytest.importorskip("torch", reason="PyTorch is not installed")
    assert run_python(manual(with_torch=True)) == ""


def test_the_training_example_learns(run_python):
    pytest.importorskip("torch", reason="PyTorch is not installed")
    printed = run_python((PYTHON / "examples" / "train_digits.py").read_text())
    assert float(printed.split()[-1]) > 0.85


def test_the_readme_example_runs(run_python):
    pytest.importorskip("torch", reason="PyTorch is not installed")
    readme = (PYTHON.parent / "README.md").read_text()
    (example,) = re.findall(r"^```python\n(.*?)^```", readme, re.DOTALL | re.MULTILINE)
    assert run_python(example).strip() == "tensor([3])"
