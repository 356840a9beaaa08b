"""`install()` and `python -m chunkwell.lmdb` reach code that says `import lmdb`, in any process."""

import importlib.util
import io
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import venv
from pathlib import Path

import numpy as np
import pytest

import chunkwell.lmdb

real = pytest.importorskip("lmdb")

PACKAGE = Path(chunkwell.__file__).parent
SWITCH = ["-m", "chunkwell.lmdb"]
INSTALL = "import chunkwell.lmdb; chunkwell.lmdb.install()\n"
WHICH = "import lmdb; print(lmdb.__name__)"
OURS = "chunkwell.lmdb\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def write(name, source):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(textwrap.dedent(source))
    return name


def run(*arguments, python=sys.executable, input="", **variables):
    env = {key: value for key, value in (os.environ | variables).items() if value is not None}
    command = [python, *arguments]
    return subprocess.run(command, capture_output=True, text=True, input=input, env=env)


def output(*arguments, **options):
    done = run(*arguments, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def environment(path, *packages):
    """Another Python, which has only `packages`."""
    venv.create(path, symlinks=True)
    (site,) = path.glob("lib/python*/site-packages")
    for package in packages:
        source = Path(package.__file__).parent
        (site / source.name).symlink_to(source)
    return str(path / "bin/python")


IMPORTS = """
    import importlib.util, sys
    assert importlib.util.find_spec("lmdb") is not None
    import lmdb.aio
    from lmdb import Error, aio, open
    from lmdb.aio import wrap
    import chunkwell.lmdb as ours, chunkwell.lmdb.aio
    assert (lmdb, aio, Error, open, wrap) == (ours, ours.aio, ours.Error, ours.open, ours.aio.wrap)
    assert aio is sys.modules["chunkwell.lmdb.aio"] and importlib.util.find_spec("lmdb.aio")
    print(lmdb.__name__)
"""


@pytest.mark.parametrize("has_py_lmdb", [True, False])
def test_every_form_of_import_gives_ours(tmp_path, has_py_lmdb):
    python = environment(tmp_path / "env", chunkwell, np, *[real] * has_py_lmdb)
    options = {"python": python, "PYTHONPATH": None}
    assert run("-c", WHICH, **options).stdout == "lmdb\n" * has_py_lmdb
    Path("lmdb").mkdir()  # A folder of datasets, which Python could take for a package.
    imports = textwrap.dedent(IMPORTS)
    assert output("-c", INSTALL + imports, **options) == OURS
    assert output(*SWITCH, "-c", imports, **options) == OURS


CHILDREN = """
    import multiprocessing, subprocess, sys

    class Job:
        def __call__(self):
            import lmdb
            grandchild = subprocess.check_output([sys.executable, "-c", WHICH], text=True)
            return lmdb.__name__, grandchild.strip()

    if __name__ == "__main__":
        with multiprocessing.get_context("forkserver").Pool(1) as early:
            early.apply(int)
        if sys.argv[1:]:
            import chunkwell.lmdb
            chunkwell.lmdb.install()
        for method in ("fork", "spawn", "forkserver"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                print(*pool.apply(Job()), sep="\\n")
""".replace("WHICH", repr(WHICH))


@pytest.mark.parametrize("line", ["job.py install", "-m chunkwell.lmdb job.py"])
def test_children_and_their_children_get_ours(line):
    write("job.py", CHILDREN)
    assert output("-W", "ignore::DeprecationWarning", *line.split()) == OURS * 6


def test_threads_that_import_at_once_all_get_ours():
    source = """
        from concurrent.futures import ThreadPoolExecutor
        def which(_):
            import lmdb
            return lmdb.Environment.__module__.split(".")[0]
        print(*set(ThreadPoolExecutor(8).map(which, range(8))))
    """
    assert output(*SWITCH, write("threads.py", source)) == "chunkwell\n"


def test_the_ranks_of_torchrun_get_ours():
    pytest.importorskip("torch", reason="PyTorch is not installed")
    write("rank.py", "import lmdb, os; open(os.environ['RANK'], 'w').write(lmdb.__name__)")
    # This is how torchrun starts them. All of it would listen on every address of the machine.
    source = """
        import sys
        from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs, start_processes
        ranks = start_processes(
            "ranks",
            sys.executable,
            {rank: ("-u", "rank.py") for rank in (0, 1)},
            {rank: {"RANK": str(rank)} for rank in (0, 1)},
            DefaultLogsSpecs("logs"),
        )
        assert not ranks.wait().is_failed()
    """
    done = run(*SWITCH, write("launch.py", source))
    assert done.returncode == 0, done.stderr
    assert [Path(rank).read_text() for rank in "01"] == ["chunkwell.lmdb"] * 2


PROGRAM = """
import os, sys
print(sys.argv, sys.path[0], __name__, __spec__ and __spec__.name, globals().get("__file__"))
print(sys.flags, sys.warnoptions, sys.stdout.write_through, "numpy" in sys.modules)
print(sys.modules["__main__"].__dict__ is globals(), repr(sys.stdin.read()))
if "fail" in sys.argv:
    raise ValueError("as asked")
sys.exit(7)
"""


@pytest.mark.parametrize(
    ("options", "switch", "program"),
    [
        ([], SWITCH, ["app/__main__.py", "-m", "--help", "two words", ""]),
        ([], SWITCH, ["app/__main__.py", "fail"]),
        ([], SWITCH, ["--", "app"]),
        (["-O", "-W", "error", "-X", "utf8"], SWITCH, ["-m", "app", "fail"]),
        (["-P"], ["-mchunkwell.lmdb"], ["-c", PROGRAM, "chunkwell.lmdb"]),
        ([], SWITCH, ["-", "fail"]),
        ([], SWITCH, ["absent.py"]),
    ],
)
def test_a_program_runs_as_under_plain_python(options, switch, program):
    write("app/__main__.py", PROGRAM)
    plain, switched = (run(*options, *it, *program, input=PROGRAM) for it in ([], switch))
    assert plain.returncode == switched.returncode != 0
    assert plain.stderr == switched.stderr
    # Under -P, Python starts the path with PYTHONPATH.
    skipped = 1 if "-P" in options else 0
    assert plain.stdout.splitlines()[skipped:] == switched.stdout.splitlines()[skipped:]


def test_options_joined_to_the_switch_are_kept():
    source = "import sys, lmdb; print(sys.flags.optimize, lmdb.__name__)"
    assert output("-OOm", "chunkwell.lmdb", "-c", source) == f"2 {OURS}"


def test_a_profiler_before_the_switch_sees_the_program():
    write("train.py", f"def a_step():\n    {WHICH}\na_step()")
    printed = output("-m", "cProfile", *SWITCH, "train.py")
    assert printed.startswith(OURS) and "(a_step)" in printed


def test_a_signal_reaches_the_program():
    source = "import sys; print(flush=True); sys.stdin.read()"
    command = [sys.executable, *SWITCH, "-c", source]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait() == -signal.SIGTERM


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-m chunkwell.lmdb", "name a program"),
        ("-m chunkwell.lmdb -I train.py", "'-I' is no option"),
        ("-I -m chunkwell.lmdb train.py", "-E and -I ignore"),
        ("-m chunkwell.lmdb -m lmdb train.py", "`python -m lmdb` is not part"),
    ],
)
def test_a_line_that_would_not_switch_is_refused(tmp_path, line, words):
    write("train.py", WHICH)
    done = run(*line.split(), python=environment(tmp_path / "env", chunkwell, np))
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("usage:") and words in done.stderr


def test_a_program_that_runs_the_command_within_itself_is_not_replaced():
    source = "import runpy; runpy.run_module('chunkwell.lmdb', run_name='__main__')"
    done = run("-c", source, write("train.py", WHICH))
    assert (done.returncode, done.stdout) == (1, "") and "chunkwell.lmdb.install()" in done.stderr


def test_the_command_has_help():
    assert "-m MODULE" in output(*SWITCH, "--help")


def test_pythonpath_and_sitecustomize_keep_working(tmp_path):
    write("mine/sitecustomize.py", "import builtins; builtins.CUSTOM = 'custom'")
    write("mine/helper.py", "")
    write("mine/lmdb.py", "raise AssertionError('the switch comes first')")
    child = f"import helper; print(CUSTOM); {WHICH}"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    python = environment(tmp_path / "env", chunkwell, np)
    options = {"python": python, "PYTHONPATH": os.path.abspath("mine")}
    assert output("-c", INSTALL + parent, **options) == f"custom\n{OURS}"
    assert output(*SWITCH, "-c", child, **options) == f"custom\n{OURS}"


@pytest.mark.parametrize("before", [None, "", "a::b"])
def test_installing_adds_one_entry_however_often_and_writes_nothing(tmp_path, before):
    source = """
        import os, sys, chunkwell.lmdb
        path = sys.path[:]
        sys.addaudithook(lambda event, args: event in CHANGES and print(event, args))
        sys.addaudithook(lambda event, args: event == "open" and args[2] & 3 and print(args))
        chunkwell.lmdb.install()
        chunkwell.lmdb.install()
        shim = sys.path.pop(1)
        assert sys.path == path
        print(os.environ["PYTHONPATH"].replace(shim, "SHIM"))
    """.replace("CHANGES", "('os.mkdir', 'os.symlink', 'os.link', 'os.rename')")
    python = environment(tmp_path / "env", chunkwell, np)
    printed = output("-B", write("twice.py", source), python=python, PYTHONPATH=before)
    assert printed == (f"SHIM:{before}\n" if before else "SHIM\n")


def test_workers_get_ours_though_another_lmdb_lies_beside_the_script():
    write("lmdb.py", "raise AssertionError('the switch comes first')")
    source = f"""
        import multiprocessing, chunkwell.lmdb
        if __name__ == "__main__":
            chunkwell.lmdb.install()
            worker = multiprocessing.get_context("spawn").Process(target=exec, args=[{WHICH!r}])
            worker.start()
            worker.join()
    """
    assert output(write("train.py", source)) == OURS


def test_installing_after_py_lmdb_was_imported_says_what_that_means():
    source = f"import lmdb as early, lmdb.aio\n{INSTALL * 2}print(early.__name__)\n"
    source += "early.open('still works').close()\n"
    done = run("-W", "always", "-c", source + textwrap.dedent(IMPORTS))
    assert done.stdout == f"lmdb\n{OURS}"
    assert done.stderr.count("<string>:2: Warning: lmdb was imported before install()") == 1
    assert done.stderr.count("keep py-lmdb") == 1


@pytest.mark.parametrize("has_py_lmdb", [True, False])
def test_a_python_without_chunkwell_keeps_what_it_has(tmp_path, has_py_lmdb):
    other = environment(tmp_path / "other", *[real] * has_py_lmdb)
    options = {"python": environment(tmp_path / "env", chunkwell, np), "PYTHONPATH": None}
    parent = [*SWITCH, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])", other, "-c"]
    assert output(*parent, "print('no lmdb, no word')", **options) == "no lmdb, no word\n"
    done = run(*parent, f"import lmdb.aio; lmdb.open('made').close(); {WHICH}", **options)
    assert f"{other} cannot switch to chunkwell.lmdb" in done.stderr
    assert done.stdout == "lmdb\n" * has_py_lmdb
    assert has_py_lmdb or done.stderr.endswith("ModuleNotFoundError: No module named 'lmdb'\n")


def test_a_folder_that_pythonpath_cannot_name_is_refused():
    shutil.copytree(PACKAGE, "a:b/chunkwell", copy_function=os.symlink)
    done = run("-c", f"import sys; sys.path.insert(0, 'a:b'); {INSTALL}")
    assert "UnsupportedError: PYTHONPATH cannot name" in done.stderr


LSUN = """
    import sys
    if sys.argv[1:]:
        import chunkwell.lmdb; chunkwell.lmdb.install()
    from torch.utils.data import DataLoader
    from torchvision.datasets import LSUN
    from torchvision.transforms import PILToTensor

    if __name__ == "__main__":
        data = LSUN("lsun", ["bedroom_train", "tower_train"], transform=PILToTensor())
        print(type(data.dbs[0].env).__module__)
        for method in ("fork", "spawn"):
            loader = DataLoader(data, 5, num_workers=1, multiprocessing_context=method)
            print([(images[:, 0, 0, 0].tolist(), labels.tolist()) for images, labels in loader])
"""


@pytest.mark.parametrize("line", ["train.py install", "-m chunkwell.lmdb train.py"])
def test_torchvision_reads_lsun_unchanged(line):
    if importlib.util.find_spec("torchvision") is None:
        pytest.skip("torchvision is not installed")
    from PIL import Image

    os.mkdir("lsun")
    # One class is LMDB's own file, and the other a store.
    for module, name, shades in ((real, "bedroom", 0), (chunkwell.lmdb, "tower", 100)):
        with module.open(f"lsun/{name}_train_lmdb") as env, env.begin(write=True) as txn:
            for i in range(5):
                Image.new("L", (8, 8), shades + i).save(image := io.BytesIO(), "PNG")
                txn.put(b"%040x" % i, image.getvalue())
    write("train.py", LSUN)
    done = run(*line.split())
    assert done.returncode == 0, done.stderr
    module, *epochs = done.stdout.splitlines()
    assert module.startswith("chunkwell.lmdb")
    assert epochs == [str([([0, 1, 2, 3, 4], [0] * 5), ([100, 101, 102, 103, 104], [1] * 5)])] * 2
