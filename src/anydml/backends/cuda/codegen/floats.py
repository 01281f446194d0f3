"""Float32 helpers that the tensor-core kernels share."""

from anydml.backends.cuda.codegen.builder import Builder

INFINITY_BITS = 0x7F800000
BFLOAT16_PART_SCALE = 2.0**7  # of each part over the one before, which keeps the parts from being subnormal


def magnitude_bits(x: str) -> str:
    """An integer that orders float32 numbers by magnitude, with NaN above infinity."""
    return f"({x}.to(tl.int32, bitcast=True) & 0x7FFFFFFF)"


def add_outside_tensor_cores(k: Builder, sums: str, products: str) -> None:
    """Accumulates on the CUDA cores, since tensor cores round toward zero and so bias a long sum.

    It subtracts the negation, because Triton would fold a plain addition back into the `tl.dot`.
    """
    k.line(f"{sums} -= {products} * -1")


def bfloat16x3_product(k: Builder, a: str, b: str) -> str:
    """Multiplies two float32 blocks, each split into three bfloat16 parts, which keep its range and all its bits."""
    (a0, a1, a2) = _bfloat16_parts(k, a)
    (b0, b1, b2) = _bfloat16_parts(k, b)
    small = f"tl.dot({a0}, {b2}, tl.dot({a2}, {b0}, tl.dot({a1}, {b1})))"
    rest = k.let(
        "rest",
        f"tl.dot({a0}, {b1}, tl.dot({a1}, {b0}, {small} * {1 / BFLOAT16_PART_SCALE})) * {1 / BFLOAT16_PART_SCALE}",
    )
    return f"tl.dot({a0}, {b0}, tl.where({rest} == {rest}, {rest}, 0))"  # the later parts of an infinity are NaN


def _bfloat16_parts(k: Builder, x: str) -> list[str]:
    # The first part is shrunk a little, or the largest numbers would round to infinity.
    parts = [k.let("part", f"({x} * {1 - 2.0**-9!r}).to(tl.bfloat16)")]
    for _ in range(2):
        x = k.let("rest", f"({x} - {parts[-1]}.to(tl.float32)) * {BFLOAT16_PART_SCALE}")
        parts.append(k.let("part", f"{x}.to(tl.bfloat16)"))
    return parts
