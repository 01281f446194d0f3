"""The source pixels and weights that PyTorch's interpolation picks.

PyTorch computes coordinates in floating point, and each of its kernels rounds them and takes short cuts in its own way.
These tables follow the forward kernel that PyTorch would use.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from anydml.core.layout import Sizes
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT32
from anydml.ir.taps import TapTable

SMALL_IMAGE = 128  # in height plus width. Up to here, the CPU uses its channels-last kernel on any layout


# PyTorch's kernels.
CPU = "cpu"
CPU_CHANNELS_LAST = "cpu, channels last"
CUDA = "cuda"


def tables(
    source_sizes: Sizes,
    sizes: Sizes,
    dtype: DType,
    scales: Sequence[float] | None,
    mode: str,
    align_corners: bool,
    kernel: str,
) -> list[TapTable | None]:
    """One table of taps for each spatial axis. `dtype` is the compute type."""
    if kernel == CPU and len(sizes) == 2 and sum(sizes) <= SMALL_IMAGE:
        kernel = CPU_CHANNELS_LAST
    if kernel == CUDA and source_sizes == sizes and (len(sizes) == 2 or mode.endswith("linear")):
        scales = None
    axes = zip(source_sizes, sizes, scales or itertools.repeat(None), strict=False)
    if mode.startswith("nearest"):
        return [_nearest(*axis, mode == "nearest-exact", dtype, kernel) for axis in axes]
    return [_linear(*axis, align_corners, dtype, kernel) for axis in axes]


def _nearest(source_size: int, size: int, scale: float | None, is_exact: bool, dtype: DType, kernel: str) -> TapTable:
    if kernel == CPU_CHANNELS_LAST and not is_exact and size in (source_size, 2 * source_size):
        scale = None
    rows = np.arange(size)
    step = _step(source_size, size, scale, dtype if kernel == CPU else FLOAT32)
    if is_exact and kernel == CPU:
        coordinates = np.maximum(_centers(size, step, dtype), 0) + 0.5
    else:
        offset = 0.5 if is_exact else 0.0
        coordinates = (rows + offset) * step
    index = np.minimum(coordinates.astype(np.float32).astype(np.int64), source_size - 1)
    return TapTable.from_taps(rows, index, np.ones(size), size, source_size)


def _linear(
    source_size: int, size: int, scale: float | None, align_corners: bool, dtype: DType, kernel: str
) -> TapTable:
    if kernel != CUDA and size == source_size:
        scale = None
    rows = np.arange(size)
    if align_corners:
        coordinates = (rows * _step(source_size - 1, max(size - 1, 1), None, dtype)).astype(dtype).astype(np.float64)
    else:
        coordinates = _centers(size, _step(source_size, size, scale, dtype), dtype)
    fraction, below = np.modf(np.clip(coordinates, 0, source_size - 1))
    between = fraction > 0  # elsewhere the upper tap would have weight zero, and is not read
    row = np.concatenate([rows, rows[between]])
    index = np.concatenate([below, below[between] + 1]).astype(np.int64)
    return TapTable.from_taps(row, index, np.concatenate([1 - fraction, fraction[between]]), size, source_size)


def _step(source_size: int, size: int, scale: float | None, dtype: DType) -> float:
    return float(dtype.type(1 / scale) if scale else dtype.type(source_size) / dtype.type(size))


def _centers(size: int, step: float, dtype: DType) -> NDArray[np.float64]:
    """The source coordinate of each output pixel's centre, rounded once, as by a fused multiply-add."""
    return ((np.arange(size, dtype=np.longdouble) + 0.5) * step - 0.5).astype(dtype).astype(np.float64)
