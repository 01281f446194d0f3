"""The IR's own rules, and programs that no operator lowers to yet."""

import numpy as np
import pytest

import anydml as dml
from anydml.compiler import compile_program
from anydml.compiler.memory import make_plan
from anydml.ir.expr import FLOAT32, exp
from anydml.ir.loop import copying
from anydml.ir.matmul import Matmul
from anydml.ir.program import Program
from anydml.ir.verify import MalformedProgramError, verify
from anydml.ir.view import View, temporary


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
        "inside its buffer": copying(View(x.buffer, x.dtype, (4, 1), (4, 0)), y),
        "written before it is read": copying(temporary("t", FLOAT32, (4, 1)), y),
        "input must not be written": copying(x, x),
    }
    for rule, primitive in faults.items():
        with pytest.raises(MalformedProgramError, match=rule):
            verify([primitive])


def test_temporaries_share_memory_once_they_are_dead():
    _, x, y = program_of({"x": (256,)}, {"y": (256,)})
    chain = [x, *(temporary("t", FLOAT32, (256,)) for _ in range(5)), y]
    plan = make_plan(list(map(copying, chain, chain[1:])), (x.buffer, y.buffer), {})
    assert plan.scratch.nbytes == 2 * 1024


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_several_primitives_run_as_one_plan(device, dtype):
    """A softmax, then a product whose weights are first worked out from a constant and read backwards."""
    p, x, w, y = program_of({"x": (13, 70), "w": (53, 70)}, {"y": (53, 13)}, dtype)
    shares, squares = temporary("shares", FLOAT32, x.sizes), temporary("squares", FLOAT32, w.sizes)
    with p.loop(x.sizes, reduce=[1]) as k:
        power = exp(k.load(x))
        k.store(shares, power / k.sum(power))
    with p.loop(w.sizes) as k:
        k.store(squares, k.load(w) * k.load(w))
    p.add(Matmul(shares, squares[:, ::-1], None, y.pick_axes([1, 0])))
    a, b = (np.random.default_rng(seed).standard_normal(v.sizes).astype(dtype) for seed, v in enumerate((x, w)))
    powers = np.exp(a.astype(float))
    expected = (b.astype(float) ** 2)[:, ::-1] @ (powers / powers.sum(1, keepdims=True)).T
    executable = compile_program(p, {"w": b}, device._backend)
    b[:] = 0
    executable.run(a, result := np.empty(y.sizes, dtype))
    np.testing.assert_allclose(result, expected, rtol=1e-6 if dtype == "float32" else 2**-11 + 1e-6)
