"""The sizes of a matmul's tiles."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from anydml.backends.cuda.codegen.indexing import power_of_two
from anydml.backends.cuda.target import Target
from anydml.core.layout import ceil_div
from anydml.ir.expr import FLOAT32, FLOAT64
from anydml.ir.matmul import Matmul, is_transposed
from anydml.symbolic import larger, smaller

CUDA_CORE_K_BLOCK = 16
SMALLEST_SIDE = 16  # of a product on the tensor cores


class MatmulTiling(NamedTuple):
    height: int
    width: int
    k_block: int
    warps: int
    stages: int
    registers: int | None = None

    def count(self, matmul: Matmul) -> int:
        across = ceil_div(matmul.target.sizes[-1], self.width)
        return math.prod(matmul.batch) * ceil_div(matmul.row_count, self.height) * across

    def shared_bytes(self, matmul: Matmul) -> float:
        return (self.height + self.width) * self.k_block * min(matmul.rows.dtype.itemsize, 4) * (self.stages + 0.25)

    def within(self, target: Target, matmul: Matmul) -> "MatmulTiling":
        """This tiling, with its K-block halved until it fits in shared memory."""
        fits = self.shared_bytes(matmul) <= target.shared_bytes
        return self if fits else self._replace(k_block=self.k_block // 2).within(target, matmul)


# Height, width, K-block, warps, stages and registers. Chosen on an H100, by the GRU cases of the benchmark.
FEW_ROWS_TILE = MatmulTiling(16, 32, 64, 4, 4)
SMALL_TILE = MatmulTiling(64, 64, 32, 4, 3, 128)
HALF_TILE = MatmulTiling(128, 128, 64, 4, 3)
SPLIT_TILE = MatmulTiling(128, 128, 64, 8, 3)
# Chosen on an H200. Sums that are added outside the tensor cores take a second set of registers.
LONG_HALF_TILE = MatmulTiling(128, 128, 64, 8, 4)
FLOAT64_TILE = SMALL_TILE._replace(k_block=CUDA_CORE_K_BLOCK)

# For shape-specialised products, from the largest down. Chosen on an H100, by the GEMM and convolution workloads.
HALF_TILES = (
    MatmulTiling(128, 256, 64, 8, 3),
    HALF_TILE,
    MatmulTiling(64, 128, 64, 4, 6),
    MatmulTiling(64, 64, 128, 4, 6),
    MatmulTiling(64, 32, 128, 4, 4),
)
BYTE_TILES = (
    MatmulTiling(128, 128, 128, 4, 3),
    MatmulTiling(64, 128, 128, 4, 4),
    MatmulTiling(64, 64, 128, 4, 6),
    HALF_TILES[-1],
)
# These have both a float32 and an int32 accumulator.
INTEGRAL_TILES = (
    MatmulTiling(128, 64, 64, 4, 4),
    MatmulTiling(64, 64, 128, 4, 4),
    HALF_TILES[-1],
)
SPLIT_TILES = (
    SPLIT_TILE,
    MatmulTiling(128, 64, 64, 8, 3),
    MatmulTiling(64, 64, 64, 4, 5),
    MatmulTiling(64, 32, 64, 4, 4),
)
TF32_TILES = (
    MatmulTiling(128, 128, 32, 8, 3),
    MatmulTiling(128, 64, 32, 4, 3),
    MatmulTiling(128, 32, 64, 8, 4),
    MatmulTiling(64, 32, 64, 4, 4),
)
# Chosen on an H200. The K-block is so long that most rows wait for memory only once.
ONE_ROW = MatmulTiling(1, 16, 1024, 4, 1)


def splits_ahead(matmul: Matmul) -> bool:
    """Whether a separate pass for the hi/lo split of float32 operands pays. Constant weights are split only once."""
    fewest_rows = 256 if matmul.has_non_constant_weights else 32
    is_large = matmul.row_count >= fewest_rows and matmul.target.sizes[-1] >= 256
    return matmul.rows.dtype == FLOAT32 and matmul.k_rank == 1 and is_large


def streams_one_row(matmul: Matmul) -> bool:
    """Whether this is a single row times contiguous columns, for which a loop would take two launches."""
    is_wide = matmul.target.sizes[-1] >= 2 * ONE_ROW.width and is_transposed(matmul.weights)
    return matmul.row_count == 1 and matmul.k_rank == 1 and is_wide and not matmul.is_integral


def specialized_tiling(matmul: Matmul, target: Target) -> MatmulTiling:
    """The first tiling that keeps most of the GPU busy, cut down to the product's sizes."""
    columns, k_size = matmul.weights.sizes[-2:]
    least_k_block = 32 if matmul.rows.dtype.itemsize == 1 else SMALLEST_SIDE
    for choice in _choices(matmul):
        tiling = choice._replace(
            height=smaller(choice.height, larger(power_of_two(matmul.row_count), SMALLEST_SIDE)),
            width=smaller(choice.width, larger(power_of_two(columns), SMALLEST_SIDE)),
            k_block=smaller(choice.k_block, larger(power_of_two(k_size), least_k_block)),
        )
        has_work_for_its_warps = tiling[:2] == choice[:2] or choice.warps <= 4
        if has_work_for_its_warps and 10 * tiling.count(matmul) >= 7 * target.multiprocessors:
            break
    return tiling.within(target, matmul)


def _choices(matmul: Matmul) -> Sequence[MatmulTiling]:
    dtype = matmul.rows.dtype
    if streams_one_row(matmul):
        return [ONE_ROW]
    if matmul.is_integral:
        return BYTE_TILES if dtype.itemsize == 1 else INTEGRAL_TILES
    if dtype == FLOAT32:
        return SPLIT_TILES if splits_ahead(matmul) else TF32_TILES
    return [FLOAT64_TILE] if dtype == FLOAT64 else HALF_TILES
