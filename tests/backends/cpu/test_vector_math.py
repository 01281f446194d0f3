"""The error bounds of the float32 mathematics, against PyTorch and NumPy in float64, on each instruction set."""

import numpy as np
import pytest
import torch

import anydml as dml
from anydml.backends.cpu import CpuBackend
from anydml.compiler import compile_program
from anydml.ir.expr import Op, apply
from anydml.ir.program import Program
from tests.support.accuracy import assert_same_bits
from tests.support.processors import PROCESSORS, use_processor

# Each function's reference, and its bound in units in the last place. The bounds are the worst error over every 13th
# float32 of magnitude 2^-12 to 2^20, with and without FMA, rounded up.
OF_ONE = {
    Op.ACOS: (torch.acos, 1.5),
    Op.ACOSH: (torch.acosh, 2.5),
    Op.ASIN: (torch.asin, 2.5),
    Op.ASINH: (torch.asinh, 2.5),
    Op.ATAN: (torch.atan, 2.5),
    Op.ATANH: (torch.atanh, 2.5),
    Op.COS: (torch.cos, 2.5),
    Op.COSH: (torch.cosh, 2.5),
    Op.ERF: (torch.erf, 2),
    Op.EXP: (torch.exp, 1.5),
    Op.EXPM1: (torch.expm1, 2),
    Op.LOG: (torch.log, 1.5),
    Op.LOG1P: (torch.log1p, 1.5),
    Op.NORMAL_CDF: (lambda x: torch.erfc(-x / 2**0.5) / 2, 8),
    Op.SIGMOID: (torch.sigmoid, 3),
    Op.SIN: (torch.sin, 2.5),
    Op.SINH: (torch.sinh, 2.5),
    Op.TAN: (torch.tan, 4),
    Op.TANH: (torch.tanh, 3),
}
OF_TWO = {Op.ATAN2: (np.arctan2, 2.5), Op.POWER: (np.power, 1.5), Op.REMAINDER: (np.fmod, 0)}

MAGNITUDES = [0, 1e-45, 1e-38, 0.5, 1, 1.5, 2, 3, 4, 88.72, 88.73, 89.41, 89.42, 103.9, 104.1, 2**23 + 1, 3.4e38]
SPECIAL = np.outer([1, -1], [*MAGNITUDES, np.inf, np.nan]).astype(np.float32).ravel()


def computed(op, *arguments):
    tensors = [dml.TensorDesc("float32", arguments[0].shape) for _ in range(len(arguments) + 1)]
    *sources, target = tensors
    program = Program({f"x{number}": source for number, source in enumerate(sources)}, {"y": target})
    with program.loop(target.Sizes) as k:
        k.store(target, apply(op, *map(k.load, sources)))
    compile_program(program, {}, CpuBackend(None)).run(*arguments, y := np.empty_like(arguments[0]))
    return y


def error_in_ulp(actual, exact):
    rounded = exact.astype(np.float32)
    ordinary = np.isfinite(rounded)
    np.testing.assert_array_equal(actual[~ordinary], rounded[~ordinary])
    np.testing.assert_array_equal(np.signbit(actual[rounded == 0]), np.signbit(rounded[rounded == 0]))
    ulp = np.spacing(np.abs(rounded[ordinary]).clip(max=3e38))
    return (np.abs(actual[ordinary] - exact[ordinary]) / ulp).max()


@pytest.fixture(params=PROCESSORS)
def processor(request, monkeypatch):
    use_processor(request.param, monkeypatch)
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("op", OF_ONE)
def test_error_bound(op, processor):
    every_exponent = np.arange(0, 2**32, 16411).astype(np.uint32).view(np.float32)
    near_roots = np.arange(1, 800_000, 37) * np.pi / 2
    x = np.concatenate([SPECIAL, every_exponent, np.linspace(-20, 20, 200_001), near_roots], dtype=np.float32)
    reference, bound = OF_ONE[op]
    assert error_in_ulp(computed(op, x), reference(torch.from_numpy(x).double()).numpy()) <= bound


@pytest.mark.parametrize("op", OF_TWO)
def test_error_bound_of_two_arguments(op, processor, rng):
    def between(low, high):
        return rng.uniform(low, high, 30_000)

    def any_float():
        return rng.integers(0, 2**32, 30_000, np.uint32).view(np.float32)

    near_one = np.exp(between(-0.5, 0.5))
    pairs = [
        (SPECIAL.repeat(len(SPECIAL)), np.tile(SPECIAL, len(SPECIAL))),
        (any_float(), any_float()),
        (any_float(), between(-1.2, 1.2)),
        (between(-5, 5), between(-9, 9)),
        (between(-5, 5), np.rint(between(-30, 30))),
        (near_one, between(-104, 89) / np.log(near_one)),  # powers all over the range
        (between(0, 1e7), between(0.5, 2)),  # quotients up to, and past, the largest that is done in vectors
    ]
    x, y = (np.concatenate(side, dtype=np.float32) for side in zip(*pairs, strict=True))
    reference, bound = OF_TWO[op]
    assert error_in_ulp(computed(op, x, y), reference(x.astype(float), y.astype(float))) <= bound


def test_powers_that_fit_are_exact(processor):
    x, y = (axis.ravel() for axis in np.meshgrid(np.arange(-300.0, 300), np.arange(25.0)))
    fits = abs(x**y) <= 2**24
    np.testing.assert_array_equal(computed(Op.POWER, np.float32(x[fits]), np.float32(y[fits])), (x**y)[fits])


@pytest.mark.parametrize("op", [Op.SIN, Op.COS, Op.ERF, Op.TANH])
def test_bounded_functions_reach_one_and_never_pass_it(op, processor):
    x = np.concatenate([np.linspace(-0.002, 0.002, 50_001) + top for top in (0, np.pi / 2, 3.9, 10)], dtype=np.float32)
    assert abs(computed(op, x)).max() == 1
    assert computed(op, np.zeros(20, np.float32))[0] == (op == Op.COS)


@pytest.mark.parametrize("op", [Op.LOG, Op.SIN, Op.POWER, Op.REMAINDER])
def test_a_rare_argument_leaves_the_other_lanes_alone(op, processor, rng):
    """Which elements share a vector depends on the threads, and results may not."""
    arguments = [rng.uniform(0.1, 50, 512).astype(np.float32), np.full(512, 3, np.float32)][: 1 + (op in OF_TWO)]
    alone = computed(op, *arguments)
    for argument, rare in zip(arguments, (-1e30, 0.7), strict=False):
        argument[::2] = rare
    assert_same_bits(computed(op, *arguments)[1::2].copy(), alone[1::2].copy())


def test_a_softmax_keeps_its_accuracy_down_to_zero(processor):
    """Beside a maximum of 0, weights this small leave the denominator at 1."""
    x = np.concatenate([[0, -np.inf, -3e38, -1e4], np.linspace(-110, -30, 20_000)], dtype=np.float32)
    desc = dml.ops.ActivationSoftmax.describe(dml.TensorDesc("float32", (1, len(x)))).desc
    (weights,) = dml.Device("cpu").compile(desc)(InputTensor=x[None])["OutputTensor"]
    assert error_in_ulp(weights, np.exp(x.astype(float))) <= OF_ONE[Op.EXP][1]
