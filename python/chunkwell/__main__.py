"""The `chunkwell` command, also run as `python -m chunkwell`."""

import signal
import sys

from chunkwell._native import run_command


def main() -> int:
    """Run the command on `sys.argv` and return its exit status."""
    # Python's own handler would only take note of Ctrl-C until the command had finished.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command(["chunkwell", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
