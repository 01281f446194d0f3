"""3xTF32: a float32 product on the tensor cores, with a hi/lo split into TF32 that is made as the operands are read.

It is half as fast as a split into float16, but has float32's range, so it needs no scales and no earlier pass. The
split makes NaN of an infinity, and of the largest finite numbers. So sums that are not finite must be computed again.
"""

from anydml.backends.cuda.codegen.builder import Builder

LOST_BITS = 13  # the bits of float32 that TF32 lacks


def tf32_product(k: Builder, a: str, b: str) -> str:
    (a_high, a_low) = _parts(k, a)
    (b_high, b_low) = _parts(k, b)
    precision = f'input_precision="{"tf32" if k.target.has_ptx else "ieee"}"'
    small = f"tl.dot({a_high}, {b_low}, tl.dot({a_low}, {b_high}, {precision}), {precision})"
    return f"tl.dot({a_high}, {b_high}, {small} * {2.0**-LOST_BITS}, {precision})"


def _parts(k: Builder, x: str) -> tuple[str, str]:
    bits = f"({x}.to(tl.int32, bitcast=True) + {1 << LOST_BITS - 1}) & {-1 << LOST_BITS}"
    high = k.let("high", f"({bits}).to(tl.float32, bitcast=True)")
    low = k.let("low", f"({x} - {high}) * {2.0**LOST_BITS}")  # scaled, or it could lose bits as a subnormal
    return high, low
