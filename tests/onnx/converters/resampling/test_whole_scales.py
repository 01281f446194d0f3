"""Nearest-neighbour resizing by a whole factor, for which the converter lists no pixels."""

import numpy as np
import pytest

from anydml.onnx.converters.resampling.resize import _repeats_each_pixel
from anydml.onnx.converters.resampling.resized_axes import ResizedAxis


@pytest.mark.parametrize("scale", [2, 3, 7, 41, 1023])
def test_float32_picks_the_same_pixels_up_to_the_limits(scale):
    length = 2**23 // scale
    assert _repeats_each_pixel(ResizedAxis(0, length, length * scale, float(scale), "asymmetric"), "floor")
    k = np.arange(length * scale, dtype=np.int32)
    assert np.array_equal(np.floor(k.astype(np.float32) / np.float32(scale)), k // scale)

    length = 2**21 // scale
    assert _repeats_each_pixel(ResizedAxis(0, length, length * scale, float(scale), "half_pixel"), "round_prefer_ceil")
    k = k[: length * scale]
    assert np.abs((k.astype(np.float32) + 0.5) / np.float32(scale) - 0.5 - k // scale).max() < 0.5 - 1e-5
