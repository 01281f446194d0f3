"""A layer of a single step, in each kind of tile."""

import dataclasses

import numpy as np
import pytest
import torch

import anydml as dml
from anydml import ops
from anydml.backends.cuda.codegen import builder
from anydml.backends.cuda.recurrence import single_step
from anydml.backends.cuda.recurrence.tensor_core_step import StepTile
from tests.support.accuracy import assert_close, assert_same_bits
from tests.support.guarded import dispatch
from tests.support.recurrence_paths import chosen
from tests.support.recurrent import expected_outputs, make_case
from tests.support.training import assert_all_close, gru_and_formula, gru_case, run_host_tensors_on

LENGTHS, INITIAL = "SequenceLengthsTensor", "HiddenInitTensor"
# Each tile, and sizes at which the input takes several K-blocks and the state a single one.
TILES = {
    "CUDA cores": (StepTile(2, 8, 32, warps=1, stages=1), (1, 3, 40, 11)),
    "warps split K": (StepTile(16, 16, 64, splits_k=True), (1, 5, 70, 20)),
    "warps split rows": (StepTile(64, 16, 32), (1, 7, 40, 20)),
}
CELLS = {
    "gru": ({}, list(TILES)),
    "gru, reset first": ({"dtype": "bfloat16", "LinearBeforeReset": False}, ["warps split K"]),
    "gru, both ways": ({"direction": "bidirectional", "dtype": "float16"}, ["CUDA cores"]),
    "gru, both ways, reset first": ({"direction": "bidirectional", "LinearBeforeReset": False}, ["warps split rows"]),
    "lstm": ({"kind": ops.Lstm, "dtype": "float16"}, ["warps split rows"]),
    "bare rnn": ({"kind": ops.Rnn, "absent": [LENGTHS, INITIAL, "BiasTensor"]}, ["CUDA cores", "warps split K"]),
}


@pytest.fixture
def sizes(request, monkeypatch):
    tile, sizes = TILES[request.param]
    monkeypatch.setattr(single_step, "choose_tile", lambda *_: tile)
    return sizes


def check(gpu, desc, inputs, error=None, **options):
    op, (expected, usual_error) = gpu.compile(desc), expected_outputs(desc, inputs)
    assert "single_step" in op.explain() and "kernel matmul" not in op.explain()
    outputs = dispatch(op, desc, inputs, **options)
    for name, actual in outputs.items():
        assert_close(actual, expected[name], error or usual_error, name)
    return outputs


@pytest.mark.parametrize(
    ("sizes", "cell"),
    [chosen(tile in CELLS[cell][1], tile, cell) for tile in TILES for cell in CELLS],
    indirect=["sizes"],
)
def test_ordinary_values(gpu, rng, sizes, cell):
    check(gpu, *make_case(rng, sizes, random_layouts=True, **CELLS[cell][0]))


@pytest.mark.parametrize("sizes", ["warps split K"], indirect=True)
@pytest.mark.parametrize("options", [{"kind": ops.Lstm}, {"LinearBeforeReset": False}], ids=["lstm", "reset first"])
def test_final_states_may_replace_the_initial_ones(gpu, rng, sizes, options):
    desc, inputs = make_case(rng, sizes, **options)
    pairs = {"OutputSingleTensor": INITIAL, "OutputCellSingleTensor": "CellMemInitTensor"}
    check(gpu, desc, inputs, in_place={final: initial for final, initial in pairs.items() if initial in inputs})


@pytest.mark.parametrize("sizes", ["warps split K"], indirect=True)
@pytest.mark.parametrize("bits", [0xFFFFFFFF, 0x7F800000, 0x7F7FFFFF], ids=hex)
def test_an_input_that_tf32_cannot_hold_changes_only_its_row(gpu, rng, sizes, bits):
    desc, inputs = make_case(rng, sizes, absent=[LENGTHS])
    before = check(gpu, desc, inputs)
    inputs["InputTensor"].view(np.uint32)[0, 0, 1, 5] = bits
    for name, after in check(gpu, desc, inputs).items():
        assert_same_bits(after[:, :, ::2], before[name][:, :, ::2])


@pytest.mark.parametrize("sizes", ["warps split K"], indirect=True)
def test_small_results_keep_their_relative_accuracy(gpu, rng, sizes):
    desc, inputs = make_case(rng, sizes, absent=[LENGTHS, "BiasTensor"])
    for name in "InputTensor", INITIAL:
        inputs[name] *= 1e-30
    check(gpu, desc, inputs, error=2e-36)


@pytest.mark.parametrize("sizes", ["warps split K"], indirect=True)
def test_directions_with_their_own_activations_and_64_bit_indices(gpu, rng, sizes, monkeypatch):
    monkeypatch.setattr(builder, "INT32_INDEX_LIMIT", 0)
    desc, inputs = make_case(rng, sizes, "bidirectional", kind=ops.Rnn)
    check(gpu, dataclasses.replace(desc, ActivationDescs=[ops.ActivationTanh(), ops.ActivationRelu()]), inputs)


@pytest.mark.parametrize("sizes", ["CUDA cores"], indirect=True)
def test_it_saves_what_a_gradient_needs(gpu, sizes, monkeypatch):
    torch.manual_seed(0)
    explanations = run_host_tensors_on(gpu, monkeypatch)
    assert_all_close(*gru_and_formula(*gru_case(*sizes)), torch.float32)
    assert "single_step" in explanations[0]


def test_a_step_among_the_other_nodes_of_a_graph(gpu, rng):
    shapes = {"a": (1, 2, 3), "b": (1, 2, 2), "w": (1, 4, 5), "r": (1, 4, 4), "h": (1, 2, 4)}
    arrays = {name: rng.normal(size=shape).astype("float32") for name, shape in shapes.items()}
    graph = dml.Graph()
    a, b, w, r, h = (graph.input(name, dml.TensorDesc("float32", shape)) for name, shape in shapes.items())
    op = gpu.compile(graph, outputs={"y": dml.rnn(dml.join([a, b], axis=2), w, r, None, h)[1]})
    assert "single_step" in op.explain()
    a, b, w, r, h = (array[0] for array in arrays.values())
    np.testing.assert_allclose(op(arrays)["y"].reshape(2, 4), np.tanh(np.hstack([a, b]) @ w.T + h @ r.T), atol=2e-6)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ((1, 1, 256, 256), {}),
        ((1, 3, 1100, 700), {"kind": ops.Lstm}),
        ((1, 37, 101, 300), {"direction": "bidirectional"}),
        ((1, 256, 256, 256), {"LinearBeforeReset": False}),
        ((1, 200, 512, 512), {"kind": ops.Lstm}),
    ],
    ids=str,
)
def test_full_sized_steps_in_place(cuda, rng, sizes, options, dtype):
    check(cuda, *make_case(rng, sizes, dtype=dtype, **options), in_place={"OutputSingleTensor": INITIAL})
