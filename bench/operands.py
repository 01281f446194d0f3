"""How a case makes one operator's tensors, on either device, and binds them to anydml."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

import anydml as dml
from anydml.core.layout import extent
from bench.harness.case import THREADS
from bench.harness.contender import Contender
from bench.problem import Problem


class Tensors:
    """Makes tensors on the device that is being timed. A type is PyTorch's, or its name."""

    def __init__(self, device: str, seed: int = 0) -> None:
        self.device, self.is_gpu = device, device != "cpu"
        self._generator = torch.Generator(device).manual_seed(seed)
        self._constants: list[torch.Tensor] = []

    def pick(self, cpu: Any, gpu: Any) -> Any:
        return gpu if self.is_gpu else cpu

    def empty(self, sizes: Sequence[int], dtype: Any = "float32", nhwc: bool = False) -> torch.Tensor:
        """With `nhwc`, axis 1 is innermost in memory. For any other strides, take a view."""
        if nhwc:
            return self.empty((sizes[0], *sizes[2:], sizes[1]), dtype).movedim(-1, 1)
        return torch.empty(tuple(sizes), dtype=torch_type(dtype), device=self.device)

    def random(
        self, sizes: Sequence[int], dtype: Any = "float32", *, low: float = -1, high: float = 1, nhwc: bool = False
    ) -> torch.Tensor:
        """Uniform from `low` to below `high`. Integers are rounded down, and "bool" is true half of the time."""
        if torch_type(dtype) is torch.bool:
            low, high = 0, 2
        values = self.empty(sizes, "float32", nhwc)
        if torch_type(dtype).is_floating_point:
            return values.uniform_(low, high, generator=self._generator).to(torch_type(dtype))
        integers = torch.empty_like(values, dtype=torch.int64)
        return integers.random_(int(low), int(high), generator=self._generator).to(torch_type(dtype))

    def tensor(self, values: Any, dtype: Any = None) -> torch.Tensor:
        return torch.as_tensor(values, dtype=dtype and torch_type(dtype), device=self.device)

    def constant(self, tensor: torch.Tensor) -> torch.Tensor:
        """Marks the tensor, and every view of it, as a weight that a contender may prepare beforehand."""
        self._constants.append(tensor)
        return tensor

    def is_constant(self, tensor: torch.Tensor) -> bool:
        return any(tensor.untyped_storage().data_ptr() == c.untyped_storage().data_ptr() for c in self._constants)


class Raw(NamedTuple):
    """Stands for a tensor in `apply`: memory under another description, as 4-bit types need."""

    memory: torch.Tensor
    description: dml.TensorDesc


class Call(NamedTuple):
    """A description, and the memory of its inputs by name. `apply` is the short way to make one.

    An output that is updated in place, such as a cache, is among the inputs too.
    """

    desc: dml.ops.Operator
    inputs: Mapping[str, torch.Tensor]
    result_axes: Mapping[str, Sequence[int]] = {}
    flags: dml.ExecutionFlags = dml.ExecutionFlags.NONE


def apply(kind: type[dml.ops.Operator], /, *inputs: Any, **attributes: Any) -> Call:
    """Takes the arguments of the operator's function. An input is a tensor, a `Raw`, a list of those, or None."""
    described, memory = [], {}
    for name, value in zip(kind.tensor_names()[0], inputs, strict=False):
        is_list = isinstance(value, list | tuple) and not isinstance(value, Raw)
        slots = {f"{name}[{number}]": each for number, each in enumerate(value)} if is_list else {name: value}
        tensors = [None if each is None else describe(each) for each in slots.values()]
        described.append(tensors if is_list else tensors[0])
        memory |= {slot: each.memory if isinstance(each, Raw) else each for slot, each in slots.items()}
    desc, result_axes = kind.describe(*described, **attributes)
    return Call(desc, {name: tensor for name, tensor in memory.items() if tensor is not None}, result_axes)


def describe(tensor: torch.Tensor | Raw) -> dml.TensorDesc:
    """Booleans are uint8."""
    if isinstance(tensor, Raw):
        return tensor.description
    name = str(tensor.dtype).removeprefix("torch.").replace("bool", "uint8")
    return dml.TensorDesc(name, tuple(tensor.shape) or (1,), None if tensor.is_contiguous() else tensor.stride())


class Operands:
    """A call's inputs, and new outputs for it."""

    def __init__(self, call: Call, on: Tensors) -> None:
        self._call, self._device = call, on.device
        self.outputs = {name: call.inputs.get(name, tensor) for name, tensor in self.new_outputs().items()}
        buffers = {name: _buffer_of(t, call.desc.tensor(name)) for name, t in {**call.inputs, **self.outputs}.items()}
        constants = {name: buffers.pop(name).cpu() for name, t in call.inputs.items() if on.is_constant(t)}
        self.problem = Problem(call.desc, buffers, constants, call.flags)

    def new_outputs(self) -> dict[str, torch.Tensor]:
        desc, axes = self._call.desc, self._call.result_axes
        fields = desc.tensor_names()[1]
        described = {name: tensor for name, tensor in desc.tensors().items() if name.partition("[")[0] in fields}
        return {name: _allocate(tensor, self._device, axes.get(name)) for name, tensor in described.items()}

    def copies_to_fill(self, nbytes: int) -> int:
        """How many such calls it takes to touch this much memory."""
        buffers = self.problem.buffers | self.problem.constants
        return math.ceil(nbytes / sum(buffer.nbytes for buffer in buffers.values()))

    def compile(self) -> dml.CompiledOperator:
        return self.problem.compile(device_named(self._device))

    def contender(self, op: dml.CompiledOperator, in_numpy: bool = False) -> Contender:
        problem = self.problem.in_numpy() if in_numpy else self.problem
        return Contender(op.bind(problem.buffers), lambda _: list(self.outputs.values()))


@functools.cache
def device_named(name: str) -> dml.Device:
    return dml.Device(name, threads=THREADS)


def torch_type(dtype: Any) -> torch.dtype:
    return getattr(torch, dtype) if isinstance(dtype, str) else dtype


def _buffer_of(tensor: torch.Tensor, description: dml.TensorDesc) -> torch.Tensor:
    """All the memory that the tensor spans, as a flat buffer for the description."""
    flat = tensor.as_strided((extent(tuple(tensor.shape), tensor.stride()),), (1,))
    return flat.view(_stored_type(description))


def _allocate(description: dml.TensorDesc, device: str, axes: Sequence[int] | None = None) -> torch.Tensor:
    """A tensor with all bits set, so that an element left unwritten shows. A 4-bit tensor is flat, two to a byte."""
    nbytes = 8 * math.ceil(description.TotalTensorSizeInBytes / 8)
    flat = torch.full((nbytes,), 0xFF, dtype=torch.uint8, device=device).view(_stored_type(description))
    if description.DataType.name.endswith("INT4"):
        return flat[: math.ceil(math.prod(description.Sizes) / 2)]
    sizes = description.Sizes
    strides = description.Strides or [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    axes = range(len(sizes)) if axes is None else axes
    return flat.as_strided([sizes[axis] for axis in axes], [strides[axis] for axis in axes])


def _stored_type(description: dml.TensorDesc) -> torch.dtype:
    name = description.DataType.name.lower()
    return torch.uint8 if name.endswith("int4") else getattr(torch, name)
