"""Runs a user's script as Python would, once a module of ours stands in for one that it imports."""

import runpy
import sys
from collections.abc import Callable
from pathlib import Path


def run_script(package: str, imported_name: str, install: Callable[[], object]) -> int:
    """Implements `python -m PACKAGE SCRIPT [ARG...]`, and returns the exit status."""
    usage = f"usage: python -m {package} SCRIPT [ARG...]\nRuns a script that says `import {imported_name}`."
    if sys.argv[1:2] in (["-h"], ["--help"]):
        print(usage)
        return 0
    if len(sys.argv) < 2 or not Path(sys.argv[1]).is_file():
        if len(sys.argv) >= 2:
            print(f"error: {sys.argv[1]!r} is not a file.", file=sys.stderr)
        print(usage, file=sys.stderr)
        return 2
    install()
    del sys.argv[0]
    if not sys.flags.safe_path:  # As with `python SCRIPT`, the script's folder replaces the working directory.
        sys.path[0] = str(Path(sys.argv[0]).resolve().parent)
    runpy.run_path(sys.argv[0], run_name="__main__")
    return 0
