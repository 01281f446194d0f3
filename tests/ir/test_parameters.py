"""Numbers that reach a kernel at run time, each against NumPy."""

import math

import numpy as np
import pytest

from anydml.ir.expr import FLOAT32, Op, are_equal, leaf, parameter, walk
from tests.support.programs import run

X = leaf(Op.LOAD, 0, FLOAT32)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"])
def test_an_integer_arrives_whole(device, dtype):
    limits = np.iinfo(dtype)
    values = [limits.min, limits.min + 3, limits.max // 2 + 1, limits.max]
    np.testing.assert_array_equal(stored(device, values, dtype), np.array(values, dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_float_arrives_rounded_once(device, dtype):
    values = [0.1, -0.0, 1e-42, -1e300, math.inf, math.nan]
    with np.errstate(over="ignore"):
        assert stored(device, values, dtype).tobytes() == np.array(values, dtype).tobytes()


def stored(device, values, dtype):
    def write(p, y):
        with p.loop((1,)) as k:
            for position, value in enumerate(values):
                k.store(y[position : position + 1], parameter(value, y.dtype))

    return run(device, [], [np.empty(len(values), dtype)], write)[0]


@pytest.mark.parametrize("divisor", [3.0, 4.0, -0.125, 2.0**126, 2.0**127, 2.0**-126, 2.0**-130])
def test_a_division_is_exact_whether_or_not_it_becomes_a_product(device, rng, divisor):
    x = (rng.normal(size=100) * 2.0 ** rng.integers(-140, 120, 100)).astype(np.float32)

    def write(p, x, y):
        with p.loop(x.sizes) as k:
            k.store(y, k.load(x) / divisor)

    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(run(device, [x], [np.empty_like(x)], write)[0], x / np.float32(divisor))


def test_only_numbers_that_simplify_the_code_are_constants():
    formula = sum((X * value for value in (0, -1.0, 1, math.inf, 0.5, 2, 1000)), X)
    assert [node.value for node in walk([formula]) if node.op == Op.PARAMETER] == [0.5, 2, 1000]


def test_formulas_are_equal_only_with_equal_numbers():
    assert are_equal([X * 0.3 + 0.0], [X * 0.3 + 0.0])
    assert not any(are_equal([X * 0.3 + 0.0], [other]) for other in (X * 0.4 + 0.0, X * 0.3 + -0.0, X * 0.3))
