"""An ONNX tensor while a model is converted: its values are either known, or an expression of the graph.

Unlike DirectML's tensors, it may be a scalar, hold booleans or be empty. An empty one is always known.

While a stage is recorded, sizes may be symbols. A small tensor that was computed from sizes then has `elements` in
place of a known array. A constant whose shape has a symbol is an expression of constants, which the setup computes.
"""

import bisect
import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from anydml import functions as dml
from anydml.core.arrays import Array
from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes, are_equal, packed_strides
from anydml.core.tensor import DType, expand_rank, strides_of
from anydml.graphs.expression import Expression
from anydml.graphs.numpy_views import parse_index, reshaped_sizes
from anydml.ir.expr import BOOL, FLOAT32
from anydml.onnx.evaluation.builder import current_builder
from anydml.onnx.evaluation.elements import MAX_ELEMENTS, Elements, folded, numbered, picked
from anydml.onnx.evaluation.folding import can_fold, can_fold_elements, divide, is_in_range
from anydml.onnx.evaluation.operand_checks import broadcast_shape, require_one_type
from anydml.onnx.model.types import FLOAT_TYPES, HALF_TYPES, stored_type
from anydml.symbolic import has_symbols, is_symbol, pinned

if TYPE_CHECKING:
    from anydml.onnx.model.structure import OnnxNode

Value: TypeAlias = "Tensor | list[Value] | None"  # a list is a sequence, and None an absent input or an empty optional
Operand: TypeAlias = "Tensor | float"


class Producer(NamedTuple):
    """The node that produced a tensor, and its inputs. Patterns are matched by following producers backwards."""

    node: "OnnxNode"
    inputs: Sequence[Any]


class Concatenation(NamedTuple):
    """The parts that a tensor was concatenated from. A slice that lies within one of them is taken from that part."""

    axis: int
    parts: Sequence["Tensor"]
    starts: Sequence[int]


class NeedsValue(Exception):
    """A converter needs the values of a tensor that depends on the data, so the graph must be cut and run."""

    def __init__(self, tensor: "Tensor") -> None:
        self.tensor = tensor


class Tensor:
    """A constant or a symbolic value. Its methods and operators have NumPy's meaning, but never change a type."""

    __array_ufunc__ = None  # so that NumPy leaves `np.float32(2) * tensor` to the tensor

    def __init__(self, shape: Sizes, dtype: DType, known: Array | None, expression: Expression | None) -> None:
        self.shape = shape
        self.dtype = dtype
        self._known = known
        self.elements: Elements | None = None  # in row-major order, if any of them is a symbol
        self.repeated: Tensor | None = None  # the scalar that fills a constant whose shape has a symbol
        self._expression = expression
        self.producer: Producer | None = None
        self.join: Concatenation | None = None
        self.decided: Tensor | None = None  # its values, where an earlier stage computed them for the current node

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    @property
    def known(self) -> Array | None:
        if self._known is None and self._expression is None and self.elements is None:
            self._known = np.empty(self.shape, self.dtype)  # only now, since this pins an empty tensor's other sizes
        return self._known

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype in FLOAT_TYPES

    @property
    def expression(self) -> Expression:
        """The tensor in the current graph, where a scalar has the shape (1,) and booleans are UINT8."""
        if self.known is not None:
            return current_builder().constant(self.known)
        if self._expression is None:
            assert self.elements is not None
            fills = [current_builder().fill(element, self.dtype) for element in self.elements]
            self._expression = (dml.join(fills, axis=0) if len(fills) > 1 else fills[0]).reshape(self.shape)
        return self._expression

    @property
    def is_constant(self) -> bool:
        """Whether the tensor is the same at every run, so that `read` causes no graph break."""
        if self._known is not None or self.elements is not None or self._expression is None:
            return True
        return current_builder().is_constant(self._expression)

    @property
    def is_fixed(self) -> bool:
        """Whether the tensor is a constant that depends on no symbol, so that `read` pins none."""
        if self._known is not None:
            return True
        if self.elements is not None or self._expression is None:
            return not has_symbols((self.elements, self.shape))
        return current_builder().is_fixed(self._expression)

    def become(self, values: "Tensor") -> None:
        """Takes the values of another tensor of the same shape."""
        self.shape, self._known, self.elements = values.shape, values.known, values.elements
        self._expression, self.repeated = values._expression, values.repeated

    def read(self) -> Array:
        """The values, for what must be settled before kernels are chosen, such as a shape.

        If they depend on the data, the graph is cut and run, and the converter is called again for each new value.
        """
        if self.known is not None:
            return self.known
        if self.elements is not None:
            self.become(constant(np.array(pinned(self.elements), self.dtype).reshape(self.shape)))
        elif self.repeated:
            self.become(constant(np.broadcast_to(self.repeated.read(), pinned(self.shape))))
        elif self.is_constant:
            self.become(constant(current_builder().evaluate(self.expression).view(self.dtype).reshape(self.shape)))
        else:
            return self._decision().read()
        return self.read()

    def read_elements(self) -> Elements:
        """As `read`, but gives Python numbers in row-major order, and leaves symbols as they are."""
        source = self if self.is_constant else self._decision()
        if source.elements is not None:
            return source.elements
        return tuple(source.read().ravel().tolist()) if source.size else ()

    def _decision(self) -> "Tensor":
        if self.decided is None:
            builder = current_builder()
            if builder.depth or not builder.decisions:
                raise NeedsValue(self)
            self.decided = builder.decisions.pop(0)
        return self.decided

    def item(self) -> Any:
        """Reads a tensor of one element as a Python number."""
        if self.size != 1:
            raise ValidationError("An input", verb="has shape", actual=self.shape, expected="one element")
        return self.read_elements()[0]

    def made_by(self, *types: str) -> Producer | None:
        return self.producer if self.producer and self.producer.node.type in types else None

    def reshape(self, shape: Sequence[int]) -> "Tensor":
        sizes = reshaped_sizes(self.shape, shape)
        if are_equal(sizes, self.shape):
            return self
        if 0 in sizes:
            return empty(sizes, self.dtype)
        if self.repeated:
            return self.repeated.broadcast_to(sizes)
        if self.elements is not None:
            return from_elements(self.elements, sizes, self.dtype)
        if self.known is not None:
            return constant(self.known.reshape(sizes))
        return computed(self.expression, sizes, self.dtype)

    def transpose(self, axes: Sequence[int]) -> "Tensor":
        if list(axes) == list(range(self.rank)):
            return self
        if not self.size:
            return empty([self.shape[axis] for axis in axes], self.dtype)
        if self.repeated:
            return self.repeated.broadcast_to([self.shape[axis] for axis in axes])
        if self.elements is not None:
            return self.rearranged(lambda numbers: numbers.transpose(axes))
        if self.known is not None:
            return constant(self.known.transpose(axes))
        return computed(self.expression.transpose(axes), dtype=self.dtype)

    def rearranged(self, move: Callable[[Array], Any]) -> "Tensor":
        """Applies a NumPy function that only moves elements to a tensor that has `elements`."""
        assert self.elements is not None
        numbers = move(numbered(self.shape))
        return from_elements(picked(self.elements, numbers), np.shape(numbers), self.dtype)

    def move_axis(self, source: int, target: int) -> "Tensor":
        axes = list(range(self.rank))
        axes.insert(target % self.rank, axes.pop(source))
        return self.transpose(axes)

    def __getitem__(self, key: Any) -> "Tensor":
        """NumPy's basic indexing, by numbers, slices, None and an ellipsis."""
        if self._known is not None and not has_symbols(key):
            return constant(self._known[key])
        if self.elements is not None:
            return self.rearranged(lambda numbers: numbers[key])
        _, shape = parse_index(key, self.shape, may_be_empty=True)
        if 0 in shape:
            return empty(shape, self.dtype)
        if self.repeated:
            return self.repeated.broadcast_to(shape)
        if self.join and (inner := self._slice_of_part(self.join, key)):
            return inner.reshape(shape)
        return computed(self.expression[key] if self.shape else self.expression, shape, self.dtype)

    def _slice_of_part(self, join: Concatenation, key: Any) -> "Tensor | None":
        ranges, _ = parse_index(key, self.shape)
        along = ranges[join.axis]
        first, last = (bisect.bisect_right(join.starts, end) - 1 for end in (along.start, along.last))
        if first != last:
            return None
        ranges[join.axis] = along._replace(start=along.start - join.starts[first])
        part = join.parts[first]
        if ranges == [(0, size, 1) for size in part.shape]:
            return part
        return part[tuple(slice(r.start, r.last + r.step if r.last + r.step >= 0 else None, r.step) for r in ranges)]

    def along(self, axis: int, key: int | slice) -> "Tensor":
        return self[(*[slice(None)] * (axis % self.rank), key)]

    def broadcast_to(self, shape: Sequence[int]) -> "Tensor":
        sizes = tuple(shape)
        if broadcast_shape(self.shape, sizes) != sizes:
            raise ValidationError(
                "An input", verb="has shape", actual=self.shape, expected=f"one that broadcasts to {sizes}"
            )
        if 0 in sizes:
            return empty(sizes, self.dtype)
        if math.prod(sizes) == self.size:
            return self.reshape(sizes)
        if self.elements is not None and not has_symbols(sizes) and math.prod(sizes) <= MAX_ELEMENTS:
            return self.rearranged(lambda numbers: np.broadcast_to(numbers, sizes))
        if self.known is not None and not has_symbols(sizes):
            return constant(np.broadcast_to(self.known, sizes))
        strides = strides_of(expand_rank(self.expression.tensor, len(sizes)))
        result = computed(self.expression.reinterpret(sizes, strides), dtype=self.dtype)
        result.repeated = self.only_value()
        return result

    def only_value(self) -> "Tensor | None":
        """The scalar that is every element of a constant, if that is known from how the constant was made."""
        if self._known is not None:
            is_uniform = self.size and all(
                size == 1 or not step for size, step in zip(self.shape, self._known.strides, strict=True)
            )
            return self[(0,) * self.rank] if is_uniform else None
        if self.elements is not None and all(element is self.elements[0] for element in self.elements):
            return self[(0,) * self.rank]
        return self.repeated

    def astype(self, dtype: DTypeLike) -> "Tensor":
        target = np.dtype(dtype)
        if target == self.dtype:
            return self
        if target == BOOL:
            return ~self.equals(0)
        # NumPy leaves a float beyond an integer's range undefined, where the kernels saturate.
        is_plain = not self.is_float or target in FLOAT_TYPES or is_in_range(self, target)
        return elementwise(
            lambda x: dml.cast(x, data_type=stored_type(target).name),
            self,
            fold=np.asarray if is_plain else None,
            dtype=target,
        )

    def widened(self) -> "Tensor":
        """Half precision as float32, so that an operator which is composed of several rounds only once."""
        return self.astype(FLOAT32) if self.dtype in HALF_TYPES else self

    def packed(self) -> Expression:
        """An expression that lies in row-major order without gaps."""
        tensor = self.expression.tensor
        steps = zip(tensor.Sizes, strides_of(tensor), packed_strides(tensor.Sizes), strict=True)
        if all(size == 1 or stride == packed for size, stride, packed in steps):
            return self.expression
        copy: Expression = dml.element_wise_identity(self.expression)
        return copy

    def __add__(self, other: Operand) -> "Tensor":
        return _binary(operator.add, self, other)

    def __radd__(self, other: float) -> "Tensor":
        return _binary(operator.add, other, self)

    def __sub__(self, other: Operand) -> "Tensor":
        return _binary(operator.sub, self, other)

    def __rsub__(self, other: float) -> "Tensor":
        return _binary(operator.sub, other, self)

    def __mul__(self, other: Operand) -> "Tensor":
        return _binary(operator.mul, self, other)

    def __rmul__(self, other: float) -> "Tensor":
        return _binary(operator.mul, other, self)

    def __truediv__(self, other: Operand) -> "Tensor":
        """A quotient of integers is truncated, as in ONNX."""
        return _binary(operator.truediv, self, other, fold=divide)

    def __rtruediv__(self, other: float) -> "Tensor":
        return _binary(operator.truediv, other, self, fold=divide)

    def __neg__(self) -> "Tensor":
        return elementwise(operator.neg, self, fold=operator.neg)

    def __abs__(self) -> "Tensor":
        return self if self.dtype.kind == "u" else elementwise(abs, self, fold=abs)

    def __lt__(self, other: Operand) -> "Tensor":
        return _binary(operator.lt, self, other, dtype=BOOL)

    def __le__(self, other: Operand) -> "Tensor":
        return _binary(operator.le, self, other, dtype=BOOL)

    def __gt__(self, other: Operand) -> "Tensor":
        return _binary(operator.gt, self, other, dtype=BOOL)

    def __ge__(self, other: Operand) -> "Tensor":
        return _binary(operator.ge, self, other, dtype=BOOL)

    def equals(self, other: Operand) -> "Tensor":
        """Elementwise equality. `==` compares identities, so that tensors can be keys."""
        return _binary(operator.eq, self, other, dtype=BOOL)

    def __and__(self, other: "Tensor") -> "Tensor":
        kernel = dml.element_wise_logical_and if self.dtype == BOOL else dml.element_wise_bit_and
        return _binary(kernel, self, other, fold=operator.and_)

    def __or__(self, other: "Tensor") -> "Tensor":
        kernel = dml.element_wise_logical_or if self.dtype == BOOL else dml.element_wise_bit_or
        return _binary(kernel, self, other, fold=operator.or_)

    def __xor__(self, other: "Tensor") -> "Tensor":
        kernel = dml.element_wise_logical_xor if self.dtype == BOOL else dml.element_wise_bit_xor
        return _binary(kernel, self, other, fold=operator.xor)

    def __invert__(self) -> "Tensor":
        kernel = dml.element_wise_logical_not if self.dtype == BOOL else dml.element_wise_bit_not
        return elementwise(kernel, self, fold=operator.invert)


def constant(values: Any, dtype: DTypeLike | None = None) -> Tensor:
    array = np.asarray(values, dtype)
    return Tensor(array.shape, array.dtype, array, None)


def from_elements(elements: Sequence[Any], shape: Sequence[int], dtype: DType) -> Tensor:
    """A constant from numbers in row-major order, which the type holds exactly. Any of them may be symbols."""
    if not any(map(is_symbol, elements)):
        return constant(np.array(elements, dtype).reshape(shape))
    tensor = Tensor(pinned(tuple(shape)), dtype, None, None)
    tensor.elements = tuple(elements)
    return tensor


def full(shape: Sequence[int], value: Any, dtype: DTypeLike) -> Tensor:
    """A tensor of one repeated value, which takes no memory whatever its size."""
    if has_symbols((tuple(shape), value)) and all(size >= 0 for size in shape):
        element = folded(np.asarray, np.dtype(dtype), value, None) if is_symbol(value) else value
        return from_elements((element,), (), np.dtype(dtype)).broadcast_to(shape)
    return constant(np.broadcast_to(np.asarray(value, dtype), tuple(shape)))


def empty(shape: Sequence[int], dtype: DTypeLike) -> Tensor:
    """A tensor without elements. The shape must contain a 0."""
    if has_symbols(tuple(shape)) and 0 in shape and all(size >= 0 for size in shape):
        return Tensor(tuple(shape), np.dtype(dtype), None, None)
    return constant(np.empty(shape, dtype))


def computed(expression: Expression, shape: Sequence[int] | None = None, dtype: DType | None = None) -> Tensor:
    """Wraps an expression. `shape` reshapes it, and `dtype` gives the ONNX type that its bytes stand for."""
    sizes = expression.shape if shape is None else tuple(shape)
    if not are_equal(sizes or (1,), expression.shape):
        expression = expression.reshape(sizes)
    return Tensor(sizes, expression.dtype if dtype is None else dtype, None, expression)


def elementwise(
    kernel: Callable[..., Any],
    *operands: Operand,
    fold: Callable[..., Any] | None = None,
    dtype: DType | None = None,
    **attributes: Any,
) -> Tensor:
    """Applies one of anydml's functions to operands that broadcast. Only Python's operators take plain numbers.

    `fold` does the same in NumPy, for known operands, and must give the same bits. The result has the first tensor's
    type unless `dtype` is given.
    """
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    shape = broadcast_shape(*(tensor.shape for tensor in tensors))
    dtype = tensors[0].dtype if dtype is None else dtype
    if 0 in shape:
        return empty(shape, dtype)
    if any(map(is_symbol, operands)):
        number_type = tensors[0].dtype
        operands = tuple(_as_scalar(operand, number_type) if is_symbol(operand) else operand for operand in operands)
        tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    if fold and can_fold(tensors, math.prod(shape)):
        with np.errstate(all="ignore"):
            return constant(np.asarray(fold(*map(_for_folding, operands))).astype(dtype, copy=False))
    if fold and can_fold_elements(tensors, math.prod(shape)):
        return _fold_elements(fold, operands, shape, dtype)
    if fold and any(tensor.repeated for tensor in tensors) and all(tensor.only_value() for tensor in tensors):
        scalars: list[Any] = [operand.only_value() if isinstance(operand, Tensor) else operand for operand in operands]
        return elementwise(kernel, *scalars, fold=fold, dtype=dtype, **attributes).broadcast_to(shape)
    expressions = (operand.expression if isinstance(operand, Tensor) else operand for operand in operands)
    return computed(kernel(*expressions, **attributes), shape, dtype)


def _as_scalar(symbol: Any, dtype: DType) -> "Tensor | float":
    """A symbol as an operand. One that the type cannot hold is pinned, and is then treated as any other number."""
    element = folded(np.asarray, dtype, symbol, None)
    return from_elements((element,), (), dtype) if element == symbol else pinned(symbol)


def _fold_elements(fold: Callable[..., Any], operands: Sequence[Operand], shape: Sizes, dtype: DType) -> Tensor:
    columns: list[Sequence[Any]] = []
    count = math.prod(shape)
    for operand in operands:
        if isinstance(operand, Tensor):
            columns += operand.broadcast_to(shape).read_elements(), [operand.dtype] * count
        else:
            columns += [operand] * count, [None] * count
    rows = list(zip(*columns, strict=True))
    if fold is np.where:  # A choice keeps its operands' own symbols, and leaves plain numbers plain.
        return from_elements([a if condition else b for condition, _, a, _, b, _ in rows], shape, dtype)
    return from_elements([folded(fold, dtype, *row) for row in rows], shape, dtype)


def _for_folding(operand: Operand) -> Any:
    """An operand's values, with half precision widened to float32 as in the kernels."""
    if not isinstance(operand, Tensor):
        return operand
    return operand.read().astype(FLOAT32) if operand.dtype in HALF_TYPES else operand.read()


def _binary(
    kernel: Callable[..., Any],
    a: Operand,
    b: Operand,
    fold: Callable[..., Any] | None = None,
    dtype: DType | None = None,
) -> Tensor:
    require_one_type(*(operand for operand in (a, b) if isinstance(operand, Tensor)))
    return elementwise(kernel, a, b, fold=fold or kernel, dtype=dtype)
