"""`Expression`: the symbolic tensor that stands for an array while a graph is built."""

import functools
import itertools
import math
import numbers
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from anydml import ops
from anydml.core.enums import TensorDataType
from anydml.core.exceptions import ValidationError, raise_first
from anydml.core.layout import Sizes
from anydml.core.stored import Stored
from anydml.core.tensor import NUMPY_TYPES, DType, TensorDesc, strides_of
from anydml.graphs.edges import check_fits_edge
from anydml.graphs.network import Edge
from anydml.graphs.numpy_views import parse_index, reshaped_sizes, reshaped_strides
from anydml.ir.expr import FLOAT32, FLOAT64
from anydml.schema.arguments import to_axes
from anydml.schema.validation import check_tensor

if TYPE_CHECKING:
    from anydml.graphs.builder import Graph


def _arithmetic(operator: str, *, reflected: bool = False) -> Callable[..., "Expression"]:
    def apply(self: "Expression", *others: Any) -> "Expression":
        return self.calculate(functools.partial(self._apply, operator), others, reflected)

    return apply


def _comparison(operator: str) -> Callable[["Expression", Any], "Expression"]:
    return lambda self, other: self._apply(operator, *self._operands([other]))


def _holds(dtype: DType, number: Any) -> bool:
    """Whether a float type changes the number by no more than ordinary rounding, and a whole number not at all."""
    if abs(number) == math.inf or number != number:
        return True
    limits = ml_dtypes.finfo(dtype)
    if abs(number) > float(limits.max):
        return False
    is_whole = isinstance(number, numbers.Integral) or (number == int(number) and abs(number) < 2**53)
    is_exact = float(np.array(float(number)).astype(dtype)) == number
    return is_exact or (not is_whole and abs(number) >= float(limits.smallest_normal))


class Expression(Stored):
    """A tensor over the bytes of an input, a constant or a node's output. Only a `Graph` makes them.

    In arithmetic and comparisons the other operand may be an expression, an array or a number. Comparisons give UINT8.
    Reshaping, transposing and indexing have NumPy's meaning, but a single element has the shape (1,).
    """

    __array_ufunc__ = None  # so that NumPy leaves `array + expression` to the expression

    def __init__(self, graph: "Graph", edge: Edge, tensor: TensorDesc, nbytes: int) -> None:
        self._graph = graph
        self._edge = edge
        self._tensor = tensor
        self._nbytes = nbytes

    @property
    def graph(self) -> "Graph":
        return self._graph

    @property
    def edge(self) -> Edge:
        """For anydml's own use: the edge whose bytes the expression reads."""
        return self._edge

    @property
    def edge_bytes(self) -> int:
        return self._nbytes

    @property
    def tensor(self) -> TensorDesc:
        return self._tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return self._tensor.Sizes

    @property
    def dtype(self) -> DType:
        return NUMPY_TYPES[self._tensor.DataType]

    def reinterpret(
        self,
        sizes: Sequence[int],
        strides: Sequence[int] | None = None,
        data_type: TensorDataType | DTypeLike | None = None,
    ) -> "Expression":
        """The same bytes as another tensor. The strides count from the first byte, whatever this expression's are."""
        tensor = TensorDesc(self._tensor.DataType if data_type is None else data_type, sizes, strides)
        raise_first(check_tensor("The reinterpretation", tensor))
        self.require_fits("The reinterpretation", tensor)
        return Expression(self._graph, self._edge, tensor, self._nbytes)

    def reshape(self, *shape: int | Sequence[int]) -> "Expression":
        """The same elements in row-major order, with other sizes. One of them may be -1."""
        sizes = reshaped_sizes(self.shape, _unwrapped(shape)) or (1,)
        if self._tensor.Strides is None:
            return self.reinterpret(sizes)
        if (strides := reshaped_strides(self._tensor, sizes)) is not None:
            return self.reinterpret(sizes, strides)
        return self._apply("ElementWiseIdentity", self).reinterpret(sizes)

    def transpose(self, *axes: int | Sequence[int] | None) -> "Expression":
        """The axes in the given order, and by default in reverse."""
        rank = len(self.shape)
        given = _unwrapped(axes)
        order = to_axes(given, rank) if given else range(rank)[::-1]
        if sorted(order) != list(range(rank)):
            raise ValidationError("axes", actual=given, expected=f"each of the {rank} axes once")
        strides = strides_of(self._tensor)
        return self.reinterpret([self.shape[axis] for axis in order], [strides[axis] for axis in order])

    @property
    def T(self) -> "Expression":
        return self.transpose()

    def __getitem__(self, key: Any) -> "Expression":
        """Takes numbers, slices, None and an ellipsis."""
        ranges, sizes = parse_index(key, self.shape)
        if all(picked.start == 0 for picked in ranges):
            steps = [stride * abs(picked.step) for stride, picked in zip(strides_of(self._tensor), ranges, strict=True)]
            return self.reinterpret([picked.length for picked in ranges], steps).reshape(sizes)
        # DirectML's tensors have no offset and no negative stride, so this is a copy until the compiler removes it.
        window = {
            "input_window_offsets": [picked.start if picked.step > 0 else picked.last for picked in ranges],
            "input_window_sizes": [(picked.length - 1) * abs(picked.step) + 1 for picked in ranges],
            "input_window_strides": [picked.step for picked in ranges],
        }
        return self._apply("Slice1", self, **window).reshape(sizes)

    def __iter__(self) -> Iterator["Expression"]:
        return (self[row] for row in range(self.shape[0]))

    def _apply(self, operator: str, *operands: Any, **attributes: Any) -> "Expression":
        """Adds a node. The operator is given by name, since its module is imported only when it is used."""
        kind = getattr(ops, operator)
        inputs = dict(itertools.zip_longest(kind.tensor_names()[0], operands))
        (result,) = self._graph.apply(kind, inputs, None, attributes)
        assert result is not None
        return result

    def calculate(self, function: Callable[..., "Expression"], others: Sequence[Any], reflected: bool) -> "Expression":
        """For anydml's own use: applies an arithmetic function, and casts back if a number widened the operands."""
        operands = self._operands(others)
        result = function(*(operands[::-1] if reflected else operands))
        return result if operands[0] is self else result._cast(self.dtype)

    def _cast(self, dtype: DType) -> "Expression":
        return self if dtype == self.dtype else self._apply("Cast", self, data_type=dtype)

    def require_fits(self, name: str, tensor: TensorDesc) -> None:
        """For anydml's own use: raises if the tensor would read past the end of this expression's edge."""
        raise_first(check_fits_edge(name, tensor, self._nbytes, f'"{self._edge.name}"'))

    def _operands(self, others: Sequence[Any]) -> list[Any]:
        """This expression and the others. The expression is cast to a wider type if its own cannot hold a number."""
        if not others or not isinstance(others[0], numbers.Real | ml_dtypes.bfloat16):
            return [self, *others]
        number = others[0].item() if isinstance(others[0], np.generic) else others[0]
        dtype = self._type_that_holds(number)
        return [self._cast(dtype), np.array([number], dtype)]

    def _type_that_holds(self, number: Any) -> DType:
        if self._tensor.DataType.name.startswith(("INT", "UINT")):
            limits = ml_dtypes.iinfo(self.dtype)
            if limits.min <= number <= limits.max and number == int(number):
                return self.dtype
            expected = f"a whole number in the range of {self._tensor.DataType.name}"
            raise ValidationError(
                "The number", actual=number, expected=expected, why="Types are never converted silently."
            )
        for dtype in self.dtype, FLOAT32, FLOAT64:
            if dtype.itemsize >= self.dtype.itemsize and _holds(dtype, number):
                return dtype
        if isinstance(number, numbers.Integral) or abs(number) > sys.float_info.max:
            why = "Write it as a float to take the nearest."
            raise ValidationError("The number", actual=number, expected="one that FLOAT64 can hold", why=why)
        return FLOAT64

    __add__ = _arithmetic("ElementWiseAdd")
    __radd__ = _arithmetic("ElementWiseAdd", reflected=True)
    __sub__ = _arithmetic("ElementWiseSubtract")
    __rsub__ = _arithmetic("ElementWiseSubtract", reflected=True)
    __mul__ = _arithmetic("ElementWiseMultiply")
    __rmul__ = _arithmetic("ElementWiseMultiply", reflected=True)
    __truediv__ = _arithmetic("ElementWiseDivide")
    __rtruediv__ = _arithmetic("ElementWiseDivide", reflected=True)
    __pow__ = _arithmetic("ElementWisePow")
    __rpow__ = _arithmetic("ElementWisePow", reflected=True)
    __matmul__ = _arithmetic("Gemm")
    __rmatmul__ = _arithmetic("Gemm", reflected=True)
    __neg__ = _arithmetic("ElementWiseNegate")
    __abs__ = _arithmetic("ElementWiseAbs")

    __lt__ = _comparison("ElementWiseLogicalLessThan")
    __le__ = _comparison("ElementWiseLogicalLessThanOrEqual")
    __gt__ = _comparison("ElementWiseLogicalGreaterThan")
    __ge__ = _comparison("ElementWiseLogicalGreaterThanOrEqual")
    __hash__ = object.__hash__  # as a PyTorch tensor's, so that an expression can be a key

    def __eq__(self, other: Any) -> "Expression":  # type: ignore[override]
        if other is None or isinstance(other, str):
            return NotImplemented
        return self._apply("ElementWiseLogicalEquals", *self._operands([other]))

    def __ne__(self, other: Any) -> "Expression":  # type: ignore[override]
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else self._apply("ElementWiseLogicalNot", equal)

    def __bool__(self) -> NoReturn:
        raise TypeError("An expression has no value until its graph runs: use element_wise_if().")

    def __repr__(self) -> str:
        return f"<expression {self._edge.name!r}: {self._tensor}>"


def _unwrapped(arguments: tuple[Any, ...]) -> Sizes:
    """NumPy's methods take their numbers one by one, or in one sequence."""
    if len(arguments) != 1 or isinstance(arguments[0], numbers.Number):
        return arguments
    return () if arguments[0] is None else tuple(arguments[0])
