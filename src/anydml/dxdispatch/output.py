"""The print and writeFile commands."""

import math
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from anydml.core.arrays import Array
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import MAX_DIMENSIONS, DType, type_name
from anydml.dxdispatch import images
from anydml.dxdispatch.model import WriteFile
from anydml.dxdispatch.resources import Resource, element_type
from anydml.schema.json.json_values import show

_CHUNK = 1 << 16  # elements formatted at a time, so that printing takes little memory


def format_resource(name: str, resource: Resource, memory: Array, verbose: bool) -> Iterator[str]:
    """Yields DxDispatch's text in chunks. Only the elements up to the end of the initial values are printed."""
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
        raise ValidationError(
            "targetPath", verb="leads to", actual=show(str(path)), expected=f"a file inside {root}", why=why
        )
    if path == root or (os.path.lexists(path) and not path.is_file()):
        raise ValidationError(
            "targetPath", verb="leads to", actual=show(str(path)), expected="a plain file or a new name"
        )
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
    if (shape := written_shape(resource, action)) is None:
        file.write(memory.data)
        return
    elements = np.frombuffer(memory.data, resource.dtype, math.prod(shape)).reshape(shape)
    if images.is_image(action.target):
        images.save(elements[0], action.target.suffix, file)
    else:
        np.save(file, elements)


def written_shape(resource: Resource, action: WriteFile) -> tuple[int, ...] | None:
    """The shape of the .npy file or the image that is written, or None for raw bytes."""
    if images.is_image(action.target):
        return _image_shape(resource, action.dimensions)
    return _npy_shape(resource, action.dimensions) if action.target.suffix.lower() == ".npy" else None


def _npy_shape(resource: Resource, dimensions: Sequence[int]) -> tuple[int, ...]:
    dtype = element_type(resource, "resource", "A mixed list can be written only as raw bytes.")
    if dtype.kind not in "fiu":
        raise ValidationError(
            "resource", verb="holds", actual=type_name(dtype), expected="a type that .npy files can hold"
        )
    return _shape_within(resource, dtype, dimensions)


def _image_shape(resource: Resource, dimensions: Sequence[int]) -> tuple[int, ...]:
    images.load_pillow("targetPath")
    dtype = element_type(resource, "resource", "A mixed list can be written only as raw bytes.")
    images.check_planes(dtype, "resource", dimensions, "dimensions")
    return _shape_within(resource, dtype, dimensions)


def _shape_within(resource: Resource, dtype: DType, dimensions: Sequence[int]) -> tuple[int, ...]:
    count = resource.size // dtype.itemsize
    if len(dimensions) > MAX_DIMENSIONS or not 0 < math.prod(dimensions) <= count:
        expected = f"at most {MAX_DIMENSIONS} sizes whose product is from 1 to the resource's {count} elements"
        raise ValidationError("dimensions", actual=dimensions, expected=expected)
    return tuple(dimensions) or (count,)
