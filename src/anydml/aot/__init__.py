"""Ahead-of-time export: a graph as one object file and one header, which need no Python. See docs/export.md."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from anydml.aot.header import header_text
from anydml.aot.interface import interface_of
from anydml.aot.names import require_model_name
from anydml.aot.object_file import object_code
from anydml.aot.platforms import platform_named
from anydml.core import progress
from anydml.core.exceptions import ValidationError
from anydml.graphs.builder import Graph
from anydml.graphs.expression import Expression


class ExportedFiles(NamedTuple):
    header: Path
    object_file: Path


def export(
    graph: Graph,
    *,
    outputs: Mapping[str, Expression],
    name: str,
    folder: str | os.PathLike[str] = ".",
    state: Mapping[str, str] | None = None,
    target: str | None = None,
) -> ExportedFiles:
    """Writes NAME.h and NAME.o (NAME.obj for Windows) into the folder, which is made if it is missing.

    `state` names, for some of the outputs, the input that each becomes in the next run. Those tensors stay inside the
    instance. `target` is a triple such as "aarch64-linux-gnu", and by default this machine's system.
    """
    try:
        require_model_name(name)
        platform = platform_named(target)
        interface = interface_of(graph, outputs, {} if state is None else state)
        with progress.shown(f"Exporting {name}"):
            code = object_code(name, interface, platform)
    except ValidationError as error:
        raise error if error.operator else error.within("export") from None
    files = ExportedFiles(Path(folder, f"{name}.h"), Path(folder, name + platform.suffix))
    _write_together({files.object_file: code, files.header: header_text(name, interface, platform).encode("ascii")})
    return files


def _write_together(contents: Mapping[Path, bytes]) -> None:
    """No file replaces an earlier one until all of them have been written."""
    (folder,) = {path.parent for path in contents}
    folder.mkdir(parents=True, exist_ok=True)
    if blocked := [path for path in contents if path.is_dir()]:
        raise IsADirectoryError(f"{blocked[0]} is a folder")
    with tempfile.TemporaryDirectory(prefix=".anydml-", dir=folder) as drafts:
        for path, data in contents.items():
            Path(drafts, path.name).write_bytes(data)
        for path in contents:
            Path(drafts, path.name).replace(path)
