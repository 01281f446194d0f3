from dataclasses import dataclass, replace

import torch
from torch.nn.utils import rnn

from bench.gpu.case import DEVICE, Case, Problem, describe, empty, random_source
from bench.gru_layer import WEIGHTS, GruLayer

STEPS_PER_GRAPH = 32  # a shorter sequence is repeated, or launching the graph would be all that is timed


@dataclass(frozen=True)
class Gru(GruLayer, Case):
    peers = ("cudnn",)
    is_memory_bound = False
    has_constants = True

    def lengths(self):
        """Ragged ones fall evenly to a quarter of the steps."""
        return torch.linspace(self.steps, self.steps // 4 if self.ragged else self.steps, self.batch).round().int()

    def problem(self, seed=0):
        weights, inputs, outputs = self.arrays(random_source(seed), empty, self.dtype)
        if self.ragged:
            inputs["SequenceLengthsTensor"] = self.lengths().reshape(1, 1, 1, -1).to(DEVICE).view(torch.uint32)
        desc = self.description(describe(inputs | weights | outputs))
        return Problem(desc, inputs, outputs, weights)

    def rotation(self):
        """One problem, so the cache is warm for every contender."""
        return [self.problem()] * max(1, STEPS_PER_GRAPH // self.steps)

    def reference(self, problem):
        x, initial = (problem.inputs[name][0].double() for name in ("InputTensor", "HiddenInitTensor"))
        is_live = (torch.arange(self.steps)[:, None] < self.lengths()).to(x.device)[..., None]
        sequence, single = x.new_empty((self.steps, *initial.shape)), torch.empty_like(initial)
        linear, split = torch.nn.functional.linear, 2 * self.hidden
        for direction, weights in enumerate(_weights_by_direction(problem)):
            w, r, w_bias, r_bias = (tensor.double() for tensor in weights)
            x_gates, x_new = linear(x, w, w_bias).split(split, -1)
            for_gates, for_new = zip(r.split(split), r_bias.split(split), strict=True)
            h = initial[direction]
            for t in reversed(range(self.steps)) if direction else range(self.steps):
                update, reset = torch.sigmoid(x_gates[t] + linear(h, *for_gates)).chunk(2, -1)
                h_new = reset * linear(h, *for_new) if self.linear_before_reset else linear(reset * h, *for_new)
                h = torch.where(is_live[t], torch.lerp(torch.tanh(x_new[t] + h_new), h, update), h)
                sequence[t, direction] = h
            single[direction] = h
        return [sequence * is_live[:, None], single]

    def for_peers(self):
        """torch.nn.GRU has one form only, so it stands in for the other at the same size."""
        return replace(self, linear_before_reset=True)

    def cudnn(self, problem):
        """What is timed, and a function that gives its result DirectML's form. Packing and unpacking are not timed."""
        x, h = problem.inputs["InputTensor"][0], problem.inputs["HiddenInitTensor"][0]
        layer = torch.nn.GRU(self.inputs, self.hidden, bidirectional=self.directions == 2, device=DEVICE, dtype=x.dtype)
        layer.eval().requires_grad_(False)
        weights = (tensor for each in _weights_by_direction(problem) for tensor in each)
        for parameter, tensor in zip(layer.parameters(), weights, strict=True):
            update, reset, new = tensor.chunk(3)
            parameter.copy_(torch.cat([reset, update, new]))
        layer.flatten_parameters()
        if self.ragged:
            x = rnn.pack_padded_sequence(x, self.lengths())

        def arrange(result):
            sequence = rnn.pad_packed_sequence(result[0])[0] if self.ragged else result[0]
            return [sequence.unflatten(2, (self.directions, -1)).transpose(1, 2), result[1]]

        return lambda: layer(x, h), arrange


def _weights_by_direction(problem):
    w, r, bias = (problem.constants[name][0] for name in WEIGHTS)
    return zip(w, r, *bias[0].chunk(2, -1), strict=True)


def cases(dtype):
    is_half = dtype == "float16"
    return [
        Gru(256, 1, 256, 256, dtype=dtype, speedup=5),
        Gru(128, 16, 256, 256, dtype=dtype, speedup=5),
        Gru(128, 64, 512, 512, dtype=dtype, speedup=2.3 if is_half else 3),
        Gru(128, 64, 1024, 1024, dtype=dtype, speedup=1.7 if is_half else 3),
        Gru(1024, 32, 64, 64, dtype=dtype, speedup=1.5),
        Gru(128, 32, 256, 256, direction="bidirectional", dtype=dtype, speedup=3),
        Gru(128, 32, 256, 256, direction="bidirectional", ragged=True, dtype=dtype, speedup=3),
        Gru(128, 16, 200, 200, dtype=dtype),
        Gru(128, 16, 300, 300, dtype=dtype),
        Gru(128, 3, 256, 256, dtype=dtype),
        Gru(128, 21, 256, 256, dtype=dtype),
        Gru(256, 1, 256, 256, linear_before_reset=False, dtype=dtype),
        Gru(128, 16, 256, 256, linear_before_reset=False, dtype=dtype),
        Gru(1024, 32, 64, 64, linear_before_reset=False, dtype=dtype),
        Gru(1, 1, 256, 256, dtype=dtype),
        Gru(128, 512, 256, 256, dtype=dtype),
        Gru(128, 1024, 128, 128, dtype=dtype),
        Gru(128, 256, 1024, 1024, dtype=dtype),
        Gru(32, 16, 2048, 2048, dtype=dtype),
        Gru(32, 256, 2048, 2048, dtype=dtype),
    ]
