"""The command that tells a C compiler how to use anydml."""

import os
import shlex
from typing import Annotated

import typer

from anydml.capi import building
from anydml.cli.terminal import fail, say
from anydml.com import building as com_building
from anydml.core.exceptions import ValidationError


def config(
    cflags: Annotated[bool, typer.Option("--cflags", help="Print the flags that find anydml.h.")] = False,
    libs: Annotated[bool, typer.Option("--libs", help="Build the library, and print flags that link it.")] = False,
    directml: Annotated[
        bool, typer.Option("--directml", help="Print those for a C++ program that uses DirectML.h and Direct3D 12.")
    ] = False,
) -> None:
    """Print a C compiler's flags, as in: cc app.c $(anydml config --cflags --libs)"""
    if not (cflags or libs):
        fail("Give --cflags, --libs or both.")
    flags = []
    try:
        if cflags:
            flags += com_building.compiler_flags() if directml else [f"-I{building.INCLUDE}"]
        if libs:
            flags += com_building.linker_flags() if directml else [str(building.library())]
    except (ValidationError, OSError) as error:
        say(f"error: {'The library cannot be built. ' if libs else ''}{error}", err=True)
        raise typer.Exit(1) from None
    typer.echo(os.fsencode(" ".join(map(_quote, flags))))


def _quote(flag: str) -> str:
    """Unlike shlex.quote, leaves letters of any alphabet unquoted, since `$(...)` would keep the quotes."""
    return flag if all(c.isalnum() or c in "/_-.,:+=@%~" for c in flag) else shlex.quote(flag)
