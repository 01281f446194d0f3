"""Resampling by its documented formula, with coordinates as exact fractions. Gradients come from autograd."""

import math
from dataclasses import dataclass
from fractions import Fraction

import torch

from anydml import ops
from tests.support.accuracy import SUM, epsilon, wide
from tests.support.layouts import lay_out

HALF = Fraction(1, 2)
GRADIENTS = (ops.ResampleGrad, ops.ResampleGrad1)
ROUNDING_DIRECTIONS = {"floor": "decreasing", "ceiling": "increasing"}


@dataclass(frozen=True)
class Axis:
    """One axis of the forward operator. Without a scale, it is the ratio of the sizes."""

    source_size: int
    size: int
    given_scale: Fraction | None = None
    input_offset: Fraction = HALF
    output_offset: Fraction = -HALF

    @classmethod
    def aligning_corners(cls, source_size, size):
        return cls(source_size, size, Fraction(size - 1, source_size - 1), 0, 0)

    @property
    def scale(self):
        return Fraction(self.given_scale or Fraction(self.size, self.source_size))

    def coordinates(self):
        unclamped = ((k - self.output_offset) / self.scale - self.input_offset for k in range(self.size))
        return [min(max(x, 0), self.source_size - 1) for x in unclamped]


def axes_between(source_sizes, sizes):
    return [Axis(*pair) for pair in zip(source_sizes, sizes, strict=True)]


def describe(rng, kind, axes, sampling, dtype="float32", layouts=("packed", "packed")):
    """`sampling` is "linear" or "nearest", or "floor" or "ceiling" for an operator with a RoundingDirection."""
    sizes = [[axis.source_size for axis in axes], [axis.size for axis in axes]]
    sizes = sizes[::-1] if kind in GRADIENTS else sizes
    names = [field.name for field in kind.fields()]
    fields = {
        **{name: lay_out(rng, dtype, *rest) for name, *rest in zip(names[:2], sizes, layouts, strict=True)},
        "InterpolationMode": "linear" if sampling == "linear" else "nearest_neighbor",
        "RoundingDirection": ROUNDING_DIRECTIONS.get(sampling, "increasing"),
        "Scales": [axis.scale for axis in axes],
        "InputPixelOffsets": [axis.input_offset for axis in axes],
        "OutputPixelOffsets": [axis.output_offset for axis in axes],
    }
    return kind(**{name: fields[name] for name in names})


def _forward(x, axes, sampling):
    for number, axis in enumerate(axes):
        x, coordinates = x.movedim(number, -1), axis.coordinates()
        if sampling == "linear":
            below, above = ([rounded(c) for c in coordinates] for rounded in (math.floor, math.ceil))
            weights = wide([[float(1 - c % 1), float(c % 1)] for c in coordinates])
            x = x[..., below] * weights[:, 0] + x[..., above] * weights[:, 1]
        else:
            rounded = {"nearest": lambda c: math.floor(c + HALF), "floor": math.floor, "ceiling": math.ceil}[sampling]
            x = x[..., [rounded(c) for c in coordinates]]
        x = x.movedim(-1, number)
    return x


def expected_output(kind, axes, sampling, values):
    """The exact result for finite values, and a bound on the error: a sum, and a rounded weight on each axis."""
    both = wide(values), wide(values).abs()
    if kind in GRADIENTS:
        x = torch.zeros([axis.source_size for axis in axes], dtype=torch.float64, requires_grad=True)
        y = _forward(x, axes, sampling)
        exact, magnitude = (torch.autograd.grad(y, x, dy, retain_graph=True)[0] for dy in both)
    else:
        exact, magnitude = (_forward(x, axes, sampling) for x in both)
    if sampling != "linear":
        return exact, SUM * epsilon(values.dtype) * magnitude if kind in GRADIENTS else 0
    interpolated_axes = sum(any(c % 1 for c in axis.coordinates()) for axis in axes)
    return exact, (SUM + interpolated_axes) * epsilon(values.dtype) * magnitude
