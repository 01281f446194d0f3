"""The nodes in which a case poses its operator to the ONNX runtimes. This module needs no onnx package."""

from typing import Any, NamedTuple


class OnnxNode:
    """An ONNX node. An input is a tensor, a NumPy array (a constant), None, another node, or `node[n]` for output n.

    A list of Python numbers is a constant of int64 or float32. A tensor with permuted axes, such as NHWC, reaches the
    peers as it lies in memory, behind a Transpose that they are free to fold away, and so does such an output.
    `opset` is that of the node's domain.
    """

    def __init__(
        self, op_type: str, /, *inputs: Any, outputs: int = 1, opset: int | None = None, domain: str = "", **attributes
    ) -> None:
        self.op_type, self.inputs, self.outputs, self.attributes = op_type, inputs, outputs, attributes
        self.domain, self.opset = domain, opset

    def __getitem__(self, number: int) -> "OnnxOutput":
        return OnnxOutput(self, number)


class OnnxOutput(NamedTuple):
    node: OnnxNode
    number: int
