"""Images of more than 8 bits to a sample, which Pillow's own conversions would cut to 8."""

from collections.abc import Callable
from typing import Any

import numpy as np

from anydml.core.arrays import Array
from anydml.core.exceptions import ValidationError

_WHITE = 65535
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R 601, as Pillow has it for 8 bits

# TIFF's tags, and the values that anydml reads of the last two.
_BITS_PER_SAMPLE = 258
_PHOTOMETRIC = 262
_SAMPLE_FORMAT = 339
_BLACK_IS_ZERO = 1
_UNSIGNED = 1


def is_above_8_bits(image: Any) -> bool:
    """Takes an image that is open but not yet loaded. Its mode cannot tell, since Pillow opens colour as 8 bits."""
    match image.format:
        case "PNG":
            return ";16" in image.tile[0].args
        case "TIFF":
            return bool(max(image.tag_v2.get(_BITS_PER_SAMPLE, [1])) > 8)
        case "PPM":  # a file whose largest value is not 255 has that among its decoder's arguments
            arguments = image.tile[0].args
            return image.mode in ("I", "F") or (isinstance(arguments, tuple) and arguments[-1] > 255)
    return False


def read_pixels(image: Any, reopen: Callable[[], Any], field: str) -> Array:
    """Returns uint16 of sizes (height, width, samples). The samples are grey or RGB, then alpha if there is any."""
    if image.format == "PNG":
        pixels = _png_pixels(image, reopen)
        if (key := image.info.get("transparency")) is None:
            return pixels
        is_opaque = (pixels != key).any(axis=2)
        return np.dstack([pixels, np.where(is_opaque, np.uint16(_WHITE), np.uint16(0))])
    if not _is_16_bit_gray(image):
        actual = f"a {image.format} image of more than 8 bits"
        why = "It would lose its precision or its range. Save it as a PNG file of 16 bits, or as a .npy file."
        raise ValidationError(field, verb="names", actual=actual, expected="8 bits, or unsigned grey of 16", why=why)
    return np.atleast_3d(np.asarray(image).astype(np.uint16))


def _is_16_bit_gray(image: Any) -> bool:
    if image.format == "PPM":
        return bool(image.mode == "I")
    tags = image.tag_v2
    return bool(
        tags[_BITS_PER_SAMPLE] == (16,)
        and tags.get(_PHOTOMETRIC) == _BLACK_IS_ZERO
        and tags.get(_SAMPLE_FORMAT, (_UNSIGNED,)) == (_UNSIGNED,)
    )


def _png_pixels(image: Any, reopen: Callable[[], Any]) -> Array:
    def unpacked_as(raw_mode: str) -> Array:
        with reopen() as again:
            again.tile = [tile._replace(args=raw_mode) for tile in again.tile]
            return np.asarray(again)

    match image.tile[0].args:
        case "I;16B":
            return np.atleast_3d(np.asarray(image).astype(np.uint16))
        case "LA;16B":  # four bytes to a pixel, which RGBA leaves as they are
            return unpacked_as("RGBA").view(">u2").astype(np.uint16)
    # Pillow keeps the high byte of each sample. Told that the samples are little-endian, it keeps the other.
    low = unpacked_as(f"{image.mode};16L")
    pixels: Array = np.asarray(image).astype(np.uint16) << 8 | low
    return pixels


def fill_planes(pixels: Array, planes: Array, scaled: Callable[[Array], Array]) -> None:
    """Writes the pixels into `planes`. `scaled` resizes one float32 plane to their height and width."""
    samples = np.moveaxis(pixels, 2, 0) / np.float32(_WHITE)
    colors, alpha = (samples, None) if len(samples) % 2 else (samples[:-1], samples[-1])
    if len(planes) == 1 and len(colors) == 3:
        colors = np.tensordot(_LUMA, colors, 1)[np.newaxis]
    if len(planes) < 4 or alpha is None:
        planes[:3] = np.clip([scaled(color) for color in colors], 0, 1)
        planes[3:] = 1
    elif planes.shape[1:] == alpha.shape:
        planes[:3] = colors
        planes[3] = alpha
    else:  # resize with premultiplied alpha, as Pillow does for 8 bits
        weighted = np.array([scaled(color * alpha) for color in colors])
        weights = scaled(alpha)
        planes[:3] = np.clip(weighted / np.where(weights > 0, weights, 1), 0, 1)
        planes[3] = np.clip(weights, 0, 1)
