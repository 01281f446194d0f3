"""Reduces the lanes of a tile, pairwise and in a fixed order."""

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.formulas import template
from anydml.core.tensor import DType
from anydml.ir.expr import REDUCTIONS, Op


def combined(reduction: Op, dtype: DType, a: str, b: str) -> str:
    return template(REDUCTIONS[reduction], dtype).format(a, b)


def combine_function(k: Builder, reduction: Op, dtype: DType) -> str:
    """The combiner for `tl.reduce` and `tl.associative_scan`. Triton's own maximum and minimum would drop NaN."""
    return k.function(f"{reduction}_{dtype.name}", "a, b", combined(reduction, dtype, "a", "b"))


def reduce_lanes(k: Builder, reduction: Op, dtype: DType, tile: str, axis: int) -> str:
    """Reduces `tile` along `axis`, which is kept with length 1."""
    if reduction != Op.SUM:
        return k.let(reduction, f"tl.reduce({tile}, {axis}, {combine_function(k, reduction, dtype)}, keep_dims=True)")
    narrowed = f".to({type_name(dtype)})" if dtype.itemsize < 4 else ""  # Triton adds narrow types in 32 bits
    return k.let(reduction, f"tl.sum({tile}, {axis}, keep_dims=True){narrowed}")
