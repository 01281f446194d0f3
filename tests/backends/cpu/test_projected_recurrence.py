"""Recurrences whose tasks project their own input, a block of steps at a time."""

import numpy as np
import pytest

import anydml as dml
from anydml import ops
from anydml.backends.cpu.recurrence import launching
from anydml.backends.cpu.target import Target, host_target
from tests.support.accuracy import assert_close, assert_same_bits
from tests.support.guarded import dispatch
from tests.support.recurrent import WEIGHTS, expected_outputs, make_case

LENGTHS = "SequenceLengthsTensor"


def compiled(desc, inputs, threads):
    return dml.Device("cpu", threads=threads).compile(desc, constants={name: inputs[name] for name in WEIGHTS})


@pytest.mark.parametrize(
    ("kind", "sizes", "direction", "dtype", "absent"),
    [
        (ops.Gru, (37, 13, 300, 170), "backward", "float32", []),
        (ops.Gru, (131, 1, 20, 150), "forward", "float16", [LENGTHS]),
        (ops.Lstm, (19, 17, 9, 40), "bidirectional", "float32", [LENGTHS]),
        (ops.Rnn, (70, 4, 33, 70), "forward", "float16", []),
    ],
)
def test_blocks_give_the_bits_of_a_whole_projection(rng, monkeypatch, kind, sizes, direction, dtype, absent):
    desc, inputs = make_case(rng, sizes, direction, dtype, kind=kind, absent=absent)
    given = {name: values for name, values in inputs.items() if name not in WEIGHTS}
    results = []
    for in_tasks, threads in (False, 1), (True, 1), (True, 5):
        monkeypatch.setattr(launching, "_gains_from_projecting", lambda *_, answer=in_tasks: answer)
        op = compiled(desc, inputs, threads)
        assert ("PackedMatmul" in op.explain()) != in_tasks
        results.append(dispatch(op, desc, given, rng))
    expected, error = expected_outputs(desc, inputs)
    for name, values in results[0].items():
        assert_close(values, expected[name], error, name)
        for other in results[1:]:
            assert_same_bits(other[name], values)


@pytest.mark.parametrize(
    ("kind", "sizes", "dtype", "absent", "together"),
    [
        (ops.Gru, (1, 1, 70, 250), "float32", [LENGTHS], 4),
        (ops.Gru, (5, 1, 9, 41), "float16", [LENGTHS], 3),
        (ops.Gru, (1, 4, 300, 128), "float32", [LENGTHS], 2),
        (ops.Gru, (7, 3, 9, 320), "float32", [], 2),
        (ops.Lstm, (3, 2, 20, 90), "float32", [], 2),
    ],
)
def test_few_rows_take_several_panels_at_once_with_the_same_bits(
    rng, monkeypatch, kind, sizes, dtype, absent, together
):
    if host_target().vector_bytes < 64:
        pytest.skip("it takes AVX-512")
    desc, inputs = make_case(rng, sizes, "bidirectional", dtype, kind=kind, absent=absent)
    given = {name: values for name, values in inputs.items() if name not in WEIGHTS}
    monkeypatch.setattr(Target, "is_intel", True)
    wide = [compiled(desc, inputs, threads) for threads in (1, 4, 7)]
    assert wide[0].executable._plan.steps[-1].kernel.products[0].together == together
    monkeypatch.setattr(launching, "widened", lambda panels, *_: panels)
    narrow = dispatch(compiled(desc, inputs, 1), desc, given, rng)
    expected, error = expected_outputs(desc, inputs)
    for op in wide:
        for name, values in dispatch(op, desc, given, rng).items():
            assert_close(values, expected[name], error, name)
            assert_same_bits(values, narrow[name])


def test_scratch_does_not_grow_with_the_steps(rng):
    def scratch(steps):
        op = compiled(*make_case(rng, (steps, 16, 32, 32), kind=ops.Lstm), threads=2)
        return op.explain().partition("scratch:")[2]

    assert scratch(64) == scratch(1024) != ""


@pytest.mark.parametrize("weight", [6e-8, 65504, np.inf])
def test_extreme_float16_weights_survive_packing(rng, weight):
    identity = [ops.ActivationIdentity()]
    absent = ["BiasTensor"]  # With lengths, so small a layer does not get the narrow kernel.
    desc, inputs = make_case(rng, (1, 1, 1, 1), dtype="float16", kind=ops.Rnn, absent=absent, ActivationDescs=identity)
    given = {name: np.ones_like(inputs[name]) for name in ("InputTensor", "HiddenInitTensor", LENGTHS)}
    weights = {name: np.full_like(inputs[name], weight) for name in WEIGHTS[:2]}
    given["InputTensor"][...], given["HiddenInitTensor"][...] = 0.25, 0.75
    outputs = dispatch(dml.Device("cpu").compile(desc, constants=weights), desc, given, rng)
    assert outputs["OutputSingleTensor"].item() == np.float16(weight)
