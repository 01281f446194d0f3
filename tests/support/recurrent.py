"""Cases for GRU, and its documented formula in float64."""

import torch

from anydml import ops
from anydml.ops.fields import Kind
from support.accuracy import epsilon, wide
from support.activations import activate
from support.layouts import fit, lay_out, normal

OPTIONAL_INPUTS = ("BiasTensor", "HiddenInitTensor", "SequenceLengthsTensor")
WEIGHTS = ("WeightTensor", "RecurrenceTensor", "BiasTensor")


def make_case(rng, sizes, direction="forward", dtype="float32", *, absent=(), random_layouts=False, **fields):
    """A description and its inputs, with weights that keep each product near 1. `sizes` are (T, B, I, H)."""
    steps, batch, width, hidden = sizes
    directions = 2 if direction == "bidirectional" else 1
    shapes = {
        "InputTensor": (1, steps, batch, width),
        "WeightTensor": (1, directions, 3 * hidden, width),
        "RecurrenceTensor": (1, directions, 3 * hidden, hidden),
        "BiasTensor": (1, 1, directions, 6 * hidden),
        "HiddenInitTensor": (1, directions, batch, hidden),
        "SequenceLengthsTensor": (1, 1, 1, batch),
        "OutputSequenceTensor": (steps, directions, batch, hidden),
        "OutputSingleTensor": (1, directions, batch, hidden),
    }
    for name in (name for name in shapes if name not in absent):
        layout = ("any output" if name.startswith("Output") else "any input") if random_layouts else "packed"
        fields[name] = lay_out(rng, "uint32" if name == "SequenceLengthsTensor" else dtype, shapes[name], layout)
    fields.setdefault("ActivationDescs", [ops.ActivationSigmoid(), ops.ActivationTanh()] * directions)
    desc = ops.Gru(Direction=direction, **{"LinearBeforeReset": True, **fields})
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


def expected_outputs(desc, inputs):
    """The exact sequence and single output, and the bound on their error: 2e-6 of the largest state in float32."""
    x, weights, recurrences = (wide(inputs[name])[0] for name in ("InputTensor", "WeightTensor", "RecurrenceTensor"))
    (steps, batch, _), (directions, _, hidden) = x.shape, recurrences.shape
    biases = wide(inputs.get("BiasTensor", torch.zeros(directions, 6 * hidden))).reshape(directions, 2, -1)
    single = wide(inputs.get("HiddenInitTensor", torch.zeros(1, directions, batch, hidden)))
    lengths = wide(inputs.get("SequenceLengthsTensor", [steps] * batch)).reshape(batch, 1)
    sequence = torch.zeros(steps, directions, batch, hidden, dtype=torch.float64)
    for d in range(directions):
        f, g = desc.ActivationDescs[2 * d : 2 * d + 2]
        (rz, rr, rn), (bz, br, bn), h = recurrences[d].chunk(3), biases[d, 1].chunk(3), single[0, d]
        for t in range(steps)[:: -1 if d == 1 or desc.Direction.name == "BACKWARD" else 1]:
            xz, xr, xn = (x[t] @ weights[d].T + biases[d, 0]).chunk(3, dim=1)
            z, r = activate(f, xz + h @ rz.T + bz), activate(f, xr + h @ rr.T + br)
            n = activate(g, xn + (r * (h @ rn.T + bn) if desc.LinearBeforeReset else (r * h) @ rn.T + bn))
            h = torch.where(t < lengths, (1 - z) * n + z * h, h)
            sequence[t, d] = torch.where(t < lengths, h, 0)
        single[0, d] = h
    # A state that happens to be small still has the error of the gates, which are near 1.
    largest = max(0.5, sequence.nan_to_num(0, 0, 0).abs().max())
    error = 17 * epsilon(inputs["InputTensor"].dtype) * largest
    return {"OutputSequenceTensor": sequence, "OutputSingleTensor": single}, error
