"""Building a model, and computing it on a device."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import anydml as dml
from anydml.core.alignment import aligned_bytes
from anydml.core.arrays import Array
from anydml.core.enums import ExecutionFlags, TensorFlags, to_member
from anydml.core.exceptions import ValidationError
from anydml.core.layout import ceil_div
from anydml.core.tensor import NUMPY_TYPES, byte_extent
from anydml.core.values import to_unsigned
from anydml.pydirectml.expressions import Expression, tensor_of, unwrap, wrap
from anydml.pydirectml.tensors import TensorData, TensorDesc, buffer_from, enum_number, view_as_tensor_data


class Binding:
    """A copy of an input's data. Its shape is ignored, and its values are converted to the tensor's type."""

    def __init__(self, expr: Expression, data: Any) -> None:
        self._buffer = buffer_from(data, tensor_of(expr, "expr"))


class Device:
    """An NVIDIA GPU if one is wanted and can be used, and otherwise the CPU. `use_debug_layer` has no effect."""

    def __init__(self, use_gpu: bool = True, use_debug_layer: bool = False) -> None:
        self._device = dml.Device("cpu")
        if use_gpu:
            with contextlib.suppress(ValidationError):
                self._device = dml.Device("cuda")

    def compute(
        self, model: "Model", inputs: Sequence[Binding | None], outputs: Sequence[Expression]
    ) -> list[TensorData]:
        """`inputs` are in the order of their input_index, and `outputs` in the order given to `build`."""
        if not isinstance(model, Model):
            raise ValidationError(
                "model", verb="is a", actual=type(model).__name__, expected="a Model from GraphBuilder.build"
            )
        return model._compute(self._device, inputs, outputs)

    def __repr__(self) -> str:
        return f"dml.Device on {'CPU' if self._device.name == 'cpu' else 'GPU'}"


class GraphBuilder:
    def __init__(self, device: Device) -> None:
        self._graph = dml.Graph()
        self._indices: dict[str, int] = {}  # by the input's name in the graph
        self._owned: set[str] = set()

    def build(self, flags: ExecutionFlags, outputs: Sequence[Expression]) -> "Model":
        return Model(self, to_member(ExecutionFlags, enum_number(flags), "flags"), outputs)


def input_tensor(scope: GraphBuilder, input_index: int, tensor_desc: TensorDesc) -> Expression:
    """Declares the input that has this index among the bindings."""
    for name, value, kind in ("scope", scope, GraphBuilder), ("tensor_desc", tensor_desc, TensorDesc):
        if not isinstance(value, kind):
            raise ValidationError(name, verb="is a", actual=type(value).__name__, expected=f"a {kind.__name__}")
    tensor = tensor_desc._tensor
    name = f"inputs[{to_unsigned(input_index, 'input_index')}]"
    if name in scope._indices:  # the same binding, seen again
        name += f" as input {len(scope._indices)}"
    # The graph's input covers all of the tensor's bytes, since a reinterpretation may read them.
    count = ceil_div(tensor.TotalTensorSizeInBytes, NUMPY_TYPES[tensor.DataType].itemsize)
    whole = wrap(scope._graph.input(name, dml.TensorDesc(tensor.DataType, [count])))
    scope._indices[name] = int(input_index)
    if TensorFlags.OWNED_BY_DML in tensor.Flags:
        scope._owned.add(name)
    return whole._reinterpreted(tensor)


class Model:
    """Made by `GraphBuilder.build`. It is compiled at its first `compute`, which brings the weights.

    PyDirectML reads owned inputs again at each compute. Here they are constants, until they are seen to change.
    """

    def __init__(self, builder: GraphBuilder, flags: ExecutionFlags, outputs: Sequence[Expression]) -> None:
        if not outputs:
            raise ValidationError("outputs", actual="empty", expected="at least one Expression")
        self._outputs: dict[str, Any] = {}
        for number, output in enumerate(outputs):
            name = f"outputs[{number}]"
            if unwrap(output, name).graph is not builder._graph:
                raise ValidationError(name, actual="an Expression of another GraphBuilder", expected="one of this")
            self._outputs[name] = output._source  # as in DirectML, a reinterpretation only changes how it is seen
        self._graph = builder._graph
        self._flags = flags
        self._indices = {name: builder._indices[name] for name in self._graph.network(self._outputs).inputs}
        self._constant_inputs = builder._owned & self._indices.keys()
        self._compiled: dict[dml.Device, tuple[dml.CompiledOperator, dict[str, Array]]] = {}

    def _compute(
        self, device: dml.Device, inputs: Sequence[Binding | None], outputs: Sequence[Expression]
    ) -> list[TensorData]:
        if len(outputs) != len(self._outputs):
            raise ValidationError(
                "outputs", verb="has length", actual=len(outputs), expected=f"{len(self._outputs)}, as given to build"
            )
        tensors = {name: tensor_of(output, name) for name, output in zip(self._outputs, outputs, strict=True)}
        for name, tensor in tensors.items():
            if byte_extent(tensor) > (size := self._outputs[name].tensor.TotalTensorSizeInBytes):
                why = "It says how to see the output that was given to build."
                raise ValidationError(
                    name, verb="has byte size", actual=byte_extent(tensor), expected=f"at most {size}", why=why
                )
        buffers = {name: _buffer_at(inputs, index) for name, index in self._indices.items()}
        op, constants = self._compiled_for(device, buffers)
        results = {name: aligned_bytes(source.tensor.TotalTensorSizeInBytes) for name, source in self._outputs.items()}
        op({name: buffer.data for name, buffer in (buffers | results).items() if name not in constants})
        return [view_as_tensor_data(results[name], tensor) for name, tensor in tensors.items()]

    def _compiled_for(
        self, device: dml.Device, buffers: Mapping[str, Array]
    ) -> tuple[dml.CompiledOperator, Mapping[str, Array]]:
        """The compiled graph and its constants. A constant whose value has changed becomes an ordinary input."""
        op, held = self._compiled.get(device, (None, {}))
        changed = {
            name for name, old in held.items() if not (old is buffers[name] or np.array_equal(old, buffers[name]))
        }
        self._constant_inputs -= changed
        if op is None or changed:
            held = {name: buffers[name] for name in self._constant_inputs}
            constants = {name: buffer.data for name, buffer in held.items()}
            op = device.compile(self._graph, outputs=self._outputs, constants=constants, flags=self._flags)
        self._compiled[device] = op, {name: buffers[name] for name in held}
        return self._compiled[device]


def _buffer_at(inputs: Sequence[Binding | None], index: int) -> Array:
    binding = inputs[index] if index < len(inputs) else None
    if not isinstance(binding, Binding):
        actual = "missing" if binding is None else f"a {type(binding).__name__}"
        why = "The bindings are in the order of their input_index."
        raise ValidationError(f"inputs[{index}]", actual=actual, expected="a Binding", why=why)
    return binding._buffer
