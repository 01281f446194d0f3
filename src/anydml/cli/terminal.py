"""Writes text that may come from a user's file, so that it stays text."""

import sys
from typing import NoReturn

import typer

from anydml.core.exceptions import without_control_codes


def write(text: str, err: bool = False) -> None:
    """Control codes, and characters that the stream cannot encode, appear as escapes."""
    encoding = (sys.stderr if err else sys.stdout).encoding
    visible = without_control_codes(text)
    typer.echo(visible.encode(encoding, "backslashreplace").decode(encoding), nl=False, err=err)


def say(line: object, err: bool = False) -> None:
    write(f"{line}\n", err)


def fail(message: object) -> NoReturn:
    """For a fault in the command line, with the exit status that other usage errors have."""
    say(f"error: {message}", err=True)
    raise typer.Exit(2)
