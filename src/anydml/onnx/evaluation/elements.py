"""Shape arithmetic on the elements of small tensors, as Python numbers of which some are symbols.

Elements are listed in row-major order. Each result is what NumPy gives for the same tensor of plain numbers.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anydml.core.arrays import Array
from anydml.core.layout import Sizes
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT32
from anydml.onnx.model.types import HALF_TYPES
from anydml.symbolic import one_instruction

MAX_ELEMENTS = 16  # as many as the pads of a tensor of the highest rank

Elements = tuple[Any, ...]


def numbered(shape: Sizes, first: int = 0) -> Array:
    """Each element's number. Moving these as an operator would tells where the operator puts each element."""
    return np.arange(first, first + math.prod(shape)).reshape(shape)


def picked(elements: Sequence[Any], numbers: Any) -> Elements:
    return tuple(elements[number] for number in np.ravel(numbers).tolist())


@one_instruction
def folded(fold: Callable[..., Any], result_type: DType, *numbers_and_types: Any) -> Any:
    """One element of a fold, with NumPy's rounding and overflow. A Python number's type is None."""
    operands = [
        number if dtype is None else np.array(number, FLOAT32 if dtype in HALF_TYPES else dtype)
        for number, dtype in zip(numbers_and_types[::2], numbers_and_types[1::2], strict=True)
    ]
    with np.errstate(all="ignore"):
        return np.asarray(fold(*operands)).astype(result_type).item()
