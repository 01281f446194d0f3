"""What stands for an array while a graph is built."""

import itertools
import numbers
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from anydml import ops
from anydml.core.enums import TensorDataType
from anydml.core.errors import ValidationError
from anydml.core.tensor import NUMPY_TYPES, DType, TensorDesc, byte_extent
from anydml.graphs.network import Edge
from anydml.ops.validation import check_alone

if TYPE_CHECKING:
    from anydml.runtime.graph import Graph


def _arithmetic(operator: str, reflected: bool = False) -> Callable[..., "Expression"]:
    """The operator is named, since its family is imported only when it is used."""

    def apply(self: "Expression", *others: Any) -> "Expression":
        kind = getattr(ops, operator)
        operands = [self, *(self._number(other) if isinstance(other, numbers.Real) else other for other in others)]
        inputs = itertools.zip_longest(kind.tensor_names()[0], operands[::-1] if reflected else operands)
        (result,) = self._graph._apply(kind, dict(inputs), None, {})
        assert result is not None
        return result

    return apply


class Expression:
    """A tensor over the bytes of an input, a constant or a node's output. Only a `Graph` makes them.

    In arithmetic the other operand may be an expression, an array or a number, which takes the expression's type.
    """

    __array_ufunc__ = None  # so that NumPy leaves `array + expression` to the expression

    def __init__(self, graph: "Graph", edge: Edge, tensor: TensorDesc, nbytes: int) -> None:
        self._graph, self._edge, self._tensor, self._nbytes = graph, edge, tensor, nbytes

    @property
    def graph(self) -> "Graph":
        return self._graph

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
        for finding in check_alone("The reinterpretation", tensor):
            raise finding
        self._require_room("The reinterpretation", tensor)
        return Expression(self._graph, self._edge, tensor, self._nbytes)

    def _require_room(self, name: str, tensor: TensorDesc) -> None:
        if byte_extent(tensor) > self._nbytes:
            why = f'That is the size of "{self._edge.name}", which it reads.'
            raise ValidationError(None, name, byte_extent(tensor), f"at most {self._nbytes}", "has byte size", why)

    def _number(self, value: Any) -> Any:
        limits = np.iinfo(self.dtype) if self.dtype.kind in "iu" else None
        if limits and not (limits.min <= value <= limits.max and value == int(value)):
            expected = f"a whole number in the range of {self._tensor.DataType.name}"
            raise ValidationError(None, "The number", value, expected, why="Types are never converted silently.")
        with np.errstate(over="ignore"):
            return np.array([value], self.dtype)

    __add__, __radd__ = _arithmetic("ElementWiseAdd"), _arithmetic("ElementWiseAdd", True)
    __sub__, __rsub__ = _arithmetic("ElementWiseSubtract"), _arithmetic("ElementWiseSubtract", True)
    __mul__, __rmul__ = _arithmetic("ElementWiseMultiply"), _arithmetic("ElementWiseMultiply", True)
    __truediv__, __rtruediv__ = _arithmetic("ElementWiseDivide"), _arithmetic("ElementWiseDivide", True)
    __pow__, __rpow__ = _arithmetic("ElementWisePow"), _arithmetic("ElementWisePow", True)
    __matmul__, __rmatmul__ = _arithmetic("Gemm"), _arithmetic("Gemm", True)
    __neg__, __abs__ = _arithmetic("ElementWiseNegate"), _arithmetic("ElementWiseAbs")

    def __bool__(self) -> NoReturn:
        raise TypeError("An expression has no value until its graph runs: use element_wise_if().")

    def __repr__(self) -> str:
        return f"<expression {self._edge.name!r}: {self._tensor}>"
