"""Cases for RNN, GRU and LSTM, and their documented formulas in float64."""

import torch

from anydml import ops
from anydml.schema.fields import Kind
from tests.support.accuracy import epsilon, wide
from tests.support.activations import activate
from tests.support.layouts import fit, lay_out, normal

OPTIONAL_INPUTS = ("BiasTensor", "HiddenInitTensor", "SequenceLengthsTensor")
WEIGHTS = ("WeightTensor", "RecurrenceTensor", "BiasTensor")
GATES = {ops.Rnn: 1, ops.Gru: 3, ops.Lstm: 4}
SIGMOID = ops.ActivationSigmoid()
TANH = ops.ActivationTanh()
USUAL_ACTIVATIONS = {ops.Rnn: [TANH], ops.Gru: [SIGMOID, TANH], ops.Lstm: [SIGMOID, TANH, TANH]}


def make_case(
    rng, sizes, direction="forward", dtype="float32", *, kind=ops.Gru, absent=(), random_layouts=False, **fields
):
    """A description and its inputs, with weights that keep each product near 1. `sizes` are (T, B, I, H)."""
    steps, batch, width, hidden = sizes
    directions = 2 if direction == "bidirectional" else 1
    rows = GATES[kind] * hidden
    state = (1, directions, batch, hidden)
    shapes = {
        "InputTensor": (1, steps, batch, width),
        "WeightTensor": (1, directions, rows, width),
        "RecurrenceTensor": (1, directions, rows, hidden),
        "BiasTensor": (1, 1, directions, 2 * rows),
        "HiddenInitTensor": state,
        "CellMemInitTensor": state,
        "SequenceLengthsTensor": (1, 1, 1, batch),
        "PeepholeTensor": (1, 1, directions, 3 * hidden),
        "OutputSequenceTensor": (steps, directions, batch, hidden),
        "OutputSingleTensor": state,
        "OutputCellSingleTensor": state,
    }
    for name in (field.name for field in kind.fields() if field.is_tensor and field.name not in absent):
        layout = ("any output" if name.startswith("Output") else "any input") if random_layouts else "packed"
        fields[name] = lay_out(rng, "uint32" if name == "SequenceLengthsTensor" else dtype, shapes[name], layout)
    fields.setdefault("ActivationDescs", USUAL_ACTIVATIONS[kind] * directions)
    if kind is ops.Gru:
        fields.setdefault("LinearBeforeReset", True)
    desc = kind(Direction=direction, **fields)
    return desc, make_inputs(rng, desc)


def make_inputs(rng, desc):
    inputs = {}
    for name, tensor in desc.tensors(Kind.INPUT).items():
        if name == "SequenceLengthsTensor":
            lengths = rng.integers(0, desc.InputTensor.Sizes[1] + 2, tensor.Sizes)
            lengths[..., 0] = max(1, lengths.max())
            inputs[name] = fit(tensor, lengths)
        elif name in ("WeightTensor", "RecurrenceTensor"):
            # Weights that are repeated along a row add up in step, not at random.
            power = 1 if 0 in (tensor.Strides or ())[2:] else 0.5
            inputs[name] = normal(rng, tensor, deviation=0.6 / tensor.Sizes[3] ** power)
        else:
            inputs[name] = normal(rng, tensor, deviation=1 if name == "InputTensor" else 0.3)
    return inputs


# Each step function takes the input projection, a function that projects a state, the peepholes and the states.


def _rnn_step(desc, activations, x, product, peepholes, h, c):
    return activate(activations[0], x + product(h)), c


def _gru_step(desc, activations, x, product, peepholes, h, c):
    (f, g), (xz, xr, xn), (hz, hr, hn) = activations, x.chunk(3, 1), product(h).chunk(3, 1)
    z, r = activate(f, xz + hz), activate(f, xr + hr)
    n = activate(g, xn + (r * hn if desc.LinearBeforeReset else product(r * h).chunk(3, 1)[2]))
    return (1 - z) * n + z * h, c


def _lstm_step(desc, activations, x, product, peepholes, h, c):
    def gate(activation, total):
        return activate(activation, total.clamp(-limit, limit))

    limit = desc.ClipThreshold if desc.UseClipThreshold else torch.inf
    (f, g, last), (i, o, forget, candidate) = activations, (x + product(h)).chunk(4, 1)
    if desc.PeepholeTensor:
        i, forget = i + peepholes[0] * c, forget + peepholes[2] * c
    c = (1 - gate(f, i) if desc.CoupleInputForget else gate(f, forget)) * c + gate(f, i) * gate(g, candidate)
    return gate(f, o + peepholes[1] * c if desc.PeepholeTensor else o) * activate(last, c), c


def expected_outputs(desc, inputs):
    """The exact outputs, and the bound on their error: 2e-6 of the largest state in float32."""
    x, weights, recurrences = (wide(inputs[name])[0] for name in ("InputTensor", "WeightTensor", "RecurrenceTensor"))
    (steps, batch, _), (directions, rows, hidden) = x.shape, recurrences.shape

    def optional(name, *sizes):
        return wide(inputs.get(name, torch.zeros(directions, *sizes))).reshape(directions, *sizes)

    biases, peepholes = optional("BiasTensor", 2, rows), optional("PeepholeTensor", 3, hidden)
    single, cell = (optional(name, batch, hidden) for name in ("HiddenInitTensor", "CellMemInitTensor"))
    lengths = wide(inputs.get("SequenceLengthsTensor", [steps] * batch)).reshape(batch, 1)
    sequence, cells = torch.zeros(2, steps, directions, batch, hidden, dtype=torch.float64)
    step = {ops.Rnn: _rnn_step, ops.Gru: _gru_step, ops.Lstm: _lstm_step}[type(desc)]
    count = len(desc.ActivationDescs) // directions
    for d in range(directions):
        activations, h, c = desc.ActivationDescs[count * d : count * (d + 1)], single[d], cell[d]

        def product(state, d=d):
            return state @ recurrences[d].T + biases[d, 1]

        for t in range(steps)[:: -1 if d == 1 or desc.Direction.name == "BACKWARD" else 1]:
            new = step(desc, activations, x[t] @ weights[d].T + biases[d, 0], product, peepholes[d], h, c)
            h, c = (torch.where(t < lengths, *pair) for pair in zip(new, (h, c), strict=True))
            sequence[t, d], cells[t, d] = torch.where(t < lengths, h, 0), c
        single[d], cell[d] = h, c
    # A state that happens to be small still has the error of the gates, which are near 1.
    largest = max(0.5, *(states.nan_to_num(0, 0, 0).abs().max() for states in (sequence, cells)))
    outputs = {"OutputSequenceTensor": sequence, "OutputSingleTensor": single[None]}
    if isinstance(desc, ops.Lstm):
        outputs["OutputCellSingleTensor"] = cell[None]
    return outputs, 17 * epsilon(inputs["InputTensor"].dtype) * largest
