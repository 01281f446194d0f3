"""A recurrence is right at every step, however far its states decay or its gradients fade, and stays on its quick path.

The interpreter cannot afford long sequences, so its cases lose several powers of ten at each step.
"""

import copy

import numpy as np
import pytest
import torch

import anydml.torch
from anydml import ops
from anydml.backends.cuda.recurrence import finalize
from tests.support.accuracy import wide
from tests.support.recurrence_paths import IS_INTERPRETED, PATHS, chosen, on_paths, take_path
from tests.support.recurrent import expected_outputs
from tests.support.training import gru_and_formula, gru_case, run_host_tensors_on

LENGTHS, INITIAL, BIAS = "SequenceLengthsTensor", "HiddenInitTensor", "BiasTensor"
ERRORS = {"float32": 1e-5, "bfloat16": 2e-2}
LEAST_NORMAL = 2.0**-126

path = pytest.fixture(take_path, name="path")

# The cell, the gate that lets it forget, and the paths on which the interpreter runs it.
CELLS = {
    "gru": ({}, 0, ["one CTA"]),
    "gru, reset first": ({"LinearBeforeReset": False}, 0, ["one CTA, four rows at a time"]),
    "gru in bfloat16": ({"dtype": "bfloat16"}, 0, []),
    "lstm": ({"kind": ops.Lstm}, 2, ["per step"]),
    "rnn": ({"kind": ops.Rnn}, None, ["grid, several tiles each"]),
}


@pytest.fixture
def no_slow_path(monkeypatch):
    """A row that would be computed again gets a wrong result."""

    def spoil(k, layer, access, row):
        with k.loop("time", access.steps) as time:
            for address in access.output_addresses(time, row, "0"):
                k.store(address, 'float("nan")')

    monkeypatch.setattr(finalize, "_emit_recomputation", spoil)


def assert_each_vector_close(actual, expected, error):
    """Along the last axis, by its own largest element."""
    actual, expected = (wide(x.detach().cpu().double() if torch.is_tensor(x) else x) for x in (actual, expected))
    errors = (actual - expected).abs().amax(-1) / expected.abs().amax(-1).clamp(min=LEAST_NORMAL * 100)
    assert errors.max() <= error, f"{errors.max():.1e}, at {(~(errors <= error)).nonzero()[0].tolist()}"


def check_states(path, desc, inputs, error=ERRORS["float32"]):
    outputs, (expected, _) = path.run(desc, inputs), expected_outputs(desc, inputs)
    for name, actual in outputs.items():
        assert_each_vector_close(actual, expected[name], error)
    return expected["OutputSequenceTensor"]


def forgetful_case(path, steps, cell, absent=(LENGTHS,)):
    """Its only bias shuts the gate that keeps the past, so the state is as small as the input and the products."""
    options, gate, _ = CELLS[cell]
    desc, inputs = path.case(steps, absent=absent, **options)
    inputs[BIAS][...] = 0
    if gate is not None:
        inputs[BIAS][..., gate * path.hidden : (gate + 1) * path.hidden] = -80
    return desc, inputs


def each_cell(interpreted):
    cases = [chosen(interpreted(path, cell), path, cell) for path in PATHS for cell in CELLS]
    return pytest.mark.parametrize(("path", "cell"), cases, indirect=["path"])


@pytest.mark.slow
@each_cell(lambda path, cell: path in CELLS[cell][2])
def test_a_state_that_falls_and_leaps(path, cell, no_slow_path):
    """The first row falls gently, the second suddenly, and the others leap beyond float16's range and fall again."""
    desc, inputs = forgetful_case(path, 3 if path.batch > 8 and IS_INTERPRETED else 4, cell)
    x = inputs["InputTensor"][0]
    inputs["RecurrenceTensor"] /= 32
    inputs[INITIAL][0, 0, 1] *= 1e-12
    inputs[INITIAL][0, 0, 2:] *= 1e-7
    x[:, :2], x[0], x[2:] = 0, 0, 0
    check_states(path, desc, inputs, ERRORS[x.dtype.name])


@each_cell(lambda path, cell: False)
def test_a_state_that_decays_to_nothing_and_wakes(path, cell, no_slow_path):
    desc, inputs = path.case(420, absent=[LENGTHS, BIAS], **CELLS[cell][0])
    x = inputs["InputTensor"][0]
    for row in range(path.batch):
        x[3 + row : 400 - 11 * row, row] = 0
    states = check_states(path, desc, inputs, 5 * ERRORS[x.dtype.name])
    assert states[399, 0, 0].abs().max() < LEAST_NORMAL


@on_paths("one CTA")
def test_rows_that_start_late_with_tiny_states(path, no_slow_path):
    desc, inputs = path.case(3, "backward", absent=[BIAS, INITIAL])
    inputs["InputTensor"] *= 1e-15
    inputs[LENGTHS][...] = np.arange(path.batch) % 3 + 1
    check_states(path, desc, inputs)


@on_paths("one CTA", "per step")
@pytest.mark.parametrize("side", ["states", "weights"])
def test_small_numbers_beside_a_large_one_that_is_ignored(path, side):
    desc, inputs = forgetful_case(path, 1, "rnn")
    state, weights = inputs[INITIAL], inputs["RecurrenceTensor"]
    own, other = (state, weights) if side == "states" else (weights, state)
    inputs["InputTensor"] *= 0
    own *= 1e-13
    own[..., 4], other[..., 4] = 1, 0
    check_states(path, desc, inputs)


@on_paths("one CTA")
def test_some_units_decay_beside_others_that_do_not(path):
    desc, inputs = forgetful_case(path, 3, "rnn")
    inputs["WeightTensor"][0, 0, :8] = inputs["RecurrenceTensor"][0, 0, :8, 8:] = 0
    inputs["RecurrenceTensor"][0, 0, :8] *= 1e-6
    actual, expected = (
        own["OutputSequenceTensor"] for own in (path.run(desc, inputs), expected_outputs(desc, inputs)[0])
    )
    assert_each_vector_close(actual[..., :8], expected[..., :8], ERRORS["float32"])


@on_paths("one CTA")
def test_tiny_units_among_ordinary_ones_stay_on_the_quick_path(path, no_slow_path):
    desc, inputs = path.case(2, absent=[LENGTHS, BIAS])
    inputs[INITIAL][..., ::2] *= 1e-20
    inputs["RecurrenceTensor"][..., 1] *= 1e-20
    inputs["RecurrenceTensor"][0, 0, 3] = 0
    check_states(path, desc, inputs)


def check_gradients(path, monkeypatch, case, weigh, lengths=None, error=ERRORS["float32"]):
    """Returns those of the input."""
    explanations = run_host_tensors_on(path.gpu, monkeypatch)
    actual, expected = gru_and_formula(*case, lengths, weigh)
    assert path.words in explanations[-1]
    for own, right in zip(actual[1:3], expected[1:3], strict=True):
        assert_each_vector_close(own, right, error)
    for own, right in zip(actual[3:], expected[3:], strict=True):
        assert_each_vector_close(own.flatten(), right.flatten(), error)
    return expected[1]


@pytest.mark.slow
@on_paths("one CTA")
@pytest.mark.parametrize("linear_before_reset", [True, chosen(False, False)])
def test_a_gradient_that_falls_and_leaps(path, monkeypatch, no_slow_path, linear_before_reset):
    torch.manual_seed(0)
    module, x, hx = gru_case(5, path.batch, 9, path.hidden, linear_before_reset=linear_before_reset)
    module.weight_hh_l0.data /= 10000
    module.bias_ih_l0.data[path.hidden : 2 * path.hidden] = -30
    weights = torch.zeros(5, path.batch, 1)
    weights[4], weights[1, 1:] = 1, 1
    assert check_gradients(path, monkeypatch, (module, x, hx), lambda y: y[0] * weights)[0, 0].abs().max() < 1e-16


@on_paths()
@pytest.mark.parametrize("linear_before_reset", [True, False])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_gradient_that_fades_to_nothing(path, monkeypatch, no_slow_path, linear_before_reset, dtype):
    torch.manual_seed(0)
    case = gru_case(300, path.batch, 9, path.hidden, getattr(torch, dtype), linear_before_reset=linear_before_reset)
    lengths = [300 - 7 * row for row in range(path.batch)]
    slopes = check_gradients(path, monkeypatch, case, lambda y: y[1], lengths, 5 * ERRORS[dtype])
    assert slopes[0, 0].abs().max() < LEAST_NORMAL


@pytest.mark.parametrize(
    "sizes", [(16, 256), (32, 64), (300, 128), (64, 512), (70, 1024), (9, 1500), (140, 2048)], ids=str
)
@pytest.mark.parametrize("what", ["gradient", "state"])
def test_full_sized_layers(cuda, no_slow_path, sizes, what):
    torch.manual_seed(0)
    x, stock = torch.randn(120, sizes[0], 64, device="cuda"), torch.nn.GRU(64, sizes[1], bias=what == "gradient").cuda()
    x[5:] *= what == "gradient"
    results = []
    for module in anydml.torch.convert(copy.deepcopy(stock)), stock.double():
        sequence, last = module(leaf := x.to(module.weight_hh_l0.dtype, copy=True).requires_grad_())
        results.append(torch.autograd.grad(last.sum(), leaf)[0] if what == "gradient" else sequence)
    assert_each_vector_close(*results, ERRORS["float32"])
