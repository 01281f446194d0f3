"""What a workload is made of. The package's docstring has an example."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

import anydml as dml
from anydml.core.layout import extent


class Workload:
    """`make(on, *arguments, **keywords)` returns the `Job`, where `on` is a `Place`.

    `required` is the best peer's time over ours: one number, or one for each device as {"cpu": 1, "cuda": 2}.
    With `in_mean`, the ratio counts towards the geometric mean, and the default requirement is 1 rather than 0.5.
    """

    def __init__(
        self,
        name: str,
        make: Callable[..., "Job"],
        /,
        *arguments: Any,
        required: float | Mapping[str, float] | None = None,
        in_mean: bool = False,
        devices: Sequence[str] = ("cpu", "cuda"),
        **keywords: Any,
    ) -> None:
        self.name, self.in_mean, self.devices = name, in_mean, devices
        self.make = lambda on: make(on, *arguments, **keywords)
        given = required if isinstance(required, Mapping) else dict.fromkeys(devices, required)
        self.required = {device: given.get(device) or (1.0 if in_mean else 0.5) for device in devices}


class Place:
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
    """In place of a tensor in `apply`: its memory under another description, as 4-bit types need."""

    memory: torch.Tensor
    description: dml.TensorDesc


class Ours(NamedTuple):
    """A description, and the memory of its inputs by name. `apply` is the short way to make one.

    An output that is updated in place, such as a cache, is among the inputs too.
    """

    desc: dml.ops.Operator
    inputs: Mapping[str, torch.Tensor]
    result_axes: Mapping[str, Sequence[int]] = {}


def apply(kind: type[dml.ops.Operator], /, *inputs: Any, **attributes: Any) -> Ours:
    """From the arguments of the operator's function. An input is a tensor, a `Raw`, a list of those, or None."""
    described, memory = [], {}
    for name, value in zip(kind.tensor_names()[0], inputs, strict=False):
        is_list = isinstance(value, list | tuple) and not isinstance(value, Raw)
        slots = {f"{name}[{number}]": each for number, each in enumerate(value)} if is_list else {name: value}
        tensors = [None if each is None else describe(each) for each in slots.values()]
        described.append(tensors if is_list else tensors[0])
        memory |= {slot: each.memory if isinstance(each, Raw) else each for slot, each in slots.items()}
    desc, result_axes = kind.describe(*described, **attributes)
    return Ours(desc, {name: tensor for name, tensor in memory.items() if tensor is not None}, result_axes)


def describe(tensor: torch.Tensor | Raw) -> dml.TensorDesc:
    """Booleans are uint8."""
    if isinstance(tensor, Raw):
        return tensor.description
    name = str(tensor.dtype).removeprefix("torch.").replace("bool", "uint8")
    return dml.TensorDesc(name, tuple(tensor.shape) or (1,), None if tensor.is_contiguous() else tensor.stride())


class Node:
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

    def __getitem__(self, number: int) -> "Output":
        return Output(self, number)


class Output(NamedTuple):
    node: Node
    number: int


@dataclass(frozen=True)
class Job:
    """The peers' results are compared with our outputs, in order and by their elements. None skips one.

    Everything runs under `torch.inference_mode`, so a gradient's peer is a function from `torch.ops.aten`.
    """

    ours: Ours
    # One callable or a list, of which the fastest counts. It returns a tensor or a tuple of them.
    torch: Callable[..., Any] | Sequence[Callable[..., Any]] = ()
    # A node, or a list of the nodes or outputs that are the graph's results.
    onnx: Node | Sequence[Node | Output] | None = None
    # Not timed. Each takes the peer's results as tensors, and returns them in our order, with our order of axes.
    arrange_torch: Callable[..., Any] | None = None
    arrange_onnx: Callable[..., Any] | None = None
    # Of an output's largest magnitude. The default follows its type, and math.inf is for random numbers.
    tolerance: float | None = None
    # PyTorch waits for the GPU in this call, which no graph can capture. Both are then timed by the host's clock.
    waits: bool = field(default=False, kw_only=True)


def torch_type(dtype: Any) -> torch.dtype:
    return getattr(torch, dtype) if isinstance(dtype, str) else dtype


def buffer_of(tensor: torch.Tensor, description: dml.TensorDesc) -> torch.Tensor:
    """All the memory that the tensor spans, as a flat buffer for the description."""
    flat = tensor.as_strided((extent(tuple(tensor.shape), tensor.stride()),), (1,))
    return flat.view(_stored_type(description))


def allocate(description: dml.TensorDesc, device: str, axes: Sequence[int] | None = None) -> torch.Tensor:
    """With all bits set, so that an element left unwritten shows. A 4-bit tensor is flat, two to a byte."""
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
