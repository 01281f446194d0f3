"""What a network is: a PyTorch module, and how to build its graph."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

import anydml as dml


@dataclass(frozen=True)
class Network:
    module: torch.nn.Module  # in float32. Its method `express` is `forward` for a graph's expressions
    inputs: dict[str, np.ndarray]  # in the order of the module's arguments, and of the graph's type
    outputs: tuple[str, ...]
    carried: Mapping[str, str] = field(default_factory=dict)  # inputs, each with the output that it was a call before
    fused_onnx: Callable[[], bytes] | None = None  # the same network in ONNX Runtime's own fused operators

    def graph(self) -> tuple["dml.Graph", dict[str, "dml.Expression"]]:
        graph = dml.Graph()
        inputs = [graph.input(name, dml.TensorDesc(array.dtype, array.shape)) for name, array in self.inputs.items()]
        return graph, self._named(self.module.express(*inputs))

    def compile(self, device: dml.Device) -> dml.CompiledOperator:
        graph, outputs = self.graph()
        return device.compile(graph, outputs=outputs)

    def tensors(self) -> tuple[torch.Tensor, ...]:
        return tuple(torch.from_numpy(array.astype(np.float32)) for array in self.inputs.values())

    @torch.no_grad()
    def expected(self, calls: int = 1) -> dict[str, np.ndarray]:
        """PyTorch's float32 outputs after this many calls."""
        inputs = dict(zip(self.inputs, self.tensors(), strict=True))
        for _ in range(calls if self.carried else 1):
            outputs = self._named(self.module(*inputs.values()))
            inputs |= {name: outputs[source] for name, source in self.carried.items()}
        return {name: tensor.numpy() for name, tensor in outputs.items()}

    @torch.no_grad()
    def multiply_adds(self) -> int:
        """The count for the matrix products and convolutions, as if each were computed directly."""
        with FlopCounterMode(display=False) as counter:
            self.module(*self.tensors())
        return counter.get_total_flops() // 2

    def _named(self, results):
        return dict(zip(self.outputs, results if isinstance(results, tuple) else [results], strict=True))
