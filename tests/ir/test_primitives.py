"""The IR's own rules, and programs that no operator lowers to yet."""

import numpy as np
import pytest
import torch

import anydml as dml
from anydml.compiler import compile_program
from anydml.ir.derivative import derivative
from anydml.ir.expr import FLOAT32, constant, exp
from anydml.ir.loop import copy_loop
from anydml.ir.matmul import Matmul
from anydml.ir.program import Program
from anydml.ir.verify import MalformedProgramError, verify
from anydml.ir.view import View, temporary
from tests.support.accuracy import assert_close, wide
from tests.support.activations import ACTIVATIONS, activate, random_activation, short_name


def program_of(inputs, outputs, dtype="float32"):
    tensors = [{name: dml.TensorDesc(dtype, sizes) for name, sizes in group.items()} for group in (inputs, outputs)]
    program = Program(*tensors)
    return program, *program.views.values()


def test_a_formula_has_no_truth_value():
    p, x, _ = program_of({"x": (3,)}, {"y": (3,)})
    with pytest.raises(TypeError, match="where"), p.loop((3,)) as k:
        bool(k.load(x) < 0)


def test_the_verifier_refuses_what_would_corrupt_memory():
    p, x, y = program_of({"x": (4, 3)}, {"y": (4, 1)})
    with p.loop(x.sizes, reduce=[1]) as k:
        k.store(y, k.load(x))
    faults = {
        "the same all over it": p.primitives[0],
        "inside its buffer": copy_loop(View(x.buffer, x.dtype, (4, 1), (4, 0)), y),
        "written before it is read": copy_loop(temporary("t", FLOAT32, (4, 1)), y),
        "input must not be written": copy_loop(x, x),
    }
    for rule, primitive in faults.items():
        with pytest.raises(MalformedProgramError, match=rule):
            verify([primitive])


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_several_primitives_run_as_one_plan(device, dtype):
    """A softmax, then a product whose weights are first worked out from a constant and read backwards."""
    p, x, w, y = program_of({"x": (13, 70), "w": (53, 70)}, {"y": (53, 13)}, dtype)
    softmax, squares = temporary("softmax", FLOAT32, x.sizes), temporary("squares", FLOAT32, w.sizes)
    with p.loop(x.sizes, reduce=[1]) as k:
        power = exp(k.load(x))
        k.store(softmax, power / k.sum(power))
    with p.loop(w.sizes) as k:
        k.store(squares, k.load(w) * k.load(w))
    p.add(Matmul(softmax, squares[:, ::-1], None, y.pick_axes([1, 0])))
    a, b = (np.random.default_rng(seed).standard_normal(v.sizes).astype(dtype) for seed, v in enumerate((x, w)))
    powers = np.exp(a.astype(float))
    expected = (b.astype(float) ** 2)[:, ::-1] @ (powers / powers.sum(1, keepdims=True)).T
    executable = compile_program(p, {"w": b}, device.backend)
    b[:] = 0
    executable.run(a, result := np.empty(y.sizes, dtype))
    np.testing.assert_allclose(result, expected, rtol=1e-6 if dtype == "float32" else 2**-11 + 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(("rows", "columns", "k_size"), [(5, 3, 2), (70, 100, 700), (3, 65, 2500)])
def test_a_product_of_transposed_matrices(gpu, device, rng, dtype, rows, columns, k_size):
    """As in the gradient of a layer's weights. A long K is split, and its partial sums must not be rounded."""
    p, a, b, y = program_of({"a": (k_size, rows + 2), "b": (k_size, columns)}, {"y": (rows, columns)}, dtype)
    p.add(Matmul(a[:, 2:].pick_axes([1, 0]), b.pick_axes([1, 0]), None, y))
    a, b = (rng.standard_normal(view.sizes).astype(dtype) for view in (a, b))
    for each in [device, gpu] if device.name == "cpu" else [device]:
        compile_program(p, {}, each.backend).run(a, b, result := np.empty(y.sizes, dtype))
        assert_close(result, a[:, 2:].T.astype(float) @ b.astype(float), 2e-6 * k_size**0.5)


@pytest.mark.parametrize("kind", ACTIVATIONS, ids=short_name)
def test_an_activations_derivative_follows_from_its_formula(device, rng, kind):
    activation, values = random_activation(rng, kind), np.float32([-1e4, -90, *rng.uniform(-6, 6, 200), 90, 1e4])
    p, x, y = program_of({"x": values.shape}, {"y": values.shape})
    with p.loop(x.sizes) as k:
        k.store(y, derivative(activation.formula(loaded := k.load(x)), loaded, constant(1, FLOAT32)))
    compile_program(p, {}, device.backend).run(values, slopes := np.empty_like(values))
    (expected,) = torch.autograd.grad(activate(activation, points := wide(values).requires_grad_()).sum(), points)
    assert_close(slopes, expected, 6e-7 * max(1, expected.abs().max()))
