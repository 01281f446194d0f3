"""Runs Cargo as a user would who has activated this Python environment, and has no network."""

import functools
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

from tests.support.c_programs import compiler, lacking
from tests.support.paths import ROOT

CRATE = ROOT / "rust"
PACKAGE = tomllib.loads((CRATE / "Cargo.toml").read_text())["package"]
SETTINGS = {"CARGO_NET_OFFLINE": "true", "CARGO_TERM_COLOR": "never"}
SETTINGS |= {"CARGO_INCREMENTAL": "0", "CARGO_PROFILE_DEV_DEBUG": "false"}  # Builds that are thrown away need neither.


def require(tool="build"):
    """Skips the test unless Cargo is recent enough and has this subcommand, which rustup may have left out."""
    if reason := _reason_to_skip(compiler("cargo"), tool):
        lacking(reason)


@functools.cache
def _reason_to_skip(program, tool):
    def numbers(text):
        return [int(number) for number in re.findall(r"\d+", text)[:2]]

    version = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    if numbers(version) < numbers(PACKAGE["rust-version"]):
        return f"Rust {PACKAGE['rust-version']} or later is not installed"
    if tool in ("clippy", "fmt") and subprocess.run([program, tool, "--version"], capture_output=True).returncode:
        return f"cargo {tool} is not installed"
    return None


def in_a_shell(line, folder, succeeds=True, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | SETTINGS | {"PATH": path} | variables
    result = subprocess.run(line, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
    assert (result.returncode == 0) == succeeds, result.stdout[-3000:] + result.stderr[-3000:]
    return result


def cargo(arguments, folder, succeeds=True, **variables):
    require(arguments.split()[0])
    return in_a_shell(f"cargo {arguments}", folder, succeeds, **variables)
