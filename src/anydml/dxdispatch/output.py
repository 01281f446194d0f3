"""The print and writeFile commands."""

import math
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from anydml.core.errors import ValidationError
from anydml.dxdispatch import images
from anydml.dxdispatch.model import WriteFile
from anydml.dxdispatch.resources import Resource
from anydml.ir.plan import Array
from anydml.ops.json_values import show

_CHUNK = 1 << 16  # elements formatted at a time, so that printing takes little memory


def format_resource(name: str, resource: Resource, memory: Array, verbose: bool) -> Iterator[str]:
    """DxDispatch's text, in pieces. It stops where the initial values did, which leaves out the padding."""
    assert resource.dtype is not None
    width = resource.dtype.itemsize
    count = (resource.offset + resource.initial.nbytes) // width
    elements = memory[: count * width].view(resource.dtype)
    number = "{:d}" if resource.dtype.kind in "iu" else "{:g}"
    yield f"Resource '{name}':" + ("\n" if verbose else " ")
    for start in range(0, count, _CHUNK):
        chunk = elements[start : start + _CHUNK]
        texts = map(number.format, chunk.tolist())
        if verbose:
            rows = enumerate(zip(texts, chunk.view(f"u{width}").tolist(), strict=True), start)
            yield "".join(f"[{i:{len(str(count))}}] {text} (0x{bits:{2 * width}X})\n" for i, (text, bits) in rows)
        else:
            yield (", " if start else "") + ", ".join(texts)
    yield "\n"


def resolve_target(target: Path, folder: Path, anywhere: bool) -> Path:
    """The file that would be replaced, with every symbolic link followed."""
    path, root = (Path(os.path.realpath(path)) for path in (folder / target, folder))
    if not (anywhere or path.is_relative_to(root)):
        why = "Name another folder with --output_path, or pass --write_anywhere."
        raise ValidationError(None, "targetPath", show(str(path)), f"a file inside {root}", "leads to", why)
    if path == root or (os.path.lexists(path) and not path.is_file()):
        raise ValidationError(None, "targetPath", show(str(path)), "a plain file or a new name", "leads to")
    return path


def write_file(path: Path, resource: Resource, memory: Array, action: WriteFile) -> None:
    """Writes a .npy file, an image or raw bytes. The old file stays until the new one is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".anydml-{secrets.token_hex(8)}")
    try:
        with partial.open("xb") as file:
            _write_contents(file, resource, memory, action)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _write_contents(file: IO[bytes], resource: Resource, memory: Array, action: WriteFile) -> None:
    if action.shape is None:
        file.write(memory.data)
        return
    elements = np.frombuffer(memory.data, resource.dtype, math.prod(action.shape)).reshape(action.shape)
    if images.is_image(action.target):
        images.save(elements[0], action.target.suffix, file)
    else:
        np.save(file, elements)
