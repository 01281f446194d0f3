"""Formulas over the groups of a loop that reduces, which reductions, normalisations and HARDMAX share."""

import math
from collections.abc import Sequence

import numpy as np

from anydml.core.layout import Sizes
from anydml.core.tensor import DType
from anydml.ir.expr import Expr, is_integer, is_nan, limits, where
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Program


def group_size(p: Program, k: LoopBuilder, sizes: Sizes, axes: Sequence[int], dtype: DType) -> Expr:
    """It is loaded, so that a new size needs no new kernel."""
    return k.load(p.constant("group size", np.full([1] * len(sizes), math.prod(sizes[a] for a in axes), dtype)))


def position_of_extreme(k: LoopBuilder, x: Expr, axes: Sequence[int], largest: bool, first: bool = True) -> Expr:
    """Row-major over the axes. NaN counts as the extreme."""
    is_extreme, position = x.equals(k.max(x) if largest else k.min(x)), k.index(*sorted(axes))
    is_extreme = is_extreme if is_integer(x.dtype) else is_extreme | is_nan(x)
    if first:
        return k.min(where(is_extreme, position, limits(position.dtype)[1]))
    return k.max(where(is_extreme, position, 0))
