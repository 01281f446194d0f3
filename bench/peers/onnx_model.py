"""Builds an ONNX model from a case's nodes, and sets up ONNX Runtime and OpenVINO to run it."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import onnx
import torch

from bench.harness.contender import Contender, as_list
from bench.operands import Tensors
from bench.peers import onnx_runtimes
from bench.peers.onnx_node import OnnxNode, OnnxOutput
from bench.problem import aligned

DEFAULT_OPSET = 19


class OnnxModel:
    """The outputs get the memory layouts of `ours`. `arrange` takes them, and returns them in anydml's form."""

    def __init__(
        self,
        results: OnnxNode | Sequence[OnnxNode | OnnxOutput],
        ours: Sequence[torch.Tensor],
        on: Tensors,
        arrange: Callable | None = None,
    ) -> None:
        self._arrange = arrange
        self._on, self._nodes, self._weights, self._opsets = on, [], [], {}
        self._names: dict[int, list[str]] = {}  # by the identity of a node or a tensor
        self._inputs: dict[str, np.ndarray] = {}
        if isinstance(results, OnnxNode):
            results = [results[number] for number in range(results.outputs)]
        self._outputs = [self._name(result) for result in results]
        self._orders = {number: order for number, t in enumerate(ours[: len(results)]) if (order := _memory_order(t))}
        for number, order in self._orders.items():
            self._outputs[number] = self._add("Transpose", [self._outputs[number]], perm=order)[0]

        inputs = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in self._inputs.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in self._outputs]
        graph = onnx.helper.make_graph(self._nodes, "job", inputs, outputs, self._weights)
        opsets = [onnx.helper.make_opsetid(*each) for each in ({"": DEFAULT_OPSET} | self._opsets).items()]
        ir_version = max(10, onnx.helper.find_min_ir_version_for(opsets, ignore_unknown=True))  # 10 has 4-bit types
        self._model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=ir_version).SerializeToString()

    def peers(self) -> dict[str, Callable[[], Contender]]:
        return {"onnxruntime": self._onnxruntime, "openvino": self._openvino}

    def _onnxruntime(self) -> Contender:
        session = onnx_runtimes.onnxruntime_session(self._model)
        outputs = dict(zip(self._outputs, map(aligned, session.run(None, self._inputs)), strict=True))
        run = onnx_runtimes.bind_onnxruntime(session, self._inputs, outputs)
        return Contender(run, lambda _: self._as_tensors(list(outputs.values())))

    def _openvino(self) -> Contender:
        """OpenVINO's request allocates the outputs, once."""
        request = onnx_runtimes.openvino_request(onnx_runtimes.openvino_model(self._model), self._inputs)
        run = functools.partial(request.infer, share_outputs=True)
        return Contender(run, lambda results: self._as_tensors(results.to_tuple()))

    def _as_tensors(self, arrays: Sequence[np.ndarray]) -> list[torch.Tensor]:
        tensors = [torch.from_numpy(array) for array in arrays]
        for number, order in self._orders.items():
            tensors[number] = tensors[number].permute(np.argsort(order).tolist())
        return as_list(self._arrange(*tensors)) if self._arrange else tensors

    def _add(self, op_type: str, inputs: Sequence[str], outputs: int = 1, /, **attributes) -> list[str]:
        names = [f"node{len(self._nodes)}_{number}" for number in range(outputs)]
        self._nodes.append(onnx.helper.make_node(op_type, inputs, names, **attributes))
        return names

    def _name(self, value) -> str:
        if value is None:
            return ""
        value, number = value if isinstance(value, OnnxOutput) else (value, 0)
        if id(value) not in self._names:
            self._names[id(value)] = self._node(value) if isinstance(value, OnnxNode) else [self._array(value)]
        return self._names[id(value)][number]

    def _node(self, node: OnnxNode) -> list[str]:
        if node.opset or node.domain:
            self._opsets[node.domain] = max(node.opset or 1, self._opsets.get(node.domain, 1))
        inputs = [self._name(value) for value in node.inputs]
        return self._add(node.op_type, inputs, node.outputs, domain=node.domain or None, **node.attributes)

    def _array(self, value) -> str:
        if isinstance(value, torch.Tensor) and not self._on.is_constant(value):
            name, order = f"input{len(self._inputs)}", _memory_order(value)
            self._inputs[name] = (value.permute(order) if order else value.contiguous()).numpy()
            return self._add("Transpose", [name], perm=np.argsort(order).tolist())[0] if order else name
        array = value if isinstance(value, np.ndarray | np.generic) else torch.as_tensor(value).numpy()
        self._weights.append(onnx.numpy_helper.from_array(np.asarray(array), f"weight{len(self._weights)}"))
        return self._weights[-1].name


def _memory_order(tensor: torch.Tensor) -> list[int] | None:
    """The permutation that makes the tensor contiguous, if it needs one and has one."""
    order = sorted(range(tensor.ndim), key=lambda axis: -tensor.stride(axis))
    return order if not tensor.is_contiguous() and tensor.permute(order).is_contiguous() else None
