"""A matmul or a recurrence of few rows reads weights that are not constants where they lie."""

import dataclasses

import numpy as np
import pytest

import anydml as dml
from anydml import ops
from anydml.backends.cpu.backend import CpuBackend
from anydml.backends.cpu.products import unpacked
from anydml.core.layout import packed_strides
from tests.support.accuracy import assert_close, assert_same_bits
from tests.support.fences import put_up_fences
from tests.support.guarded import run
from tests.support.processors import PROCESSORS, use_processor
from tests.support.recurrent import WEIGHTS, expected_outputs, make_case, make_inputs
from tests.support.symbolic_planning import Planner

each_order = pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 1, 3, 2)], ids=["row-major", "column-major"])


@pytest.fixture(autouse=True)
def small_weights_too(monkeypatch):
    monkeypatch.setattr(unpacked, "MIN_WEIGHTS", 0)


def case_in_order(rng, order, *arguments, **options):
    desc, _ = make_case(rng, *arguments, **options)
    weights = {name: desc.tensor(name) for name in WEIGHTS[:2]}
    weights = {name: dml.TensorDesc(t.DataType, t.Sizes, packed_strides(t.Sizes, order)) for name, t in weights.items()}
    desc = dataclasses.replace(desc, **weights)
    return desc, make_inputs(rng, desc)


def check(device, rng, desc, inputs):
    assert "PackWeights" not in device.compile(desc).explain()
    outputs = run(device, desc, inputs, rng)
    expected, error = expected_outputs(desc, inputs)
    for name, actual in outputs.items():
        assert_close(actual, expected[name], error, name)
    return outputs


@each_order
@pytest.mark.parametrize(
    ("sizes", "direction", "dtype", "options"),
    [
        ((1, 1, 3, 2), "forward", "float32", {}),
        ((1, 31, 301, 141), "backward", "float32", {}),
        ((3, 7, 150, 133), "bidirectional", "float32", {"LinearBeforeReset": False}),
        ((2, 3, 4200, 50), "forward", "float32", {"kind": ops.Rnn, "absent": ["BiasTensor", "HiddenInitTensor"]}),
        ((2, 5, 70, 259), "bidirectional", "float16", {"kind": ops.Lstm}),
        ((2, 5, 70, 67), "forward", "bfloat16", {}),
        ((2, 5, 70, 67), "backward", "float64", {"kind": ops.Lstm}),
    ],
    ids=str,
)
def test_any_thread_count_gives_the_same_right_answer(monkeypatch, rng, order, sizes, direction, dtype, options):
    put_up_fences(monkeypatch, "ending a page")
    case = case_in_order(rng, order, sizes, direction, dtype, **options)
    alone, shared = (check(dml.Device("cpu", threads=threads), rng, *case) for threads in (1, 5))
    for name, values in alone.items():
        assert_same_bits(shared[name], values, name)


@each_order
@pytest.mark.parametrize("dtype", ["float16", "float64"])
@pytest.mark.parametrize("processor", PROCESSORS)
def test_narrower_vectors(monkeypatch, rng, order, dtype, processor):
    put_up_fences(monkeypatch, "ending a page")
    check(use_processor(processor, monkeypatch), rng, *case_in_order(rng, order, (2, 7, 1100, 77), "forward", dtype))


@each_order
def test_infinities_stay_in_their_own_sums(rng, order):
    """The lanes past the end of a row must not multiply them by zero."""
    desc, inputs = case_in_order(rng, order, (1, 3, 21, 23), absent=["SequenceLengthsTensor"])
    inputs["WeightTensor"][0, 0, -1, -1] = inputs["InputTensor"][0, 0, 1, 0] = np.inf
    inputs["WeightTensor"][0, 0, -1, 0] = inputs["InputTensor"][0, 0, 1, -1] = 1
    assert all(np.isfinite(values).all() for values in check(dml.Device("cpu"), rng, desc, inputs).values())


@pytest.mark.parametrize("trans_b", [0, 1])
@pytest.mark.parametrize(("rows", "k_size", "columns", "dtype"), [(13, 301, 277, "float32"), (3, 70, 5, "float16")])
def test_a_gemm_with_an_epilogue(monkeypatch, rng, rows, k_size, columns, dtype, trans_b):
    put_up_fences(monkeypatch, "ending a page")
    shapes = (rows, k_size), (columns, k_size) if trans_b else (k_size, columns), (rows, columns)
    a, b, c = (rng.integers(-3, 4, shape).astype(dtype) for shape in shapes)
    tensors = (dml.TensorDesc(dtype, shape) for shape in shapes)
    desc = ops.Gemm.describe(*tensors, trans_b=trans_b, alpha=2, beta=3, fused_activation=ops.ActivationRelu()).desc
    device = dml.Device("cpu", threads=3)
    assert "UnpackedMatmul" in device.compile(desc).explain()
    (actual,) = run(device, desc, {"ATensor": a, "BTensor": b, "CTensor": c}, rng).values()
    np.testing.assert_array_equal(actual.squeeze(), np.maximum(2 * a @ (b.T if trans_b else b) + 3 * c, 0))


def test_constants_and_long_sequences_are_packed(rng):
    frame, inputs = make_case(rng, (1, 1, 64, 64))
    constants = {name: inputs[name] for name in WEIGHTS}
    for op in (
        dml.Device("cpu").compile(frame, constants=constants),
        dml.Device("cpu").compile(make_case(rng, (50, 4, 64, 64))[0]),
    ):
        assert "packs WeightTensor" in op.explain() and "UnpackedMatmul" not in op.explain()


def test_new_lengths_replay_on_both_sides_of_the_choice():
    def make_program(steps):
        shapes = (steps, 1, 256), (768, 256), (768, 256)
        tensors = (dml.TensorDesc("float32", shape) for shape in shapes)
        return ops.Gru.describe(*tensors, linear_before_reset=True).desc.program()

    planner = Planner(CpuBackend(threads=2), make_program)
    assert all(planner.check([steps]) for steps in range(2, 60))
    assert planner.counts.outline_records == 1
    assert planner.counts.most_select_records <= 5
