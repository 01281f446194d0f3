import dataclasses

import numpy as np
import pytest
import torch

import anydml as dml
from anydml import TensorDesc, ops
from tests.support.accuracy import assert_close, assert_same_bits, wide
from tests.support.activations import ACTIVATIONS, random_activation, short_name
from tests.support.examples import example, noise, refused
from tests.support.guarded import run
from tests.support.processors import PROCESSORS, use_processor
from tests.support.recurrent import SIGMOID, TANH, WEIGHTS, expected_outputs, make_case

LENGTHS, PEEPHOLES = "SequenceLengthsTensor", "PeepholeTensor"

each_kind = pytest.mark.parametrize("kind", [ops.Rnn, ops.Lstm], ids=["rnn", "lstm"])


def check(device, rng, desc, inputs, **options):
    outputs, (expected, error) = run(device, desc, inputs, rng, **options), expected_outputs(desc, inputs)
    for name, actual in outputs.items():
        assert_close(actual, expected[name], error, name)
    return outputs


def in_torch_order(values):
    i, o, f, c = wide(values).chunk(4)
    return torch.cat([i, f, c, o])


@each_kind
def test_agrees_with_pytorch_on_a_packed_sequence(device, rng, kind):
    desc, inputs = make_case(rng, (7, 4, 11, 21), "bidirectional", kind=kind, absent=[PEEPHOLES])
    inputs[LENGTHS][...] = lengths = [3, 7, 1, 5]
    is_lstm = kind is ops.Lstm
    layer = (torch.nn.LSTM if is_lstm else torch.nn.RNN)(11, 21, bidirectional=True).double().requires_grad_(False)
    w, r, bias = (inputs[name][0] for name in WEIGHTS)
    for d, parameters in enumerate(layer.all_weights):
        for parameter, values in zip(parameters, (w[d], r[d], *np.split(bias[0, d], 2)), strict=True):
            parameter.copy_(in_torch_order(values) if is_lstm else wide(values))
    packed = torch.nn.utils.rnn.pack_padded_sequence(wide(inputs["InputTensor"][0]), lengths, enforce_sorted=False)
    states = tuple(wide(values[0]) for name, values in inputs.items() if "Init" in name)
    sequence, finals = layer(packed, states if is_lstm else states[0])
    sequence = torch.nn.utils.rnn.pad_packed_sequence(sequence)[0].reshape(7, 4, 2, 21).transpose(1, 2)
    expected = [sequence, *(final[None] for final in (finals if is_lstm else [finals]))]
    for actual, right in zip(check(device, rng, desc, inputs).values(), expected, strict=True):
        assert_close(actual, right, 2e-6)


@pytest.mark.parametrize(
    ("kind", "direction", "gates", "attributes"),
    [
        (ops.Rnn, "backward", ["Relu"], {}),
        (ops.Rnn, "bidirectional", ["Tanh", "Sigmoid"], {}),
        (ops.Lstm, "forward", ["Sigmoid", "Tanh", "Tanh"], {"clip": 0.25}),
        (ops.Lstm, "backward", ["Sigmoid", "Tanh", "Tanh"], {"input_forget": 1}),
        (ops.Lstm, "bidirectional", ["Sigmoid", "Relu", "Softsign", "Softsign", "Sigmoid", "Tanh"], {}),
    ],
    ids=str,
)
def test_agrees_with_onnx_runtime(device, rng, kind, direction, gates, attributes):
    """The LSTM has peepholes, and cells that lie beyond the clipping threshold."""
    pytest.importorskip("onnxruntime")
    from tests.support.onnx_runtime import run_node

    fields = {"ActivationDescs": [getattr(ops, f"Activation{name}")() for name in gates]}
    if attributes:
        fields |= {"ClipThreshold": 0.25, "UseClipThreshold": "clip" in attributes}
        fields["CoupleInputForget"] = "input_forget" in attributes
    desc, inputs = make_case(rng, (6, 4, 9, 17), direction, kind=kind, **fields)
    inputs[LENGTHS][...] = [2, 6, 1, 4]
    arrays = [inputs[name][0] for name in ("InputTensor", *WEIGHTS[:2])] + [inputs["BiasTensor"][0, 0]]
    arrays += [inputs[LENGTHS].ravel().astype(np.int32), inputs["HiddenInitTensor"][0]]
    if kind is ops.Lstm:
        arrays += [inputs["CellMemInitTensor"][0], inputs[PEEPHOLES][0, 0]]
    outputs, direction = check(device, rng, desc, inputs), direction.replace("backward", "reverse")
    expected = run_node(
        kind.type_name, arrays, len(outputs), hidden_size=17, direction=direction, activations=gates, **attributes
    )
    error = 2 * 2e-6 * max(abs(values).max() for values in expected)  # both compute in float32
    for actual, right in zip(outputs.values(), expected, strict=True):
        assert_close(actual, right.reshape(actual.shape), error)


@pytest.mark.parametrize("first", range(0, len(ACTIVATIONS), 3), ids=map(short_name, ACTIVATIONS[::3]))
def test_every_activation_is_a_gate(device, rng, first):
    """Few steps keep unbounded gates from amplifying errors."""
    kinds = [*ACTIVATIONS, ops.ActivationTanh][first : first + 3]
    gates = [
        ops.ActivationSoftplus(Steepness=2)
        if kind is ops.ActivationSoftplus
        else random_activation(rng, kind, (0.3, 0.6))
        for kind in kinds
    ]
    check(device, rng, *make_case(rng, (2, 3, 6, 19), kind=ops.Lstm, ActivationDescs=gates))


@each_kind
def test_lengths_of_any_value_and_nan_in_the_padding(device, rng, kind):
    desc, inputs = make_case(rng, (5, 8, 4, 18), "bidirectional", kind=kind)
    inputs[LENGTHS][...] = lengths = [3, 0, 5, 1, 6, 2**32 - 1, 2**31, 4]
    for row, length in enumerate(lengths):
        inputs["InputTensor"][0, length:, row] = np.nan if row % 2 else np.inf
    sequence, *finals = check(device, rng, desc, inputs).values()
    assert not any(sequence[length:, :, row].any() for row, length in enumerate(lengths))
    for final, initial in zip(finals, (name for name in inputs if "Init" in name), strict=True):
        assert np.isfinite(final).all()
        assert_same_bits(final[:, :, 1], inputs[initial][:, :, 1])


def test_nan_is_not_clipped_away_and_stays_in_its_row(device, rng):
    desc, inputs = make_case(
        rng, (3, 4, 4, 18), kind=ops.Lstm, absent=[LENGTHS], ClipThreshold=1, UseClipThreshold=True
    )
    inputs["InputTensor"][0, 1, 2, 0], inputs["InputTensor"][0, 0, 3, 1] = np.nan, np.inf
    cell = check(device, rng, desc, inputs)["OutputCellSingleTensor"]
    assert np.flatnonzero(np.isnan(cell).any(axis=(0, 1, 3))).tolist() == [2]


def test_a_state_that_grows_without_bound(device, rng):
    desc, inputs = make_case(rng, (6, 3, 4, 18), kind=ops.Rnn, absent=[LENGTHS], ActivationDescs=[ops.ActivationRelu()])
    inputs["RecurrenceTensor"] = abs(inputs["RecurrenceTensor"]) * 20
    assert check(device, rng, desc, inputs)["OutputSingleTensor"].max() > 1e6


def test_both_states_are_updated_in_place(device, rng):
    in_place = {"OutputSingleTensor": "HiddenInitTensor", "OutputCellSingleTensor": "CellMemInitTensor"}
    desc, inputs = make_case(rng, (3, 2, 8, 200), kind=ops.Lstm)
    check(device, rng, desc, inputs, in_place=in_place)
    with refused("OutputCellSingleTensor"):
        device.compile(desc)(inputs, OutputCellSingleTensor=inputs["HiddenInitTensor"])


@each_kind
@pytest.mark.parametrize("sizes", [(40, 1, 64, 300), (10, 19, 100, 128)], ids=str)
def test_layers_that_threads_share(device, rng, kind, sizes):
    check(device, rng, *make_case(rng, sizes, kind=kind), constants=WEIGHTS)


@pytest.mark.parametrize("processor", PROCESSORS[1:])
@pytest.mark.parametrize("batch", [3, 17])
def test_an_lstm_on_a_processor_with_few_registers(rng, monkeypatch, processor, batch):
    case = make_case(rng, (4, batch, 9, 301), "backward", kind=ops.Lstm)
    check(use_processor(processor, monkeypatch), rng, *case)


def test_the_functions_have_the_usual_activations_and_need_no_leading_ones():
    x, bias = noise(4, 2, 3), noise(40)
    sequence, single = dml.rnn(x[:1], weight := noise(5, 3), noise(5, 5))
    assert_close(single[0, 0], torch.tanh(wide(x[0]) @ wide(weight).T), 2e-6)
    assert_same_bits(sequence, single)

    arguments = x, noise(20, 3), noise(20, 5), bias
    result = dml.lstm(*arguments)
    assert [each.shape for each in result] == [(4, 1, 2, 5), (1, 1, 2, 5), (1, 1, 2, 5)]
    assert_same_bits(dml.lstm(*arguments, activations=[SIGMOID, TANH, TANH]).output_sequence, result.output_sequence)
    assert not dml.lstm(*arguments, clip_threshold=0).output_cell_single.any()
    coupled = dml.lstm(*arguments, None, np.full((2, 5), 8, np.float32), clip_threshold=0, couple_input_forget=True)
    assert (coupled.output_cell_single == 0.5).all()


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        *(
            (kind, name, TensorDesc(tensor.DataType, (1, 2, 7, 9)))
            for kind in (ops.Rnn, ops.Lstm)
            for name, tensor in example(kind).tensors().items()
            if name != "InputTensor"
        ),
        (ops.Lstm, PEEPHOLES, TensorDesc("float16", (1, 1, 1, 15))),
        (ops.Rnn, "ActivationDescs", [TANH] * 2),
        (ops.Lstm, "ActivationDescs", [TANH] * 2),
        (ops.Lstm, "ClipThreshold", -1),
        (ops.Lstm, "ClipThreshold", np.nan),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(kind, field, value):
    with refused(field, operator=kind.type_name):
        dml.Device("reference").compile(dataclasses.replace(example(kind), **{field: value}))


def test_an_output_is_needed():
    with refused("OutputSequenceTensor", "OutputCellSingleTensor are absent too"):
        dml.Device("reference").compile(
            dataclasses.replace(example(ops.Lstm), **dict.fromkeys(ops.Lstm.tensor_names()[1]))
        )
