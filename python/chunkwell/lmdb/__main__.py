"""`python -m chunkwell.lmdb train.py ARGS`: runs a program whose `import lmdb` gives this package.

It starts Python anew, with the same command line less `-m chunkwell.lmdb`. So the program runs just
as it does without, and can still set up NumPy before that is imported.
"""

import os
import re
import signal
import subprocess
import sys

from chunkwell._errors import UnsupportedError
from chunkwell.lmdb._install import switch_children

_USAGE = "usage: python [OPTIONS] -m chunkwell.lmdb (SCRIPT | -m MODULE | -c CODE | -) [ARGS]"
_HELP = "Runs a program so that `import lmdb` gives chunkwell.lmdb, in its child processes too."


def _refusal(program: list[str]) -> str | None:
    if __package__ != "chunkwell.lmdb":
        return "`python -m lmdb` is not part of chunkwell.lmdb; see `chunkwell --help`"
    if program in ([], ["--"]):
        return "name a program to run"
    first = program[0]
    if first.startswith("-") and first[:2] not in ("-", "-c", "-m") and first != "--":
        return f"{first!r} is no option of this command; Python's own go before -m chunkwell.lmdb"
    if sys.flags.ignore_environment:
        return "the switch needs PYTHONPATH, which -E and -I ignore; call chunkwell.lmdb.install()"
    return None


def _options(program: list[str]) -> list[str] | None:
    """What stands between `python` and `-m chunkwell.lmdb`, if the process was started so."""
    match sys.orig_argv[1 : len(sys.orig_argv) - len(program)]:
        case [*options, flags, "chunkwell.lmdb"]:
            pass
        case [*options, last] if last.endswith("chunkwell.lmdb"):
            flags = last.removesuffix("chunkwell.lmdb")
        case _:
            return None
    # "-m" may be joined to the options before it, as in "-um".
    if not re.fullmatch("-[A-Za-z]*m", flags):
        return None
    return options if flags == "-m" else [*options, flags[:-1]]


def _main(program: list[str]) -> int:
    if program[:1] in (["-h"], ["--help"]):
        print(_USAGE, _HELP, sep="\n\n")
        return 0
    if refusal := _refusal(program):
        print(_USAGE, f"error: {refusal}", sep="\n", file=sys.stderr)
        return 2
    if (options := _options(program)) is None:
        sys.exit("error: this would replace its caller; call chunkwell.lmdb.install()")
    try:
        switch_children()
    except UnsupportedError as error:
        sys.exit(f"error: {error}")
    command = [sys.executable, *options, *program]
    if sys.platform == "win32":
        # Windows cannot replace a process. It sends Ctrl-C to the program too, which decides.
        signal.signal(signal.SIGINT, lambda *_: None)
        return subprocess.call(command)
    os.execv(sys.executable, command)


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1:]))
