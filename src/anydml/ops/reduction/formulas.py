"""Formulas that reductions, normalisations and HARDMAX share. A group is the elements that reduce to one result."""

import math
from collections.abc import Sequence

import numpy as np

from anydml.core.layout import Sizes
from anydml.core.tensor import DType
from anydml.ir.expr import Expr, is_integer, is_nan, limits, where
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Program


def group_size(p: Program, k: LoopBuilder, sizes: Sizes, axes: Sequence[int], dtype: DType) -> Expr:
    """The number of elements in a group. It is loaded from a constant buffer, so another size needs no new kernel."""
    return k.load(p.constant("group size", np.full([1] * len(sizes), math.prod(sizes[a] for a in axes), dtype)))


def position_of_extreme(k: LoopBuilder, x: Expr, axes: Sequence[int], largest: bool, first: bool = True) -> Expr:
    """The row-major position, over the axes, of a group's largest or smallest value. NaN counts as the extreme."""
    is_extreme, position = x.equals(k.max(x) if largest else k.min(x)), k.index(*sorted(axes))
    is_extreme = is_extreme if is_integer(x.dtype) else is_extreme | is_nan(x)
    if first:
        return k.min(where(is_extreme, position, limits(position.dtype)[1]))
    return k.max(where(is_extreme, position, 0))
