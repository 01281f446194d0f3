from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn.utils import rnn

import anydml as dml
from bench.core.workload import CoreWorkload, in_both_types
from bench.harness import probes
from bench.harness.case import OURS, hyphenated, spell
from bench.harness.contender import rotating
from bench.operands import Call, describe
from bench.peers import pytorch
from bench.peers.onnx_node import OnnxNode

STEPS_PER_GRAPH = 32  # a shorter sequence is repeated, or launching the graph would be all that is timed


@dataclass(frozen=True)
class Gru(CoreWorkload):
    """The layer has a bias, an initial state and both outputs. The peers' weights are always constant."""

    inductor_options = ()

    steps: int
    batch: int
    inputs: int
    hidden: int
    direction: str = "forward"
    linear_before_reset: bool = True
    ragged: bool = False
    bound_weights: bool = False  # ours are given at dispatch, and so may change between calls
    allows_half: bool = False  # ours is compiled with ALLOW_HALF_PRECISION_COMPUTATION

    @property
    def directions(self):
        return 2 if self.direction == "bidirectional" else 1

    def label(self):
        return hyphenated(
            spell((self.steps, self.batch, self.inputs, self.hidden)),
            bidirectional=self.directions == 2,
            reset_before_linear=not self.linear_before_reset,
            ragged=self.ragged,
            bound_weights=self.bound_weights,
            allows_half=self.allows_half,
        )

    def lengths(self, on):
        """Ragged lengths fall evenly: on the GPU to a quarter of the steps, and on the CPU to 1, in shuffled order."""
        if not self.ragged:
            return [self.steps] * self.batch
        if on.is_gpu:
            return np.linspace(self.steps, self.steps // 4, self.batch).round().astype(int).tolist()
        return np.random.default_rng(0).permutation(np.linspace(self.steps, 1, self.batch)).astype(int).tolist()

    def call(self, on):
        def weight(*sizes):
            bound = self.hidden**-0.5  # as PyTorch initialises them
            tensor = on.random((1, *sizes), self.dtype, low=-bound, high=bound)
            return tensor if self.bound_weights else on.constant(tensor)

        state = self.directions, self.batch, self.hidden
        inputs = {
            "InputTensor": on.random((1, self.steps, self.batch, self.inputs), self.dtype),
            "WeightTensor": weight(self.directions, 3 * self.hidden, self.inputs),
            "RecurrenceTensor": weight(self.directions, 3 * self.hidden, self.hidden),
            "BiasTensor": weight(1, self.directions, 6 * self.hidden),
            "HiddenInitTensor": on.random((1, *state), self.dtype),
        }
        if self.ragged:
            inputs["SequenceLengthsTensor"] = on.tensor([[[self.lengths(on)]]], "int32").view(torch.uint32)
        desc = dml.ops.Gru(
            **{name: describe(tensor) for name, tensor in inputs.items()},
            OutputSequenceTensor=dml.TensorDesc(self.dtype, (self.steps, *state)),
            OutputSingleTensor=dml.TensorDesc(self.dtype, (1, *state)),
            ActivationDescs=[dml.ops.ActivationSigmoid(), dml.ops.ActivationTanh()] * self.directions,
            Direction=self.direction,
            LinearBeforeReset=self.linear_before_reset,
        )
        flags = dml.ExecutionFlags
        return Call(desc, inputs, flags=flags.ALLOW_HALF_PRECISION_COMPUTATION if self.allows_half else flags.NONE)

    def probes(self, posed):
        if posed.on.is_gpu:
            return []
        gate_rows = sum(self.lengths(posed.on)) * self.directions * 3 * self.hidden
        if self.batch > 1:
            return probes.arithmetic(gate_rows * (self.inputs + self.hidden))
        # One row uses each recurrent weight once in a step, so reading it costs more than the FMA does.
        return probes.arithmetic(gate_rows * self.inputs, weights=posed.inputs[2], passes=self.steps)

    def reference(self, posed):
        x, *all_weights, initial = (tensor.double() for tensor in _operands(posed))
        is_live = (torch.arange(self.steps, device=x.device)[:, None] < posed.on.tensor(self.lengths(posed.on)))[
            ..., None
        ]
        sequence, single = x.new_empty((self.steps, *initial.shape)), torch.empty_like(initial)
        linear, split = torch.nn.functional.linear, 2 * self.hidden
        for direction, (w, r, w_bias, r_bias) in enumerate(_by_direction(*all_weights)):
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

    def cpu_peers(self, posed):
        from bench.peers.onnx_model import OnnxModel

        x, *weights, h = _operands(posed)
        peers = {}
        if self.linear_before_reset and self.steps == self.directions == 1:  # this is the function under nn.GRUCell
            arguments = x[0], h[0], *self._torch_weights(posed)
            for name, function in ("torch", torch.gru_cell), ("torch.compile", pytorch.compiled(torch.gru_cell)):
                peers[name] = lambda f=function: pytorch.eager(f, *arguments, outputs=lambda state: [state, state])
        elif self.linear_before_reset:  # PyTorch has no other form. torch.compile leaves a sequence to eager mode
            peers["torch"] = lambda: self._torch_layer(posed)
        lengths = posed.on.tensor(self.lengths(posed.on), "int32") if self.ragged else None
        node = OnnxNode(
            "GRU",
            *(x, *map(posed.on.constant, weights), lengths, h),
            outputs=2,
            hidden_size=self.hidden,
            direction=self.direction,
            linear_before_reset=int(self.linear_before_reset),
        )
        return peers | OnnxModel(node, posed.outputs, posed.on).peers()

    def gpu_peers(self, copies):
        def cudnn():
            # torch.nn.GRU has one form only, so it stands in for the other at the same size.
            expected = (
                None if self.linear_before_reset else replace(self, linear_before_reset=True).reference(copies[0])
            )
            return rotating([replace(self._torch_layer(copies[0]), expected=expected)] * len(copies))

        return {"cuDNN": cudnn}

    def gpu_rotation(self):
        """One set of tensors, so the cache is warm for every contender."""
        return [self.pose("cuda")] * max(1, STEPS_PER_GRAPH // self.steps)

    def gpu_variants(self):
        return {f"{OURS}, weights bound": replace(self, bound_weights=True)}

    def _torch_weights(self, posed):
        """The weights in PyTorch's order of gates, and on a GPU flattened for cuDNN."""
        x, *weights, _ = _operands(posed)
        layer = torch.nn.GRU(
            self.inputs, self.hidden, bidirectional=self.directions == 2, device=x.device, dtype=x.dtype
        )
        parameters = list(layer.requires_grad_(False).parameters())
        for parameter, tensor in zip(parameters, (t for own in _by_direction(*weights) for t in own), strict=True):
            update, reset, new = tensor.chunk(3)
            parameter.copy_(torch.cat([reset, update, new]))
        layer.flatten_parameters()
        return [parameter.detach() for parameter in parameters]

    def _torch_layer(self, posed):
        """Calls the function under torch.nn.GRU. Neither packing nor unpacking a ragged batch is timed."""
        x, *_, h = _operands(posed)
        options = {"has_biases": True, "num_layers": 1, "dropout": 0.0, "train": False}
        settings = self._torch_weights(posed), *options.values(), self.directions == 2

        def arrange(sequence, state):
            return [sequence.unflatten(2, (self.directions, -1)).transpose(1, 2), state]

        def unpack(result):
            sequence, _ = rnn.pad_packed_sequence(packed._replace(data=result[0]))
            return arrange(sequence, result[1][:, packed.unsorted_indices])

        if not self.ragged:
            batch_first = False
            return pytorch.eager(torch.gru, x, h, *settings, batch_first, outputs=lambda result: arrange(*result))
        packed = rnn.pack_padded_sequence(x, self.lengths(posed.on), enforce_sorted=False)
        return pytorch.eager(torch.gru, *packed[:2], h[:, packed.sorted_indices], *settings, outputs=unpack)


def _operands(posed):
    """The input, weight, recurrence, bias and initial state, without DirectML's leading axes of 1."""
    x, w, r, bias, h = (tensor[0] for tensor in posed.inputs[:5])
    return x, w, r, bias[0], h


def _by_direction(w, r, bias):
    return zip(w, r, *bias.chunk(2, -1), strict=True)


def on_gpu(dtype):
    is_half = dtype == "float16"
    return [
        Gru(256, 1, 256, 256, required=5),
        Gru(128, 16, 256, 256, required=5),
        Gru(128, 64, 512, 512, required=2.3 if is_half else 3),
        Gru(128, 64, 1024, 1024, required=1.7 if is_half else 3),
        Gru(1024, 32, 64, 64, required=1.5),
        Gru(128, 32, 256, 256, direction="bidirectional", required=3),
        Gru(128, 32, 256, 256, direction="bidirectional", ragged=True, required=3),
        Gru(128, 16, 200, 200),
        Gru(128, 16, 300, 300),
        Gru(128, 3, 256, 256),
        Gru(128, 21, 256, 256),
        Gru(256, 1, 256, 256, linear_before_reset=False),
        Gru(128, 16, 256, 256, linear_before_reset=False),
        Gru(1024, 32, 64, 64, linear_before_reset=False),
        *(Gru(1, batch, 256, 256, required=1.2) for batch in (1, 16, 64, 256)),
        Gru(1, 8, 1024, 1024, required=1.2),
        Gru(1, 37, 100, 300, required=1.2),
        Gru(128, 512, 256, 256),
        Gru(128, 1024, 128, 128),
        Gru(64, 256, 1024, 1024),
        Gru(32, 16, 2048, 2048),
        Gru(32, 256, 2048, 2048),
    ]


ALLOWING_HALF = [
    Gru(64, 256, 1024, 1024, dtype="float16", allows_half=True, required=1.3),
    Gru(32, 256, 2048, 2048, dtype="float16", allows_half=True, required=1.3),
]


def _with_cpu_target(gru):
    if gru.batch >= 8:
        return replace(gru, over_limit=1.25 if gru.hidden > 128 else 1.6)
    return replace(gru, over_limit=1.4 if gru.batch == 1 and gru.dtype == "float16" else 2)


ON_CPU = [
    Gru(1, 1, 256, 256),
    Gru(100, 1, 128, 128),
    Gru(100, 1, 256, 256),
    Gru(100, 16, 256, 256),
    Gru(50, 64, 512, 512),
    Gru(100, 8, 256, 256, direction="bidirectional"),
    Gru(100, 2, 256, 256),
    Gru(100, 3, 256, 256),
    Gru(100, 7, 256, 256),
    Gru(100, 17, 256, 256),
    Gru(100, 1, 200, 200),
    Gru(100, 16, 200, 200),
    Gru(100, 1, 64, 64),
    Gru(100, 16, 64, 64),
    Gru(53, 5, 39, 101),
    Gru(100, 16, 256, 256, ragged=True),
    Gru(100, 1, 256, 256, linear_before_reset=False),
    Gru(100, 16, 256, 256, linear_before_reset=False),
    Gru(50, 1, 256, 256, bound_weights=True),
    Gru(50, 16, 256, 256, bound_weights=True),
    Gru(100, 1, 256, 256, dtype="float16"),
    Gru(100, 16, 256, 256, dtype="float16"),
]
WORKLOADS = {"cpu": list(map(_with_cpu_target, ON_CPU)), "cuda": in_both_types(on_gpu) + ALLOWING_HALF}
