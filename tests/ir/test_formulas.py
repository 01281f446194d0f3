"""Every kind of arithmetic at its corners, in every type: floats against NumPy, and integers against Python's own."""

import itertools
import math
import operator

import numpy as np
import pytest

from anydml.ir.expr import BOOL, UINT8, Expr, Op, apply, cast, constant, where
from tests.support.programs import run

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(np.float32), np.dtype(np.float64)]


def corners(dtype):
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        sizes = [0, limits.smallest_subnormal, limits.tiny, 1e-9, 0.3, 0.5, 1, 1.5, 2, 2.5, 3, 7.25, 88.5, 1e5, 1e22]
        return np.array(
            [np.nan, *(sign * size for size in (*sizes, limits.max, np.inf) for sign in (1.0, -1.0))], dtype
        )
    least, greatest, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
    sizes = 0, 1, 2, 3, 7, bits - 1, bits, bits + 1, 100, greatest // 2, greatest // 2 + 1, greatest - 1, greatest
    return np.array(sorted({least, *sizes, *(-size for size in sizes if least)}), dtype)


def pairs(dtype):
    return [np.array(side, dtype) for side in zip(*itertools.product(corners(dtype), repeat=2), strict=True)]


def compute(device, inputs, formulas):
    """`formulas` takes the loaded inputs. All its results come from one kernel."""
    probes = formulas(*(Expr(Op.LOAD, x.dtype) for x in inputs))
    outputs = [np.empty(inputs[0].shape, UINT8 if probe.dtype == BOOL else probe.dtype) for probe in probes]

    def write(p, *views):
        with p.loop(inputs[0].shape) as k:
            for view, value in zip(views[len(inputs) :], formulas(*map(k.load, views[: len(inputs)])), strict=True):
                k.store(view, value)

    return run(device, inputs, outputs, write)


def wrapped(numbers, dtype):
    return np.array([int(number) % 256**dtype.itemsize for number in numbers], f"u{dtype.itemsize}").view(dtype)


def assert_same(actual, expected, name, ulps=0, signed_zeros=True):
    """Infinities and NaN must match. `expected` may be more exact than the type of `actual`."""
    with np.errstate(all="ignore"):
        rounded = expected.astype(actual.dtype)
        is_close = np.abs(actual - expected) <= ulps * np.spacing(np.abs(rounded) / 2) * 2
    is_right = (actual == rounded) | (np.isnan(actual) & np.isnan(rounded)) | (is_close & np.isfinite(rounded))
    if signed_zeros:
        is_right &= (expected != 0) | (np.signbit(actual) == np.signbit(expected))
    assert is_right.all(), (name, np.nonzero(~is_right)[0], actual[~is_right], expected[~is_right])


def quotient(a, b):
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def integer_functions(bits):
    return {
        Op.ADD: operator.add,
        Op.SUBTRACT: operator.sub,
        Op.MULTIPLY: operator.mul,
        Op.DIVIDE: quotient,
        Op.REMAINDER: lambda a, b: 0 if b == 0 else a - b * quotient(a, b),
        Op.MAXIMUM: max,
        Op.MINIMUM: min,
        Op.AND: operator.and_,
        Op.OR: operator.or_,
        Op.XOR: operator.xor,
        Op.SHIFT_LEFT: lambda a, b: a << b % bits,
        Op.SHIFT_RIGHT: lambda a, b: a >> b % bits,
    }


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers(device, dtype):
    bits, (a, b) = 8 * dtype.itemsize, pairs(dtype)
    binary = integer_functions(bits)
    unary = {Op.NEGATE: operator.neg, Op.ABS: abs, Op.NOT: operator.invert}
    unary[Op.BIT_COUNT] = lambda x: (x % 2**bits).bit_count()

    def formulas(a, b):
        values = [*(apply(op, a, b) for op in binary), *(apply(op, a) for op in unary), apply(Op.MULTIPLY_ADD, a, b, a)]
        return [*values, *(value < b for value in values)]  # which shows one that was left in a wider type

    expected = [map(f, a.tolist(), b.tolist()) for f in binary.values()] + [map(f, a.tolist()) for f in unary.values()]
    expected = [*(wrapped(numbers, dtype) for numbers in expected), a * b + a]
    names, results = [*binary, *unary, Op.MULTIPLY_ADD] * 2, compute(device, [a, b], formulas)
    for name, actual, wanted in zip(names, results, expected + [value < b for value in expected], strict=True):
        np.testing.assert_array_equal(actual, wanted, name)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_constants(device, dtype):
    a, functions, limits = corners(dtype), integer_functions(8 * dtype.itemsize), np.iinfo(dtype)
    numbers = dict.fromkeys([0, 7, limits.min, limits.max, -1 if limits.min else limits.max // 2 + 1])
    cases = list(itertools.product([Op.ADD, Op.DIVIDE, Op.REMAINDER, Op.MINIMUM, Op.SHIFT_RIGHT], numbers))
    results = compute(device, [a], lambda a: [apply(op, a, number) for op, number in cases])
    for (op, number), actual in zip(cases, results, strict=True):
        expected = wrapped([functions[op](x, number) for x in a.tolist()], dtype)
        np.testing.assert_array_equal(actual, expected, f"{op} {number}")


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS, ids=str)
def test_conditions(device, dtype):
    def logic(less, at_most, equal, always):
        return [less, at_most, equal, ~less, less | equal, at_most & ~equal, at_most ^ less, equal & always, ~always]

    def formulas(a, b):
        return [*logic(a < b, a <= b, a.equals(b), constant(1, dtype) > 0), where(a < b, a, b), cast(a < b, dtype)]

    a, b = pairs(dtype)
    expected = [*logic(a < b, a <= b, a == b, np.ones(a.shape, bool)), np.where(a < b, a, b), a < b]
    for actual, wanted in zip(compute(device, [a, b], formulas), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_exact_float_arithmetic(device, dtype):
    binary = {Op.ADD: np.add, Op.SUBTRACT: np.subtract, Op.MULTIPLY: np.multiply, Op.DIVIDE: np.divide}
    binary |= {Op.REMAINDER: np.fmod, Op.MAXIMUM: np.maximum, Op.MINIMUM: np.minimum}
    unary = {Op.NEGATE: np.negative, Op.ABS: np.abs, Op.ROUND: np.rint, Op.FLOOR: np.floor, Op.SQRT: np.sqrt}
    a, b = pairs(dtype)
    results = compute(device, [a, b], lambda a, b: [apply(op, a, b) for op in binary] + [apply(op, a) for op in unary])
    with np.errstate(all="ignore"):
        expected = [f(a, b) for f in binary.values()] + [f(a) for f in unary.values()]
    for op, actual, wanted in zip([*binary, *unary], results, expected, strict=True):
        assert_same(actual, wanted, op, signed_zeros=op not in (Op.MAXIMUM, Op.MINIMUM))


FUNCTIONS = {
    **{op: getattr(np, op) for op in (Op.LOG, Op.LOG1P, Op.EXP, Op.EXPM1, Op.SIN, Op.COS, Op.TAN, Op.POWER)},
    **{op: getattr(np, op) for op in (Op.ASIN, Op.ACOS, Op.ATAN, Op.ATAN2, Op.SINH, Op.COSH, Op.TANH)},
    **{op: getattr(np, op) for op in (Op.ASINH, Op.ACOSH, Op.ATANH)},
    Op.ERF: np.vectorize(math.erf),
    Op.SIGMOID: lambda x: np.exp(-np.logaddexp(0, -x.astype(np.longdouble))),
    Op.NORMAL_CDF: np.vectorize(lambda x: math.erfc(-x / math.sqrt(2)) / 2),
}


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("op", FUNCTIONS)
def test_functions(device, op, dtype):
    inputs = pairs(dtype) if op in (Op.POWER, Op.ATAN2) else [corners(dtype)]
    (actual,) = compute(device, inputs, lambda *x: [apply(op, *x)])
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[op](*(x.astype(np.float64) for x in inputs))
    assert_same(actual, expected, op, ulps=6)


@pytest.mark.parametrize("source", INTEGERS + FLOATS, ids=str)
def test_casts(device, source):
    x = corners(source)
    if source.kind == "f":
        edges = np.array([sign * 2.0**bits for bits in (7, 8, 15, 16, 31, 32, 63, 64) for sign in (1, -1)], source)
        x = np.concatenate([x, edges, edges - 1, edges + 1, np.nextafter(edges, 0), np.nextafter(edges, 2 * edges)])
    results = compute(device, [x], lambda x: [cast(x, target) for target in INTEGERS + FLOATS])
    for target, actual in zip(INTEGERS, results, strict=False):
        numbers, limits = x.tolist(), np.iinfo(target)
        if source.kind == "f":
            numbers = [0 if math.isnan(number) else min(max(number, limits.min), limits.max) for number in numbers]
        np.testing.assert_array_equal(actual, wrapped(numbers, target), str(target))
    for target, actual in zip(FLOATS, results[len(INTEGERS) :], strict=True):
        assert_same(actual, x.astype(np.longdouble), target, ulps=1 if source in (np.int64, np.uint64) else 0)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS, ids=str)
@pytest.mark.parametrize("axis", [0, 1])
def test_reductions(device, dtype, axis):
    """Each group is a pair of corners and a 1, so the order in which they are reduced hardly matters."""
    a, b = pairs(dtype)
    x = np.ascontiguousarray(np.stack([a, b, np.where(a == b, a, 1)], axis))
    functions = {Op.MAXIMUM_OF: np.maximum, Op.MINIMUM_OF: np.minimum}
    functions |= {Op.SUM: np.add, Op.PRODUCT_OF: np.multiply} if dtype.kind != "f" else {}
    expected = [f.reduce(x, axis, dtype, keepdims=True) for f in functions.values()]

    def write(p, x, *results):
        with p.loop(x.sizes, reduce=[axis]) as k:
            for op, result in zip(functions, results, strict=True):
                k.store(result, Expr(op, dtype, (k.load(x),)))

    np.testing.assert_array_equal(run(device, [x], list(map(np.empty_like, expected)), write), expected)


@pytest.mark.parametrize("divisor", [4, 16, -16])
def test_quotients_of_an_index_that_passes_zero(device, divisor):
    def write(p, quotients, remainders):
        with p.loop((256,)) as k:
            k.store(quotients, (k.index(0) - 128) / divisor)
            k.store(remainders, (k.index(0) - 128) % divisor)

    x = np.arange(-128, 128, dtype=np.int32)
    results = run(device, [], [np.empty_like(x), np.empty_like(x)], write)
    np.testing.assert_array_equal(results, [np.trunc(x / divisor), np.fmod(x, divisor)])


def test_the_normal_distribution_into_its_tail(device):
    x = np.linspace(-15, 6, 20001, dtype=np.float32)
    (actual,) = compute(device, [x], lambda x: [apply(Op.NORMAL_CDF, x)])
    assert_same(actual, FUNCTIONS[Op.NORMAL_CDF](x.astype(np.float64)), Op.NORMAL_CDF, ulps=8)
