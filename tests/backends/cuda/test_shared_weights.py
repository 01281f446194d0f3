"""Float16 layers whose weights stay in shared memory, and what ALLOW_HALF_PRECISION_COMPUTATION changes."""

import dataclasses
import pickle

import numpy as np
import pytest
import torch

import anydml as dml
from anydml import ops
from anydml.backends.cuda import recurrence
from anydml.backends.cuda.codegen import builder
from anydml.backends.cuda.recurrence import exchange, shared_partition, shared_weights
from tests.support.accuracy import assert_close, assert_same_bits
from tests.support.guarded import dispatch
from tests.support.recurrence_paths import IS_INTERPRETED, chosen, on_paths, take_path
from tests.support.recurrent import expected_outputs, make_case
from tests.support.training import assert_all_close, gru_and_formula, gru_case, run_host_tensors_on

EXACT, ROUNDING = dml.ExecutionFlags.NONE, dml.ExecutionFlags.ALLOW_HALF_PRECISION_COMPUTATION
LENGTHS, INITIAL = "SequenceLengthsTensor", "HiddenInitTensor"
METHOD = "weights in shared memory"

path = pytest.fixture(take_path, name="path")


@pytest.fixture
def small_gpu(gpu, monkeypatch):
    """Two multiprocessors, on which even a small layer keeps its weights in shared memory."""
    if IS_INTERPRETED:
        monkeypatch.setattr(type(gpu.memory.target), "has_warpgroup_products", True)
    if not gpu.memory.target.has_warpgroup_products:
        pytest.skip("needs a GPU that has wgmma")
    monkeypatch.setattr(gpu.memory, "target", dataclasses.replace(gpu.memory.target, multiprocessors=2))
    monkeypatch.setattr(recurrence, "partition_layer", lambda *_: None)
    monkeypatch.setattr(shared_partition, "WARPGROUPS", (1,))
    monkeypatch.setattr(shared_weights, "CHUNK", 1)
    return gpu


def check(gpu, desc, inputs, flags=EXACT, method=METHOD):
    op, (expected, error) = gpu.compile(desc, flags=flags), expected_outputs(desc, inputs)
    assert method in op.explain()
    outputs = dispatch(op, desc, inputs)
    if flags:  # each term of a sum may be off by half a unit of float16
        error += 2**-11 * max(0.5, expected["OutputSequenceTensor"].abs().max())
    for name, actual in outputs.items():
        assert_close(actual, expected[name], error, name)
    return outputs


@pytest.mark.parametrize(
    ("sizes", "flags", "options"),
    [
        chosen(True, (2, 3, 9, 20), EXACT, {"direction": "backward"}),
        chosen(True, (1, 5, 9, 20), ROUNDING, {"LinearBeforeReset": False}),
        chosen(False, (3, 70, 9, 40), EXACT, {"kind": ops.Lstm}),
        chosen(False, (3, 70, 9, 29), ROUNDING, {"direction": "bidirectional"}),
        chosen(False, (3, 150, 9, 100), ROUNDING, {"kind": ops.Rnn}),
    ],
    ids=str,
)
def test_ordinary_values(small_gpu, rng, sizes, flags, options, monkeypatch):
    monkeypatch.setattr(recurrence.single_step, "choose_tile", lambda *_: None)
    check(small_gpu, *make_case(rng, sizes, dtype="float16", random_layouts=True, **options), flags)


@pytest.mark.skipif(IS_INTERPRETED, reason="too slow without a GPU")
def test_it_saves_what_a_gradient_needs(small_gpu, monkeypatch):
    torch.manual_seed(0)
    explanations = run_host_tensors_on(small_gpu, monkeypatch)
    assert_all_close(*gru_and_formula(*gru_case(2, 3, 9, 20, torch.float16), [2, 0, 1]), torch.float16)
    assert METHOD in explanations[0]


def cancelling_case(rng, batch, hidden):
    """A linear RNN. Its first step leaves 1 + 2^-13 in one unit and 1 in another, and its second their difference."""
    linear = {"ActivationDescs": [ops.ActivationIdentity()], "absent": [LENGTHS, INITIAL, "BiasTensor"]}
    desc, inputs = make_case(rng, (2, batch, 2, hidden), dtype="float16", kind=ops.Rnn, **linear)
    for values in inputs.values():
        values[...] = 0
    inputs["InputTensor"][0, 0] = 1
    inputs["WeightTensor"][0, 0, [0, -1]] = (1, 2**-13), (1, 0)
    inputs["RecurrenceTensor"][0, 0, 1, [0, -1]] = 1, -1
    return desc, inputs


@pytest.mark.parametrize(("flags", "difference"), [(EXACT, 2**-13), (ROUNDING, 0)], ids=["exact", "rounding"])
def test_only_the_flag_lets_an_operand_be_rounded(small_gpu, rng, flags, difference):
    outputs = check(small_gpu, *cancelling_case(rng, 2, 18), flags)
    assert (outputs["OutputSingleTensor"][..., 1] == difference).all()


@on_paths("per step, many rows", among=["per step", "per step, many rows"])
def test_a_launch_for_each_step_may_round_too(path, monkeypatch):
    monkeypatch.setattr(recurrence, "partition_layer", lambda *_: None)
    outputs = check(path.gpu, *cancelling_case(path.rng, path.batch, path.hidden), ROUNDING, path.words)
    assert (outputs["OutputSingleTensor"][..., 1] == 0).all()


def test_the_flag_reaches_a_graph(small_gpu):
    graph = dml.Graph()
    x, weights = (graph.input(name, dml.TensorDesc("float16", (2, 16, 16))) for name in "xw")
    outputs = {"y": dml.rnn(x, weights[:1], weights[1:])[0]}
    for flags in EXACT, ROUNDING, EXACT:
        assert ("operands rounded" in small_gpu.compile(graph, outputs=outputs, flags=flags).explain()) == bool(flags)


def test_a_pickle_keeps_the_flag(rng):
    op = dml.Device("reference").compile(cancelling_case(rng, 1, 2)[0], flags=ROUNDING)
    assert pickle.loads(pickle.dumps(op)).flags == ROUNDING


@pytest.mark.parametrize("flags", [chosen(False, EXACT), ROUNDING], ids=["exact", "rounding"])
def test_a_state_beyond_float16_is_computed_again(small_gpu, rng, flags, monkeypatch):
    monkeypatch.setattr(builder, "INT32_INDEX_LIMIT", 0)
    desc, inputs = cancelling_case(rng, 2, 16)
    inputs["InputTensor"][0, 0, 1] = 1024
    inputs["WeightTensor"] *= 1024
    outputs = dispatch(small_gpu.compile(desc, flags=flags), desc, inputs)
    assert outputs["OutputSingleTensor"][0, 0, 1, 1] == 2**7


def test_a_wait_that_expires_gives_nan_and_an_error(small_gpu, rng, monkeypatch):
    desc, inputs = make_case(rng, (2, 1, 2, 20), dtype="float16", kind=ops.Rnn)
    outputs = {name: np.zeros(getattr(desc, name).Sizes, np.float16) for name in desc.tensor_names()[1]}
    monkeypatch.setattr(shared_partition, "UNIT_GROUPS", (1,))
    monkeypatch.setattr(exchange, "MAX_POLLS", 1 if IS_INTERPRETED else 0)  # on a GPU, one poll may always do
    monkeypatch.setattr(small_gpu.memory, "at_once", False, raising=False)
    with pytest.raises(RuntimeError, match="expired"):
        small_gpu.compile(desc)(inputs | outputs)
    assert all(np.isnan(values).all() for values in outputs.values())


@pytest.mark.parametrize("flags", [EXACT, ROUNDING], ids=["exact", "rounding"])
@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ((12, 256, 64, 1024), {}),
        ((6, 530, 16, 1001), {"LinearBeforeReset": False}),
        ((6, 130, 16, 760), {"kind": ops.Lstm, "direction": "bidirectional"}),
        ((6, 20, 16, 2048), {"direction": "backward"}),
    ],
    ids=str,
)
def test_full_sized_layers_repeat_their_bits(cuda, rng, sizes, options, flags):
    if not cuda.memory.target.has_warpgroup_products:
        pytest.skip("needs a GPU that has wgmma")
    desc, inputs = make_case(rng, sizes, dtype="float16", **options)
    first = check(cuda, desc, inputs, flags)
    for name, again in dispatch(cuda.compile(desc, flags=flags), desc, inputs).items():
        assert_same_bits(again, first[name], name)
