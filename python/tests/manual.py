"""The manual's pages, and how their examples are run."""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^ *```(.*)\n((?s:.*?))^ *```$", re.MULTILINE)
# Lines that install, build or measure are left to tests/install and the command's own tests.
COMMAND = re.compile(r"^(?:\$ )?(chunkwell (?!bench).*)", re.MULTILINE)


@dataclass
class Example:
    page: str
    line: int
    language: str
    code: str

    def statement(self):
        """Python that runs this example, or nothing if it has nothing to run."""
        if self.language == "python":
            padded, path = "\n" * self.line + self.code, str(ROOT / self.page)
            return f"exec(compile({padded!r}, {path!r}, 'exec'))"
        if self.language in ("sh", "console") and (commands := COMMAND.findall(self.code)):
            script = "\n".join(['chunkwell() { "$0" -m chunkwell "$@"; }', *commands])
            line = ["bash", "-eo", "pipefail", "-c", script, sys.executable]
            return f"_subprocess.run({line!r}, check=True, stdout=_subprocess.DEVNULL)"
        return ""


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page):
    source = text(page)
    return [
        Example(page, source.count("\n", 0, found.start(2)), *found.groups())
        for found in FENCE.finditer(source)
    ]


def examples(page):
    """A page's Python blocks, and its shell blocks that call `chunkwell`."""
    return [block for block in blocks(page) if block.statement()]


def needs_a_server(page):
    return any("://" in example.code for example in examples(page))


def run(examples, folder):
    """Runs examples in order in one new interpreter, and returns what their Python printed."""
    if any("torch" in example.code for example in examples):
        pytest.importorskip("torch", reason="PyTorch is not installed")
    script = [
        "import subprocess as _subprocess, warnings as _warnings, chunkwell as _chunkwell",
        "_warnings.simplefilter('error', _chunkwell.Warning)",
        *(example.statement() for example in examples),
    ]
    line = [sys.executable, "-c", "\n".join(script)]
    done = subprocess.run(
        line, stdin=subprocess.DEVNULL, capture_output=True, text=True, cwd=folder
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
