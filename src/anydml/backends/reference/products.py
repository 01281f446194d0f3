"""What the matmul and convolution primitives mean."""

import numpy as np

from anydml.backends.reference.formulas import compute
from anydml.backends.reference.memory import Memory
from anydml.core.arrays import Array
from anydml.ir.convolution import Convolution
from anydml.ir.expr import INT32, INT64, Expr, Op
from anydml.ir.matmul import Matmul
from anydml.ir.view import View


def run_matmul(matmul: Matmul, memory: Memory) -> None:
    rows, weights = _operands(matmul, matmul.rows, memory)
    sums = rows.reshape(*matmul.batch, matmul.row_count, -1) @ weights.swapaxes(-1, -2)
    _apply_epilogue(matmul, sums + memory.read(matmul.bias) if matmul.bias else sums, memory)


def run_convolution(convolution: Convolution, memory: Memory) -> None:
    source, weights = _operands(convolution, convolution.source, memory)
    sums = np.zeros(convolution.target.sizes)
    axes = range(3, source.ndim)
    for tap in np.ndindex(weights.shape[3:]):
        read = source
        positions = []
        for axis, own_tap, window_axis in zip(axes, tap, convolution.window_axes, strict=True):
            first = window_axis.start + own_tap * window_axis.dilation
            with_terms = slice(-first % window_axis.spacing, None, window_axis.spacing)
            index = (
                first + np.arange(*with_terms.indices(sums.shape[axis])) * window_axis.stride
            ) // window_axis.spacing
            is_inside = ((index >= 0) & (index < source.shape[axis])).reshape(-1, *[1] * (axes[-1] - axis))
            read = np.where(is_inside, read.take(index, axis, mode="clip"), 0)
            positions.append(with_terms)
        terms = weights[:, :, :, *tap] @ read.reshape(*read.shape[:3], -1)
        sums[:, :, :, *positions] += terms.reshape(*sums.shape[:3], *read.shape[3:])
    _apply_epilogue(convolution, sums, memory)


def _operands(product: Matmul | Convolution, first: View, memory: Memory) -> list[Array]:
    """The operands less their zero points, in float64, where a sum of products of bytes is exact."""
    return [
        memory.read_whole(view).astype(np.float64) - (memory.read(zero_point) if zero_point else 0)
        for view, zero_point in zip((first, product.weights), product.zero_points, strict=True)
    ]


def _apply_epilogue(product: Matmul | Convolution, sums: Array, memory: Memory) -> None:
    sums = sums.reshape(product.target.sizes)
    epilogue = product.epilogue
    if product.is_integral:
        sums = sums.astype(INT64).astype(INT32)

    def supply(node: Expr, args: list[Array]) -> Array:
        return sums if node.op == Op.PRODUCT else memory.read(epilogue.loads[node.index])

    memory.write(product.target, sums if epilogue.value is None else compute([epilogue.value], supply)[0])
