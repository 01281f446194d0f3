"""RNN and LSTM, with constant weights, a bias, initial states and all outputs. Sizes: steps, batch, inputs, units."""

import torch

from anydml import ops
from bench.families.workload import Job, Workload
from bench.harness.case import spell
from bench.operands import apply
from bench.peers.onnx_node import OnnxNode


def layer(on, kind, sizes, direction="forward", dtype="float32", peepholes=False):
    steps, batch, inputs, hidden = sizes
    is_lstm, directions = kind is ops.Lstm, 2 if direction == "bidirectional" else 1
    rows, bound = (4 if is_lstm else 1) * hidden, hidden**-0.5  # as PyTorch initialises them
    w, r, bias, p = (
        on.constant(on.random((directions, *shape), dtype, low=-bound, high=bound))
        for shape in ((rows, inputs), (rows, hidden), (2 * rows,), (3 * hidden,))
    )
    x = on.random((steps, batch, inputs), dtype)
    states = [on.random((directions, batch, hidden), dtype) for _ in range(2 if is_lstm else 1)]
    last = [p] if peepholes else []

    # On the GPU this is cuDNN, and on the CPU an LSTM is oneDNN's.
    module = (torch.nn.LSTM if is_lstm else torch.nn.RNN)(
        inputs, hidden, bidirectional=directions == 2, device=on.device, dtype=x.dtype
    )
    for parameters, *values, both in zip(module.eval().all_weights, w, r, bias, strict=True):
        for parameter, value in zip(parameters, (*values, *both.chunk(2)), strict=True):
            parameter.copy_(value.unflatten(0, (4, -1))[[0, 2, 3, 1]].flatten(0, 1) if is_lstm else value)
    module.flatten_parameters()
    initial = tuple(states) if is_lstm else states[0]

    def arrange(sequence, finals):
        return sequence.unflatten(2, (directions, -1)).transpose(1, 2), *(finals if is_lstm else [finals])

    attributes = {"hidden_size": hidden, "direction": direction}
    return Job(
        apply(kind, x, w, r, bias, *states, None, *last, direction=direction),
        torch=() if peepholes else lambda: module(x, initial),
        arrange_torch=arrange,
        onnx=OnnxNode(kind.type_name, x, w, r, bias, None, *states, *last, outputs=1 + len(states), **attributes),
    )


def workload(kind, sizes, devices=("cpu", "cuda"), **options):
    name = "-".join([spell(sizes), *(option if value is True else value for option, value in options.items())])
    required = {"cpu": 1, "cuda": 2 if sizes[3] == 256 else 1}
    return Workload(
        f"{kind.type_name.lower()}/{name}", layer, kind, sizes, required=required, devices=devices, **options
    )


WORKLOADS = [
    *(workload(kind, (100, batch, 256, 256)) for kind in (ops.Lstm, ops.Rnn) for batch in (1, 16, 64)),
    *(workload(ops.Lstm, (100, batch, 256, 256), ["cuda"], dtype="float16") for batch in (1, 16, 64)),
    workload(ops.Rnn, (100, 16, 256, 256), ["cuda"], dtype="float16"),
    workload(ops.Lstm, (100, 8, 256, 256), direction="bidirectional"),
    workload(ops.Lstm, (100, 16, 256, 256), ["cpu"], peepholes=True),
    workload(ops.Lstm, (100, 1, 128, 128)),
    workload(ops.Lstm, (50, 64, 512, 512)),
    workload(ops.Lstm, (50, 64, 1024, 1024), ["cuda"]),
]
