"""The command that shows and clears the CPU's cache of kernels and plans."""

from typing import Annotated

import typer

from anydml.cli.terminal import counted, say


def cache(clear: Annotated[bool, typer.Option("--clear", help="Delete the cached kernels and plans.")] = False) -> None:
    """Show where the CPU's kernels and plans are cached, and how much they take."""
    from anydml.backends.cpu.cache import MAX_BYTES, Kind, cache_folder, files_in, trim  # loads LLVM

    folder = cache_folder().absolute()
    try:
        if clear:
            trim(folder, 0)
        files = files_in(folder)
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}.", err=True)
        raise typer.Exit(1) from None
    size = f"{sum(file.nbytes for file in files) / 2**20:.1f} of {MAX_BYTES >> 20} MiB"
    kernels, plans = (sum(kind in file.path.suffixes for file in files) for kind in (Kind.KERNEL, Kind.PLAN))
    contents = counted(kernels, "kernel") + (f" and {counted(plans, 'plan')}" if plans else "")
    say(f"{folder}: {contents}, {size}")
