"""The package as a program: its command on a terminal, and what it says when it cannot start."""

import os
import subprocess
import sys

import pytest


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("arguments", [["get", "\x1b[2Jkey"], ["ls", "--null"]])
def test_a_terminal_is_given_only_text(store, arguments):
    store["\x1b[2Jkey"] = "\x1b[2J\x9bline\n\tnext".encode()
    command = [sys.executable, "-m", "chunkwell", arguments[0], store.path, arguments[1]]
    screen, terminal = os.openpty()
    subprocess.run(command, stdout=terminal, check=True)
    os.write(terminal, b"<end>")
    shown = b""
    while not shown.endswith(b"<end>"):
        shown += os.read(screen, 1000)
    os.close(terminal)
    os.close(screen)
    assert shown.startswith(rb"\u{1b}[2J")
    assert all(c.isprintable() or c in "\r\n\t" for c in shown.decode())
    assert subprocess.check_output(command).startswith(b"\x1b[2J")


def test_an_old_numpy_is_refused_by_its_version(run_python):
    script = """
        import numpy
        numpy.__version__ = "1.26.4"
        try:
            import chunkwell
        except ImportError as error:
            print(error)
    """
    assert "needs NumPy 2.0 or later, but 1.26.4" in run_python(script)
