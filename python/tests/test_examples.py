"""The training examples learn, and after a kill they resume to the same samples and losses."""

import math
import os
from pathlib import Path

import pytest

pytest.importorskip("torch", reason="PyTorch is not installed")
pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

# Each run is a forked child, so that the slow imports happen once.
RUNS = """
    import os, runpy, signal, sys
    import torch, torch._dynamo

    example, checkpoint, last_words = sys.argv[1:]
    del sys.argv[1:]
    runpy.run_path(example)
    torch.set_num_threads(1)

    def run(is_killed):
        def show(line):
            print(line, flush=True)
            if is_killed and line.startswith(last_words):
                os.kill(os.getpid(), signal.SIGKILL)

        if os.fork() == 0:
            runpy.run_path(example, {"print": show}, "__main__")
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == (-signal.SIGKILL if is_killed else 0)
        print("next run", flush=True)

    run(False), os.remove(checkpoint), run(True), run(False)
"""


@pytest.fixture
def whole_run(run_python, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    def run(example, checkpoint):
        path = Path(__file__).parents[1] / "examples" / example
        runs = run_python(RUNS, path, checkpoint, "step 57 ").split("next run\n")
        whole, killed, resumed, _ = (printed.splitlines() for printed in runs)
        assert killed == whole[:57] and resumed == whole[50:]
        batches = [line.split()[3] for line in whole if line.startswith("step")]
        assert len(set(batches)) == len(batches) > 90
        return [float(line.split()[-1]) for line in whole]

    return run


def test_the_image_classifier(whole_run):
    assert whole_run("train_digits.py", "digits.pt")[-1] > 0.9


def test_the_language_model(whole_run):
    losses = whole_run("train_language_model.py", "language.pt")
    assert losses[0] > 0.95 * math.log(256) and max(losses[-10:]) < 2.8
