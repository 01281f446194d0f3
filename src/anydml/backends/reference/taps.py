"""What the taps primitive means."""

import numpy as np

from anydml.backends.reference.memory import Memory
from anydml.core.arrays import Array
from anydml.ir.expr import FLOAT64, Op, identity, is_integer, limits
from anydml.ir.tap_matrix import TapMatrix
from anydml.ir.taps import Taps


def run_taps(taps: Taps, memory: Memory) -> None:
    values = memory.read_whole(taps.source)
    for axis, table in enumerate(taps.tables):
        if table:
            values = np.moveaxis(_apply_table(table.matrix(), taps.reduction, np.moveaxis(values, axis, -1)), -1, axis)
    dtype = taps.target.dtype
    memory.write(taps.target, np.clip(np.rint(values), *limits(dtype)) if is_integer(dtype) else values)


def _apply_table(table: TapMatrix, reduction: Op, values: Array) -> Array:
    result = np.full((*values.shape[:-1], table.size), identity(reduction, FLOAT64), FLOAT64)
    filled = table.lengths > 0
    join = np.maximum if reduction == Op.MAXIMUM_OF else np.add
    result[..., filled] = join.reduceat(values[..., table.index] * table.weight, table.start[:-1][filled], axis=-1)
    return result
