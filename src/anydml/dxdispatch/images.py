"""Images as resources: planes of floats from 0 to 1, in the order grey, RGB or RGBA."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from anydml.core.arrays import Array
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import DType, type_name
from anydml.dxdispatch import high_bit_depth
from anydml.schema.json.json_values import show

# Pillow's name for each suffix's format. TGA comes last, since a file of it has no signature.
FORMATS = {
    **dict.fromkeys([".png", ".apng"], "PNG"),
    **dict.fromkeys([".jpg", ".jpeg", ".jpe", ".jfif"], "JPEG"),
    **dict.fromkeys([".tif", ".tiff"], "TIFF"),
    **dict.fromkeys([".pgm", ".ppm", ".pnm"], "PPM"),
    ".bmp": "BMP",
    ".gif": "GIF",
    ".webp": "WEBP",
    ".tga": "TGA",
}
# Suffixes of other image formats. They are refused, since such a name does not ask for raw floats.
_UNSUPPORTED = re.compile(
    r"\.(avifs?|blp|cr2|cur|dcx|dds|dib|dng|emf|eps|exr|fits|hdr|hei[cf]|icns|ico|j2[ck]|jp[2cfx]|jx[lr]|mpo|msp|nef"
    r"|pam|pbm|pcd|pcx|pfm|psd|qoi|ras|sgi|svg|wdp|wmf|xbm|xpm)"
)
MAX_SIDE = 65500  # the most that a JPEG file holds

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}  # by the number of channels
_WITH_ALPHA = ("PNG", "TIFF", "WEBP", "TGA")
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {"JPEG": {"quality": 90}, "WEBP": {"lossless": True, "exact": True}}


def is_image(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in FORMATS or bool(_UNSUPPORTED.fullmatch(suffix))


def require_supported(path: Path, field: str) -> None:
    if path.suffix.lower() not in FORMATS:
        expected = "one of " + ", ".join(FORMATS)
        raise ValidationError(field, verb="names an image of the format", actual=path.suffix, expected=expected)


def load_pillow(field: str) -> Any:
    try:
        import PIL.Image
    except ImportError:
        why = "Images need Pillow: pip install 'anydml[image]'."
        raise ValidationError(field, verb="names", actual="an image", expected="a .npy or raw file", why=why) from None
    return PIL.Image


def check_planes(dtype: DType, type_field: str, sizes: Sequence[int], sizes_field: str) -> None:
    if dtype.kind in "iu":
        why = "An image's values run from 0 to 1."
        raise ValidationError(
            type_field, verb="has type", actual=type_name(dtype), expected="a type of floats", why=why
        )
    if len(sizes) != 4 or sizes[0] != 1 or sizes[1] not in _MODES or not all(0 < n <= MAX_SIDE for n in sizes[2:]):
        why = f"An image has 1, 3 or 4 channels, and from 1 to {MAX_SIDE} pixels on each side."
        raise ValidationError(
            sizes_field, actual=list(sizes) or "absent", expected="[1, channels, height, width]", why=why
        )


def decode(path: Path, field: str) -> Any:
    """Returns a Pillow RGBA image, or an array of 16-bit pixels. The format is found from the file's contents."""
    require_supported(path, field)
    pillow = load_pillow(field)
    formats = list(dict.fromkeys(FORMATS.values()))
    try:
        with (
            warnings.catch_warnings(action="error", category=pillow.DecompressionBombWarning),
            pillow.open(path, formats=formats) as image,
        ):
            if high_bit_depth.is_above_8_bits(image):
                return high_bit_depth.read_pixels(image, lambda: pillow.open(path, formats=formats), field)
            return image.convert("RGBA")  # a palette may hold transparency
    except ValidationError:
        raise
    except Exception as error:  # a damaged file raises whatever its decoder happens to
        expected = f"a whole image in one of the formats {', '.join(formats)}"
        raise ValidationError(field, actual=show(str(path)), expected=expected, why=f"Pillow says: {error}") from None


def fill_planes(image: Any, planes: Array) -> None:
    """`planes` have the sizes (channels, height, width), to which the image is scaled."""
    channels, height, width = planes.shape
    pillow = load_pillow("sourcePath")

    def scaled(picture: Any) -> Array:
        return np.asarray(picture.resize((width, height), pillow.Resampling.BICUBIC))

    if isinstance(image, np.ndarray):
        high_bit_depth.fill_planes(image, planes, lambda plane: scaled(pillow.fromarray(plane)))
    else:
        pixels = np.atleast_3d(scaled(image.convert(_MODES[channels])))
        planes[...] = np.moveaxis(pixels, 2, 0) / np.float32(255)


def save(planes: Array, suffix: str, file: IO[bytes]) -> None:
    """As in DxDispatch, values are clamped and truncated to 8 bits, and NaN is white."""
    file_format = FORMATS[suffix.lower()]
    with np.errstate(over="ignore"):
        pixels = (np.fmax(np.fmin(planes.astype(np.float32), 1), 0) * 255).astype(np.uint8)
    if file_format not in _WITH_ALPHA:
        pixels = pixels[:3]
    image = load_pillow("targetPath").fromarray(pixels[0] if len(pixels) == 1 else np.moveaxis(pixels, 0, 2))
    try:
        image.save(file, file_format, **_SAVE_OPTIONS.get(file_format, {}))
    except (KeyError, ValueError) as error:  # this build of Pillow lacks the format, or the image is too large for it
        expected = "a format that can hold this image"
        raise ValidationError(
            "targetPath", verb="names", actual=file_format, expected=expected, why=f"Pillow says: {error}"
        ) from None
