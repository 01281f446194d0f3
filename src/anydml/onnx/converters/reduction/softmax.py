"""Softmax and its relatives. Before opset 13 they work on all the axes from `axis` on, taken as one."""

from collections.abc import Callable
from typing import Any

from anydml import functions as dml
from anydml.onnx.converters.composition import apply
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor
from anydml.schema.arguments import to_axis

_KERNELS: dict[str, Callable[..., Any]] = {
    "Hardmax": dml.activation_hardmax1,
    "LogSoftmax": dml.activation_log_softmax1,
    "Softmax": dml.activation_softmax1,
}


def _register(name: str, kernel: Callable[..., Any]) -> None:
    @converts(name)
    def over_last_axes(x: Tensor, *, axis: int = 1) -> Tensor:
        return apply(kernel, x, axes=list(range(to_axis(axis, x.rank), x.rank)))

    @converts(name, since=13)
    def along_axis(x: Tensor, *, axis: int = -1) -> Tensor:
        return apply(kernel, x, axes=to_axis(axis, x.rank))


for name, kernel in _KERNELS.items():
    _register(name, kernel)
