"""The error bounds of the float32 transcendental functions, against PyTorch in float64, on each instruction set."""

import numpy as np
import pytest
import torch
from support.processors import PROCESSORS, use_processor

import anydml as dml
from anydml.backends.cpu import CpuBackend
from anydml.compiler import compile_program
from anydml.ir import expr
from anydml.ir.program import Program

# Each function's reference, and its bound in units in the last place. The bounds are the worst error over every float32
# of magnitude 2^-17 to 256, with and without FMA, rounded up.
FUNCTIONS = {
    "exp": (torch.exp, 1.5),
    "expm1": (torch.expm1, 2),
    "log1p": (torch.log1p, 1.5),
    "tanh": (torch.tanh, 3),
    "sigmoid": (torch.sigmoid, 3),
    "normal_cdf": (lambda x: torch.erfc(-x / 2**0.5) / 2, 8),
}
SPECIAL = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -1, 1, 88.72, 88.73, -103.9, -104.1, 1e-45, -1e-45], np.float32)


def computed(name, x):
    source, target = dml.TensorDesc("float32", x.shape), dml.TensorDesc("float32", x.shape)
    program = Program({"x": source}, {"y": target})
    with program.loop(x.shape) as k:
        k.store(target, getattr(expr, name)(k.load(source)))
    compile_program(program, {}, CpuBackend(None)).run(x, y := np.empty_like(x))
    return y


def error_in_ulp(name, x):
    actual = computed(name, x)
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[name][0](torch.from_numpy(x).double()).numpy()
        rounded = exact.astype(np.float32)
    ordinary = np.isfinite(rounded)
    np.testing.assert_array_equal(actual[~ordinary], rounded[~ordinary])
    np.testing.assert_array_equal(np.signbit(actual[x == 0]), np.signbit(rounded[x == 0]))
    return (np.abs(actual[ordinary] - exact[ordinary]) / np.spacing(np.abs(rounded[ordinary]))).max(initial=0)


@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_bound(name, processor, monkeypatch):
    use_processor(processor, monkeypatch)
    every_exponent = np.arange(0, 2**32, 4099).astype(np.uint32).view(np.float32)
    x = np.concatenate([SPECIAL, every_exponent, np.linspace(-20, 20, 500_001, dtype=np.float32)])
    assert error_in_ulp(name, x) <= FUNCTIONS[name][1]
