import gc
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import chunkwell as cw

LONG = os.environ.get("CHUNKWELL_LONG") == "1"
settings.register_profile(
    "chunkwell",
    max_examples=5000 if LONG else 200,
    derandomize=not LONG,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("chunkwell")

# A shell starts background jobs with SIGINT ignored, and the tests of Ctrl-C would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def no_collection():
    """Hypothesis's callback in the garbage collector would swallow a KeyboardInterrupt."""
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def store(tmp_path):
    """An empty, writable store, which must pass its own check when the test is over."""
    with cw.open(tmp_path / "data.cw", "x") as opened:
        yield opened
    with cw.open(opened.path) as reopened:
        reopened.check()


@pytest.fixture
def run_python(tmp_path):
    """Runs a script in a new interpreter and returns what it printed."""

    def run(source, *args):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(source))
        command = [sys.executable, script, *map(str, args)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def run_released(tmp_path):
    """Runs a script with the package of the first release, and returns what it printed."""
    released = Path(__file__).parents[2] / "tests/released"
    package = subprocess.run([released, "package"], capture_output=True, text=True)
    assert package.returncode == 0, package.stderr

    def run(source, *args):
        command = [sys.executable, "-c", textwrap.dedent(source), *map(str, args)]
        env = os.environ | {"PYTHONPATH": package.stdout.strip()}
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=env)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
