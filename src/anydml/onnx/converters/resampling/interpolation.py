"""The filters by which Resize and GridSample weigh an element, given its distance from a coordinate."""

import numpy as np

from anydml import functions as dml
from anydml.onnx.converters.composition import maximum, minimum, where
from anydml.onnx.evaluation.tensor import Tensor, elementwise


def floor(x: Tensor) -> Tensor:
    return elementwise(dml.element_wise_floor, x, fold=np.floor)


def clamp(x: Tensor, low: float, high: float) -> Tensor:
    return minimum(maximum(x, low), high)


def triangle(distance: Tensor) -> Tensor:
    return maximum(1 - abs(distance), 0)


def cubic(distance: Tensor, a: float) -> Tensor:
    """Keys's cubic convolution, whose slope at a distance of 1 is `a`."""
    d = abs(distance)
    near = ((a + 2) * d - (a + 3)) * d * d + 1
    far = a * (d - 1) * (d - 2) * (d - 2)
    return where(d < 1, near, where(d < 2, far, 0))
