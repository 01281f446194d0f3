import itertools

import numpy as np
import pytest
import torch

from anydml import ops
from tests.support.accuracy import assert_close, assert_same_bits, wide
from tests.support.activations import ACTIVATIONS, random_activation, short_name
from tests.support.guarded import dispatch, run
from tests.support.layouts import pick, pick_float_type
from tests.support.onnx_runtime import run_node
from tests.support.recurrent import OPTIONAL_INPUTS, WEIGHTS, expected_outputs, make_case, make_inputs

DIRECTIONS = ("forward", "backward", "bidirectional")
LENGTHS = "SequenceLengthsTensor"

each_direction = pytest.mark.parametrize("direction", DIRECTIONS)
each_form = pytest.mark.parametrize("linear", [True, False], ids=["linear before reset", "reset first"])
each_weight_binding = pytest.mark.parametrize("constants", [WEIGHTS, ()], ids=["constant", "bound"])


def compare(outputs, desc, inputs):
    expected, error = expected_outputs(desc, inputs)
    for name, actual in outputs.items():
        assert_close(actual, expected[name], error, name)


def check(device, rng, desc, inputs, constants=(), in_place=None):
    outputs = run(device, desc, inputs, rng, constants=[n for n in constants if n in inputs], in_place=in_place)
    compare(outputs, desc, inputs)
    return outputs


@pytest.mark.parametrize("seed", range(36))
def test_random_sizes_fields_and_layouts(device, rng, seed):
    sizes = rng.integers(1, 8), pick(rng, [1, 2, 3, 5, 9, 17]), rng.integers(1, 40), rng.integers(1, 50)
    absent = [name for name in OPTIONAL_INPUTS if rng.random() < 0.4]
    absent += pick(rng, [[], ["OutputSequenceTensor"], ["OutputSingleTensor"]])
    direction, dtype = DIRECTIONS[seed % 3], pick_float_type(rng)
    case = make_case(rng, sizes, direction, dtype, absent=absent, random_layouts=True, LinearBeforeReset=seed % 2)
    check(device, rng, *case, constants=[name for name in WEIGHTS if rng.random() < 0.5])


@pytest.mark.parametrize("absent", [c for n in range(4) for c in itertools.combinations(OPTIONAL_INPUTS, n)], ids=str)
def test_each_set_of_optional_inputs(device, rng, absent):
    check(device, rng, *make_case(rng, (4, 3, 5, 20), "bidirectional", absent=absent))


@pytest.mark.parametrize("hidden", [1, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 48, 65, 128, 256, 301])
def test_hidden_sizes_round_the_vector_width(device, rng, hidden):
    sizes = 5, pick(rng, [1, 1, 2, 7]), pick(rng, [1, 13, 64]), hidden
    check(device, rng, *make_case(rng, sizes, LinearBeforeReset=rng.random() < 0.5), pick(rng, [WEIGHTS, ()]))


@pytest.mark.parametrize("batch", [1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 16, 17, 33, 64, 70])
def test_batch_sizes(device, rng, batch):
    absent, linear = pick(rng, [(), (LENGTHS,)]), rng.random() < 0.5
    case = make_case(rng, (6, batch, 24, 72), pick(rng, DIRECTIONS), absent=absent, LinearBeforeReset=linear)
    check(device, rng, *case, WEIGHTS)


@pytest.mark.parametrize(
    ("sizes", "direction", "dtype"),
    [
        ((1, 1, 256, 256), "forward", "float32"),
        ((100, 1, 128, 128), "forward", "float32"),
        ((50, 1, 64, 256), "backward", "float16"),
        ((20, 16, 256, 256), "forward", "float32"),
        ((9, 64, 100, 200), "bidirectional", "float32"),
        ((3, 5, 1500, 40), "forward", "float32"),
    ],
    ids=str,
)
@each_weight_binding
def test_large_layers(device, rng, sizes, direction, dtype, constants):
    case = make_case(rng, sizes, direction, dtype, absent=[LENGTHS], LinearBeforeReset=bool(constants))
    check(device, rng, *case, constants)


@pytest.mark.parametrize("number", range(len(ACTIVATIONS)), ids=map(short_name, ACTIVATIONS))
def test_each_activation_as_each_gate(device, rng, number):
    """The activation is f going forward and g going backward. Few steps keep unbounded gates from amplifying errors."""
    gate = random_activation(rng, ACTIVATIONS[number], (0.2, 0.4, 0.7))
    if isinstance(gate, ops.ActivationSoftplus):
        gate = ops.ActivationSoftplus(Steepness=2)
    gates = [gate, ops.ActivationSoftsign(), ops.ActivationHardSigmoid(), gate]
    desc, inputs = make_case(rng, (2, 3, 6, 19), "bidirectional", ActivationDescs=gates, LinearBeforeReset=number % 2)
    check(device, rng, desc, inputs)


@each_form
@each_direction
def test_ragged_lengths(device, rng, direction, linear):
    desc, inputs = make_case(rng, (5, 8, 4, 18), direction, LinearBeforeReset=linear)
    op = device.compile(desc)
    for lengths in [3, 0, 5, 1, 6, 2**32 - 1, 2**31, 4], [0] * 8, [2] * 8, [5] * 8:
        inputs[LENGTHS][...] = lengths
        outputs = dispatch(op, desc, inputs, rng)
        compare(outputs, desc, inputs)
        for row, length in enumerate(lengths):
            assert not outputs["OutputSequenceTensor"][length:, :, row].any()
            if length == 0:
                assert_same_bits(outputs["OutputSingleTensor"][:, :, row], inputs["HiddenInitTensor"][:, :, row])


@each_form
@each_direction
def test_nan_in_padded_steps_does_not_leak(device, rng, direction, linear):
    desc, inputs = make_case(rng, (5, 8, 4, 18), direction, LinearBeforeReset=linear)
    inputs[LENGTHS][...] = lengths = [3, 0, 5, 1, 4, 2, 2, 5]
    for row, length in enumerate(lengths):
        inputs["InputTensor"][0, length:, row] = np.nan if row % 2 else np.inf
    assert all(np.isfinite(values).all() for values in check(device, rng, desc, inputs).values())


@each_form
@each_direction
def test_nan_stays_within_its_row(device, rng, direction, linear):
    desc, inputs = make_case(rng, (5, 8, 4, 18), direction, LinearBeforeReset=linear)
    inputs[LENGTHS][...] = [5, 5, 4, 5, 5, 5, 3, 5]
    inputs["InputTensor"][0, 2, 2, 0] = inputs["HiddenInitTensor"][0, :, 6, 17] = np.nan
    single = check(device, rng, desc, inputs)["OutputSingleTensor"]
    assert np.flatnonzero(np.isnan(single).any(axis=(0, 1, 3))).tolist() == [2, 6]


@each_form
def test_an_infinite_input_saturates_the_gates(device, rng, linear):
    """Weights padded with zeros would make the infinity a NaN."""
    desc, inputs = make_case(rng, (5, 8, 4, 18), LinearBeforeReset=linear)
    inputs[LENGTHS][...], inputs["InputTensor"][0, 1, 3, 3] = 5, np.inf
    assert all(np.isfinite(values).all() for values in check(device, rng, desc, inputs).values())


@pytest.mark.parametrize("sizes", [(1, 1, 20, 40), (60, 3, 20, 40)], ids=str)
def test_bound_weights_may_change_between_dispatches(device, rng, sizes):
    desc, inputs = make_case(rng, sizes, absent=[LENGTHS])
    outputs = {name: np.empty(getattr(desc, name).Sizes, np.float32) for name in desc.tensor_names()[1]}
    run_bound = device.compile(desc).bind(**inputs, **outputs)
    for name in WEIGHTS:
        run_bound()
        compare(outputs, desc, inputs)
        inputs[name][...] = make_inputs(rng, desc)[name]
    run_bound()
    compare(outputs, desc, inputs)


@pytest.mark.parametrize("sizes", [(1, 1, 8, 200), (1, 19, 8, 100), (4, 3, 8, 33)], ids=str)
@each_form
def test_state_updated_in_place(device, rng, sizes, linear):
    direction, absent = pick(rng, DIRECTIONS), pick(rng, [(), (LENGTHS, "OutputSequenceTensor")])
    case = make_case(rng, sizes, direction, absent=absent, LinearBeforeReset=linear)
    check(device, rng, *case, WEIGHTS, {"OutputSingleTensor": "HiddenInitTensor"})


def test_streaming_step_by_step_equals_the_whole_sequence(device, rng):
    whole, inputs = make_case(rng, (12, 2, 10, 50), absent=[LENGTHS])
    step, _ = make_case(rng, (1, 2, 10, 50), absent=[LENGTHS, "OutputSequenceTensor"])
    x, state = np.empty(step.InputTensor.Sizes, np.float32), inputs["HiddenInitTensor"].copy()
    op = device.compile(step, constants={name: inputs[name] for name in WEIGHTS})
    advance = op.bind(InputTensor=x, HiddenInitTensor=state, OutputSingleTensor=state)
    for values in inputs["InputTensor"][0]:
        x[...] = values
        advance()
    compare({"OutputSingleTensor": state}, whole, inputs)


@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
def test_agrees_with_pytorch_on_a_packed_sequence(device, rng, direction):
    desc, inputs = make_case(rng, (7, 4, 11, 21), direction)
    inputs[LENGTHS][...] = lengths = [3, 7, 1, 5]
    layer = torch.nn.GRU(11, 21, bidirectional=direction == "bidirectional", dtype=torch.float64)
    for d, parameters in enumerate(layer.all_weights):
        ours = (
            inputs["WeightTensor"][0, d],
            inputs["RecurrenceTensor"][0, d],
            *np.split(inputs["BiasTensor"][0, 0, d], 2),
        )
        for parameter, values in zip(parameters, ours, strict=True):
            z, r, n = wide(values).chunk(3)
            parameter.detach().copy_(torch.cat([r, z, n]))
    packed = torch.nn.utils.rnn.pack_padded_sequence(wide(inputs["InputTensor"][0]), lengths, enforce_sorted=False)
    with torch.no_grad():
        sequence, single = layer(packed, wide(inputs["HiddenInitTensor"][0]))
    sequence = torch.nn.utils.rnn.pad_packed_sequence(sequence)[0].reshape(7, 4, -1, 21).transpose(1, 2)
    outputs = run(device, desc, inputs, rng)
    assert_close(outputs["OutputSequenceTensor"], sequence, 2e-6)
    assert_close(outputs["OutputSingleTensor"], single[None], 2e-6)


@each_form
@each_direction
def test_agrees_with_onnx_runtime(device, rng, direction, linear):
    count = 4 if direction == "bidirectional" else 2
    gates = [ops.ActivationSigmoid(), ops.ActivationLeakyRelu(Alpha=0.3), ops.ActivationSigmoid(), ops.ActivationTanh()]
    desc, inputs = make_case(rng, (6, 4, 9, 17), direction, LinearBeforeReset=linear, ActivationDescs=gates[:count])
    inputs[LENGTHS][...] = [2, 6, 1, 4]
    x, weight, recurrence, bias, initial, lengths = (values[0] for values in inputs.values())
    sequence, single = run_node(
        "GRU",
        [x, weight, recurrence, bias[0], lengths.ravel().astype(np.int32), initial],
        output_count=2,
        hidden_size=17,
        direction={"backward": "reverse"}.get(direction, direction),
        linear_before_reset=int(linear),
        activations=["Sigmoid", "LeakyRelu", "Sigmoid", "Tanh"][:count],
        activation_alpha=[0.3],
    )
    outputs, error = run(device, desc, inputs, rng), 2 * 2e-6 * abs(sequence).max()  # both compute in float32
    assert_close(outputs["OutputSequenceTensor"], sequence, error)
    assert_close(outputs["OutputSingleTensor"], single[None], error)
