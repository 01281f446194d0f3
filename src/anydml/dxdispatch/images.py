"""Images as resources: planes of floats from 0 to 1, in the order grey, RGB or RGBA."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from anydml.core.errors import ValidationError
from anydml.core.tensor import DType, type_name
from anydml.ir.plan import Array
from anydml.ops.json_values import show

FORMATS = {".jpg": "JPEG", ".png": "PNG"}  # as in DxDispatch, a file with any other suffix is raw bytes
MAX_SIDE = 65500  # the most that a JPEG file holds

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}  # by the number of channels


def is_image(path: Path) -> bool:
    return path.suffix.lower() in FORMATS


def load_pillow(field: str) -> Any:
    try:
        import PIL.Image
    except ImportError:
        why = "Images need Pillow: pip install 'anydml[image]'."
        raise ValidationError(None, field, "an image", "a .npy or raw file", "names", why) from None
    return PIL.Image


def check_planes(dtype: DType, type_field: str, sizes: Sequence[int], sizes_field: str) -> None:
    if dtype.kind in "iu":
        why = "An image's values run from 0 to 1."
        raise ValidationError(None, type_field, type_name(dtype), "a type of floats", "has type", why)
    if len(sizes) != 4 or sizes[0] != 1 or sizes[1] not in _MODES or not all(0 < n <= MAX_SIDE for n in sizes[2:]):
        why = f"An image has 1, 3 or 4 channels, and from 1 to {MAX_SIDE} pixels on each side."
        raise ValidationError(None, sizes_field, list(sizes) or "absent", "[1, channels, height, width]", why=why)


def decode(path: Path, field: str) -> Any:
    """The file's contents say which of the two formats it has."""
    pillow = load_pillow(field)
    try:
        with (
            warnings.catch_warnings(action="error", category=pillow.DecompressionBombWarning),
            pillow.open(path, formats=list(FORMATS.values())) as image,
        ):
            image.load()
    except Exception as error:  # a damaged file raises whatever its decoder happens to
        expected = "a whole PNG or JPEG image"
        raise ValidationError(None, field, show(str(path)), expected, why=f"Pillow says: {error}") from None
    # Pillow's own conversion would clip grey of 16 bits instead of scaling it.
    return pillow.fromarray((np.asarray(image) >> 8).astype(np.uint8)) if image.mode == "I;16" else image


def fill_planes(image: Any, planes: Array) -> None:
    """`planes` have the sizes (channels, height, width), to which the image is scaled."""
    channels, height, width = planes.shape
    converted = image.convert("RGBA").convert(_MODES[channels])  # a palette may hold transparency
    pixels = np.atleast_3d(converted.resize((width, height), load_pillow("sourcePath").Resampling.BICUBIC))
    planes[...] = np.moveaxis(pixels, 2, 0) / np.float32(255)


def save(planes: Array, suffix: str, file: IO[bytes]) -> None:
    """As in DxDispatch, values are clamped and truncated, and NaN is white. A JPEG file has no alpha."""
    file_format = FORMATS[suffix.lower()]
    with np.errstate(over="ignore"):
        pixels = (np.fmax(np.fmin(planes.astype(np.float32), 1), 0) * 255).astype(np.uint8)
    pixels = pixels[:3] if file_format == "JPEG" else pixels
    image = load_pillow("targetPath").fromarray(pixels[0] if len(pixels) == 1 else np.moveaxis(pixels, 0, 2))
    image.save(file, file_format, quality=90)
