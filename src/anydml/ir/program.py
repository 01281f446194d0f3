"""A program is a list of primitives. An operator's `lower` adds to one."""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from anydml.core.enums import ExecutionFlags
from anydml.core.layout import Sizes, packed_strides
from anydml.core.tensor import NUMPY_TYPES, DType, TensorDesc, byte_extent, strides_of
from anydml.ir.attention import Attention
from anydml.ir.convolution import Convolution
from anydml.ir.epilogue import Epilogue
from anydml.ir.loop import Loop, Store, copy_loop
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.matmul import Matmul
from anydml.ir.recurrent import Cell, Output, Product, Recurrent, State
from anydml.ir.scan_sort import Scan, Sort
from anydml.ir.taps import Taps
from anydml.ir.view import Buffer, Role, View
from anydml.symbolic import opaque_result

Primitive: TypeAlias = Loop | Scan | Sort | Taps | Matmul | Convolution | Attention | Recurrent

Part = TypeVar("Part")

_HOLDS_VIEWS = Primitive | Store | Epilogue | Cell | Product | State | Output


def with_views(part: Part, change: Callable[[View], View]) -> Part:
    """A primitive, or a part of one, with each of its views passed through `change`."""
    old: Any = part
    if isinstance(old, View):
        new: Any = change(old)
    elif type(old) is tuple:
        new = tuple(with_views(item, change) for item in old)
    elif isinstance(old, _HOLDS_VIEWS):
        new = type(old)(*(with_views(getattr(old, field.name), change) for field in dataclasses.fields(old)))
    else:
        new = old
    return cast(Part, new)


class Program:
    def __init__(
        self, inputs: Mapping[str, TensorDesc], outputs: Mapping[str, TensorDesc], partly_written: Collection[str] = ()
    ) -> None:
        """Each tensor gets a buffer of its own. `view` tells them apart by identity, so none may be given twice."""
        self.primitives: list[Primitive] = []
        self.views: dict[str, View] = {}
        self.constants: dict[Buffer, NDArray[Any]] = {}
        self._described: dict[int, tuple[TensorDesc, View]] = {}
        for role, tensors in (Role.INPUT, inputs), (Role.OUTPUT, outputs):
            for name, tensor in tensors.items():
                buffer = Buffer(name, role, byte_extent(tensor), name in partly_written)
                self.views[name] = View(buffer, NUMPY_TYPES[tensor.DataType], tensor.Sizes, strides_of(tensor))
                self._described[id(tensor)] = tensor, self.views[name]

    def view(self, tensor: TensorDesc | View) -> View:
        return tensor if isinstance(tensor, View) else self._described[id(tensor)][1]

    def describe(self, view: View) -> TensorDesc:
        """A tensor that stands for the view, in an operator that is a part of this program."""
        tensor = TensorDesc(view.dtype, view.sizes)
        self._described[id(tensor)] = tensor, view
        return tensor

    def optional_view(self, tensor: TensorDesc | None) -> View | None:
        return None if tensor is None else self.view(tensor)

    def constant(self, name: str, values: NDArray[Any]) -> View:
        """Packed values that kernels read as they run."""
        buffer = Buffer(name, Role.INPUT, values.nbytes)
        self.constants[buffer] = values
        return View(buffer, values.dtype, values.shape, packed_strides(values.shape))

    def numbers(self, name: str, values: Sequence[float], dtype: DType) -> View:
        """A constant vector of numbers that may be symbols."""
        buffer = Buffer(name, Role.INPUT, len(values) * dtype.itemsize)
        self.constants[buffer] = _array_of(values, dtype)
        return View(buffer, dtype, (len(values),), (1,))

    def add(self, primitive: Primitive) -> None:
        self.primitives.append(primitive)

    def permitted(self, flags: ExecutionFlags) -> "Program":
        """Marks the primitives that a flag concerns, so that it is in the key of all that is cached for them."""
        if ExecutionFlags.ALLOW_HALF_PRECISION_COMPUTATION in flags:
            self.primitives = [
                dataclasses.replace(each, allows_half_precision=True) if isinstance(each, Recurrent) else each
                for each in self.primitives
            ]
        return self

    def copy(self, source: TensorDesc | View, target: TensorDesc | View) -> None:
        """Adds a copy, in which the source is broadcast from its axes of size 1."""
        self.add(copy_loop(self.view(source).broadcast(self.view(target).sizes), self.view(target)))

    @contextmanager
    def loop(self, sizes: Sizes, reduce: Sequence[int] = ()) -> Iterator[LoopBuilder]:
        """Adds the loop that the body of the `with` statement builds."""
        builder = LoopBuilder(sizes, reduce, view_of=self.view)
        yield builder
        self.add(builder.build())


@opaque_result
def _array_of(values: Sequence[float], dtype: DType) -> NDArray[Any]:
    return np.array(values, dtype)
