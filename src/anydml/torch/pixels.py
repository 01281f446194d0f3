"""The source pixels and weights that PyTorch's interpolation picks.

PyTorch computes coordinates in floating point, and each of its kernels rounds them and takes short cuts in its own way.
These tables follow the forward kernel that PyTorch would use.
"""

import enum
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anydml.core.layout import Sizes
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT32
from anydml.ir.tap_matrix import Indices, TapMatrix
from anydml.ir.tap_tables import BandedTable, TapTable
from anydml.ops.resampling.coordinates import ResamplingTable, Sampling
from anydml.symbolic import larger, one_instruction

SMALL_IMAGE = 128  # in height plus width. Up to here, the CPU uses its channels-last kernel on any layout


# PyTorch's kernels.
CPU = "cpu"
CPU_CHANNELS_LAST = "cpu, channels last"
CUDA = "cuda"


class Rule(enum.Enum):
    """How PyTorch finds the coordinate of output k."""

    CENTERS = enum.auto()  # linear, at (k + 0.5) * step - 0.5
    CORNERS = enum.auto()  # linear, at k * step
    NEAREST = enum.auto()  # k * step, rounded down
    NEAREST_EXACT = enum.auto()  # (k + 0.5) * step, rounded down
    NEAREST_TO_CENTERS = enum.auto()  # as CENTERS, plus 0.5 and rounded down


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
    step = _step(source_size, size, scale, dtype if kernel == CPU else FLOAT32)
    exact_rule = Rule.NEAREST_TO_CENTERS if kernel == CPU else Rule.NEAREST_EXACT
    return _table(source_size, size, step, dtype, exact_rule if is_exact else Rule.NEAREST)


def _linear(
    source_size: int, size: int, scale: float | None, align_corners: bool, dtype: DType, kernel: str
) -> TapTable:
    if kernel != CUDA and size == source_size:
        scale = None
    if align_corners:
        return _table(source_size, size, _step(source_size - 1, larger(size - 1, 1), None, dtype), dtype, Rule.CORNERS)
    return _table(source_size, size, _step(source_size, size, scale, dtype), dtype, Rule.CENTERS)


@one_instruction
def _step(source_size: int, size: int, scale: float | None, dtype: DType) -> float:
    return float(dtype.type(1 / scale) if scale else dtype.type(source_size) / dtype.type(size))


def _table(source_size: int, size: int, step: float, dtype: DType, rule: Rule) -> TapTable:
    """The table in exact arithmetic, which can repeat, wherever PyTorch's rounding provably changes nothing."""
    if (fraction := _exact_step(size, step, dtype, rule)) is None:
        return RoundedTable(source_size, size, step, dtype, rule)
    sources, outputs = fraction
    if rule is Rule.CENTERS:
        return ResamplingTable(source_size, size, Sampling.LINEAR, sources - outputs, 2 * sources, 2 * outputs)
    if rule is Rule.CORNERS:
        return ResamplingTable(source_size, size, Sampling.LINEAR, 0, sources, outputs)
    start = 0 if rule is Rule.NEAREST else sources
    return ResamplingTable(source_size, size, Sampling.FLOOR, start, 2 * sources, 2 * outputs)


@one_instruction
def _exact_step(size: int, step: float, dtype: DType, rule: Rule) -> tuple[int, int] | None:
    """A fraction that gives the same taps as the rounded step does, if one is known."""
    if not 0 < step < math.inf:
        return None
    # Every intermediate value is a multiple of 1 / (2 * outputs), which is a power of two. None needs rounding if the
    # largest such multiple fits in the significand. The nearest modes end in float32.
    sources, outputs = step.as_integer_ratio()
    bits = 53 if rule in (Rule.CENTERS, Rule.CORNERS) and dtype != FLOAT32 else 24
    if 2 * size * sources + outputs <= 2**bits:
        return sources, outputs
    # With a step of 1 / n rounded up, a coordinate that should be whole is rounded to no less. Any other should be at
    # least 1 / n below the next whole number, and the two roundings add less than 2**-22 of size / n.
    factor = round(1 / step)
    is_rounded_up = sources * factor >= outputs and (sources * factor - outputs) << 24 <= outputs
    return (1, factor) if rule is Rule.NEAREST and is_rounded_up and size <= 2**22 else None


@dataclass(frozen=True)
class RoundedTable(BandedTable):
    """Coordinates that are rounded as PyTorch's are. The rounding grows along the axis, so the rows do not repeat."""

    step: float
    dtype: DType
    rule: Rule

    def rows(self, first: int, end: int) -> TapMatrix:
        coordinates = self._coordinates(np.arange(first, end))
        below = coordinates.astype(np.int64)
        if self.rule not in (Rule.CENTERS, Rule.CORNERS):
            return TapMatrix.picking(below)
        fraction = coordinates - below
        return TapMatrix.interpolating(below, 1 - fraction, fraction)

    def band(self, row: int) -> tuple[int, int]:
        below = int(self._coordinates(np.array([row]))[0])
        return below, below + 1

    def _coordinates(self, rows: Indices) -> NDArray[np.float64]:
        match self.rule:
            case Rule.CENTERS:
                coordinates = self._centers(rows)
            case Rule.CORNERS:
                coordinates = (rows * self.step).astype(self.dtype)
            case Rule.NEAREST:
                coordinates = (rows * self.step).astype(np.float32)
            case Rule.NEAREST_EXACT:
                coordinates = ((rows + 0.5) * self.step).astype(np.float32)
            case Rule.NEAREST_TO_CENTERS:
                coordinates = (np.maximum(self._centers(rows), 0).astype(np.float64) + 0.5).astype(np.float32)
        return np.minimum(np.maximum(coordinates.astype(np.float64), 0), self.source_size - 1)

    def _centers(self, rows: Indices) -> NDArray[Any]:
        """The source coordinate of each output pixel's centre, rounded once, as by a fused multiply-add."""
        wide = np.float64 if self.dtype == FLOAT32 else np.longdouble  # float64 holds 26 bits times 24 exactly
        indices: NDArray[Any] = rows.astype(wide)
        return np.asarray((indices + 0.5) * self.step - 0.5, self.dtype)
