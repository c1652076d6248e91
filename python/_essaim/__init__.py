"""The engine and the `essaim` command. They are a separate package so that the command starts without NumPy."""

import signal
import sys

from _essaim import native


def main() -> int:
    """Runs the command line, and returns its exit status."""
    # Python's own handler would wait for the command to end.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return native.run_command(sys.argv)
