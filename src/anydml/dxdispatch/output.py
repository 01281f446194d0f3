"""The print and writeFile commands."""

import math
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from anydml.core.errors import ValidationError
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


def write_file(path: Path, resource: Resource, memory: Array, shape: tuple[int, ...] | None) -> None:
    """Writes a .npy file of this shape, or else raw bytes. The old file stays until the new one is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".anydml-{secrets.token_hex(8)}")
    try:
        with partial.open("xb") as file:
            if shape is None:
                file.write(memory.data)
            else:
                np.save(file, np.frombuffer(memory.data, resource.dtype, math.prod(shape)).reshape(shape))
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
