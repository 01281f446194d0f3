"""Small pieces of float32 arithmetic that the kernels on the tensor cores share."""

from anydml.backends.cuda.codegen.builder import Builder

INFINITY_BITS = 0x7F800000
BFLOAT16_PART_SCALE = 2.0**7  # of each bfloat16 part over the one before. It keeps them clear of the subnormal numbers


def magnitude_bits(x: str) -> str:
    """An integer that orders float32 numbers by magnitude, with NaN above infinity."""
    return f"({x}.to(tl.int32, bitcast=True) & 0x7FFFFFFF)"


def add_outside_tensor_cores(k: Builder, sums: str, products: str) -> None:
    """They round toward zero, so errors pile up in a long sum. Triton would move a plain addition back into them."""
    k.line(f"{sums} -= {products} * -1")


def bfloat16x3_product(k: Builder, a: str, b: str) -> str:
    """Of two float32 blocks, each as three bfloat16 parts, which have its range and all its bits."""
    (a0, a1, a2), (b0, b1, b2) = _bfloat16_parts(k, a), _bfloat16_parts(k, b)
    small = f"tl.dot({a0}, {b2}, tl.dot({a2}, {b0}, tl.dot({a1}, {b1})))"
    rest = k.let(
        "rest",
        f"tl.dot({a0}, {b1}, tl.dot({a1}, {b0}, {small} * {1 / BFLOAT16_PART_SCALE})) * {1 / BFLOAT16_PART_SCALE}",
    )
    return f"tl.dot({a0}, {b0}, tl.where({rest} == {rest}, {rest}, 0))"  # the later parts of an infinity are NaN


def _bfloat16_parts(k: Builder, x: str) -> list[str]:
    parts = [
        k.let("part", f"({x} * {1 - 2.0**-9!r}).to(tl.bfloat16)")
    ]  # or the largest numbers would round to infinity
    for _ in range(2):
        x = k.let("rest", f"({x} - {parts[-1]}.to(tl.float32)) * {BFLOAT16_PART_SCALE}")
        parts.append(k.let("part", f"{x}.to(tl.bfloat16)"))
    return parts
