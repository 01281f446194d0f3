"""The `anydml` command."""

from typing import Annotated

import typer

import anydml
from anydml.cli.config import config
from anydml.cli.export import export
from anydml.cli.kernel_cache import cache
from anydml.cli.listings import devices, ops
from anydml.cli.models import check, run

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (run, check, export, ops, devices, cache, config):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"anydml {anydml.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Runs, checks and exports ONNX models and DxDispatch model files, without Windows or Direct3D 12."""


def main() -> None:
    app(prog_name="anydml")
