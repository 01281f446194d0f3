"""`anydml export`."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import anydml
from anydml.cli.onnx_flags import Shapes, Texts, Values, parse_settings
from anydml.cli.terminal import fail, say
from anydml.core.exceptions import ValidationError
from anydml.dxdispatch.onnx_settings import OnnxSettings

ModelFile = Annotated[Path, Argument(metavar="MODEL.onnx", help="An ONNX model.")]
Name = Annotated[str, Option("--name", help="A C identifier, which names the files, the type and the functions.")]
Folder = Annotated[Path, Option("--output", "-o", help="The folder for the two files.")]
States = Annotated[
    Texts,
    Option("--state", metavar="OUTPUT=INPUT", help="An output that is an input of the next run. May be repeated."),
]
Triple = Annotated[
    str | None, Option("--target", metavar="TRIPLE", help="Such as aarch64-linux-gnu. By default, this system.")
]


def export(
    model: ModelFile,
    name: Name,
    folder: Folder = Path(),
    states: States = None,
    shapes: Shapes = None,
    values: Values = None,
    target: Triple = None,
) -> None:
    """Write an ONNX model as one object file and one header, which need no Python."""
    settings = parse_settings(
        shapes=shapes, values=values, binding_shapes=None, sizes_by_name=None, sizes_by_denotation=None
    )
    try:
        graph, outputs = _load(model, settings)
        state = _parse_states(states or [], outputs.keys())
        files = anydml.export(graph, outputs=outputs, name=name, folder=folder, state=state, target=target)
    except (ValidationError, OSError, ImportError) as error:
        say(f"error: {error}", err=True)
        raise Exit(1) from None
    say(f"Wrote {files.header} and {files.object_file}.")


def _load(file: Path, settings: OnnxSettings) -> tuple["anydml.Graph", dict[str, "anydml.Expression"]]:
    # These need the onnx package, which the other commands do without.
    from anydml.dxdispatch.onnx_reader import given_array
    from anydml.onnx.evaluation.single_graph import single_graph
    from anydml.onnx.evaluation.validation import open_checked

    model = open_checked(file)
    values: dict[str, object] = dict(settings.values)  # A name that is no input's is refused below.
    for declared in model.body.inputs:
        if given := settings.values.get(declared.name):
            shape = settings.shapes.get(declared.name)
            values[declared.name] = given_array(declared, shape, given, f'The input "{declared.name}"')
    return single_graph(model, settings.shapes, values)


def _parse_states(texts: Sequence[str], outputs: Collection[str]) -> dict[str, str]:
    """A name may itself hold "=", so each text is split after an output's name if it starts with one."""
    state: dict[str, str] = {}
    for text in texts:
        known = [output for output in outputs if text.startswith(f"{output}=")]
        output = max(known, key=len) if known else text.partition("=")[0]
        input = text[len(output) + 1 :]
        if not output or not input:
            fail(f"--state is '{text}'; expected the form OUTPUT=INPUT.")
        if state.setdefault(output, input) != input:
            fail(f"--state names the output '{output}' twice; expected one input for it.")
    return state
