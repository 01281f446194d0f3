"""Writes text that may come from a user's file, escaped so that it cannot control the terminal."""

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


def counted(count: int, noun: str) -> str:
    """Such as "1 error" or "2 errors"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def fail(message: object) -> NoReturn:
    """Reports a mistake in the command line, and exits with the status that other usage errors have."""
    say(f"error: {message}", err=True)
    raise typer.Exit(2)
