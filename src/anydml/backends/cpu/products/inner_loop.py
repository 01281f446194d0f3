"""The inner loop of every GEMM on the CPU: a rank-1 update of a tile of accumulators that stay in registers.

An element of int32 holds four bytes where the processor has VNNI, or else two int16. All their products are added to
the element's accumulator.
"""

from collections.abc import Iterable, Sequence

from anydml.backends.cpu.codegen.function import Variable
from anydml.backends.cpu.codegen.values import Type, Value
from anydml.backends.cpu.target import Target


def fits_registers(target: Target, rows: int, vectors: int) -> bool:
    """The registers must hold a tile's accumulators, a row of the panel and one broadcast element."""
    return rows * vectors + vectors + 1 <= target.registers


def add_outer_product(
    accumulators: Sequence[Sequence[Variable]], addresses: Iterable[Value], weights: Sequence[Value]
) -> None:
    """For one k: accumulators[row][vector] += the element at addresses[row] * weights[vector]."""
    f = weights[0].function
    type = weights[0].type
    for address, row in zip(addresses, accumulators, strict=True):
        element = f.load(Type(type.element), address).splat(type.lanes)
        for accumulator, weight in zip(row, weights, strict=True):
            accumulator.value = multiply_add(element, weight, accumulator.value)


def multiply_add(a: Value, b: Value, total: Value) -> Value:
    if a.type.is_float:
        return a.multiply_add(b, total)
    f = a.function
    if f.target.multiplies_bytes:
        quads = (_reinterpreted(x, Type("i8", a.type.nbytes)) for x in (a, b))
        return f.call(f"llvm.x86.avx512.vpdpbusd.{8 * a.type.nbytes}", a.type, total, *quads)
    if not f.target.is_x86:
        return total + (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16)
    halves = Type("i16", 2 * a.type.lanes)
    name = {16: "sse2.pmadd.wd", 32: "avx2.pmadd.wd", 64: "avx512.pmaddw.d.512"}[halves.nbytes]
    return _fenced(total + f.call(f"llvm.x86.{name}", a.type, _reinterpreted(a, halves), _reinterpreted(b, halves)))


def _fenced(total: Value) -> Value:
    """Keeps LLVM from reordering an unrolled loop's integer additions, for which it would spill the accumulators."""
    return total.convert("bitcast", "float").intrinsic("arithmetic.fence").convert("bitcast", "i32")


def _reinterpreted(x: Value, type: Type) -> Value:
    return x.function.emit(type, f"bitcast {x} to {type}")
