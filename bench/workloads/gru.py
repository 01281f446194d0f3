from dataclasses import dataclass

import numpy as np
import onnx
import torch
from torch.nn.utils import rnn

from bench import peers, probes
from bench.case import Case, Problem, aligned, describe, empty, random
from bench.gru_layer import WEIGHTS, GruLayer


@dataclass(frozen=True)
class Gru(GruLayer, Case):
    """The peers' weights are always constant."""

    bound_weights: bool = False  # ours are given at dispatch, and so may change between calls

    def traits(self):
        return [*super().traits(), self.bound_weights and "bound_weights"]

    def lengths(self):
        shortest = 1 if self.ragged else self.steps
        return np.random.default_rng(0).permutation(np.linspace(self.steps, shortest, self.batch)).astype(np.uint32)

    def problem(self):
        weights, inputs, outputs = self.arrays(random, empty, self.dtype)
        if self.ragged:
            inputs["SequenceLengthsTensor"] = aligned(self.lengths().reshape(1, 1, 1, -1))
        desc = self.description(describe(inputs | weights | outputs))
        if self.bound_weights:
            return Problem(desc, inputs | weights, outputs)
        return Problem(desc, inputs, outputs, weights)

    def peers(self, problem):
        arrays = problem.inputs | problem.constants
        x, h, w, r, b = (arrays[name][0] for name in ("InputTensor", "HiddenInitTensor", *WEIGHTS))
        sequence, single = problem.outputs.values()
        node = onnx.helper.make_node(
            "GRU",
            ["x", "w", "r", "b", "lengths" if self.ragged else "", "h"],
            ["sequence", "single"],
            hidden_size=self.hidden,
            direction=self.direction,
            linear_before_reset=int(self.linear_before_reset),
        )
        inputs = {"x": x, "h": h} | ({"lengths": self.lengths().astype(np.int32)} if self.ragged else {})
        found = peers.onnx_peers(node, inputs, {"sequence": sequence, "single": single[0]}, {"w": w, "r": r, "b": b[0]})
        if self.linear_before_reset:  # PyTorch has no other form
            by_direction = zip(w, r, *np.split(b[0], 2, axis=1), strict=True)
            found = self._torch_peers(x, h, [_in_torch_order(a) for each in by_direction for a in each]) | found
        return found

    def _torch_peers(self, x, h, weights):
        """The functions under torch.nn.GRU and GRUCell. torch.compile leaves a whole sequence to the eager one."""
        if self.steps == self.directions == 1:
            arguments = torch.gru_cell, x[0], h[0], *weights
            return {
                "torch": lambda: peers.eager(*arguments, outputs=lambda state: [state, state]),
                "torch.compile": lambda: peers.compiled(*arguments, outputs=lambda state: [state, state]),
            }
        settings = weights, True, 1, 0.0, False, self.directions == 2  # biases, layers, dropout, training

        def time_major(sequence):
            return sequence.unflatten(2, (self.directions, -1)).transpose(1, 2)

        if not self.ragged:
            return {
                "torch": lambda: peers.eager(
                    torch.gru, x, h, *settings, False, outputs=lambda result: [time_major(result[0]), result[1]]
                )
            }
        packed = rnn.pack_padded_sequence(torch.from_numpy(x), self.lengths().tolist(), enforce_sorted=False)

        def unpack(result):  # neither packing nor unpacking is timed
            sequence, _ = rnn.pad_packed_sequence(packed._replace(data=result[0]))
            return [time_major(sequence), result[1][:, packed.unsorted_indices]]

        state = aligned(h[:, packed.sorted_indices.tolist()])
        return {"torch": lambda: peers.eager(torch.gru, *packed[:2], state, *settings, outputs=unpack)}

    def probes(self, problem):
        gate_rows = int(self.lengths().sum()) * self.directions * 3 * self.hidden
        if self.batch > 1:
            return probes.arithmetic(gate_rows * (self.inputs + self.hidden))
        # One row uses each recurrent weight once in a step, so reading it costs more than the FMA does.
        recurrence = (problem.inputs | problem.constants)["RecurrenceTensor"]
        return probes.arithmetic(gate_rows * self.inputs, recurrence, passes=self.steps)


def _in_torch_order(array):
    update, reset, new = np.split(array, 3)
    return torch.from_numpy(aligned(np.concatenate([reset, update, new])))


CASES = [
    Gru(1, 1, 256, 256, required=3),
    Gru(100, 1, 128, 128, required=2.3),
    Gru(100, 1, 256, 256, required=2),
    Gru(100, 16, 256, 256, required=1.2),
    Gru(50, 64, 512, 512, required=1.05),
    Gru(100, 8, 256, 256, direction="bidirectional", required=1.3),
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
