"""Small pieces of float32 arithmetic that the kernels on the tensor cores share."""

from anydml.backends.cuda.codegen.builder import Builder

INFINITY_BITS = 0x7F800000


def magnitude_bits(x: str) -> str:
    """An integer that orders float32 numbers by magnitude, with NaN above infinity."""
    return f"({x}.to(tl.int32, bitcast=True) & 0x7FFFFFFF)"


def add_outside_tensor_cores(k: Builder, sums: str, products: str) -> None:
    """They round toward zero, so errors pile up in a long sum. Triton would move a plain addition back into them."""
    k.line(f"{sums} -= {products} * -1")
