"""Expressions, which wrap anydml's, and the small classes that go in and out of the functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import anydml as dml
from anydml.binding.plain_arrays import require_plain
from anydml.core.exceptions import ValidationError
from anydml.core.values import is_whole_number
from anydml.pydirectml.enums import KINDS, OperatorType
from anydml.pydirectml.tensors import TensorDesc
from anydml.schema.fields import Kind
from anydml.schema.operator import Operator

if TYPE_CHECKING:
    from anydml.graphs.expression import Expression as Inner


def _arithmetic(function: Callable[[Any, Any], Any]) -> tuple[Any, Any, Any]:
    """The methods for `a + b`, `b + a` and `a += b`. As in PyDirectML, the last changes the expression object."""

    def forward(self: "Expression", other: Any) -> "Expression":
        return wrap(unwrap(self, "a").calculate(function, [_operand(other, "b")], reflected=False))

    def reflected(self: "Expression", other: Any) -> "Expression":
        return wrap(unwrap(self, "b").calculate(function, [_operand(other, "a")], reflected=True))

    def in_place(self: "Expression", other: Any) -> "Expression":
        vars(self).update(vars(forward(self, other)))
        return self

    return forward, reflected, in_place


def _operand(value: Any, name: str) -> Any:
    if isinstance(value, Expression):
        return unwrap(value, name)
    require_plain(value, name)
    return int(value) if is_whole_number(value) and abs(int(value)) < 2**64 else float(value)


class Expression:
    """A tensor of a graph. One that is made without arguments is empty, as is an output that was not asked for."""

    __array_ufunc__ = None  # so that NumPy leaves `np.float32(2) * expression` to the expression

    def __init__(self) -> None:
        self._inner: Inner | None = None
        self._source: Inner | None = None  # before any reinterpretation
        self._tensor: dml.TensorDesc | None = None

    def _reinterpreted(self, tensor: dml.TensorDesc) -> Self:
        """Reinterprets the bytes. `_tensor` keeps the flags and the total size, which anydml's expression drops."""
        other = type(self)()
        other._inner = unwrap(self, "input").reinterpret(tensor.Sizes, tensor.Strides, tensor.DataType)
        other._source = self._source
        other._tensor = tensor
        return other

    def get_output_desc(self) -> TensorDesc:
        return TensorDesc._of(tensor_of(self, "The expression"))

    __add__, __radd__, __iadd__ = _arithmetic(dml.element_wise_add)
    __sub__, __rsub__, __isub__ = _arithmetic(dml.element_wise_subtract)
    __mul__, __rmul__, __imul__ = _arithmetic(dml.element_wise_multiply)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(dml.element_wise_divide)
    __mod__, __rmod__, __imod__ = _arithmetic(dml.element_wise_modulus_truncate)

    def __neg__(self) -> "Expression":
        return wrap(-unwrap(self, "input"))


def wrap(inner: "Inner | None") -> Expression:
    expression = Expression()
    if inner is not None:
        expression._inner = inner
        expression._source = inner
        expression._tensor = inner.tensor
    return expression


def unwrap(expression: Expression, name: str) -> "Inner":
    if not isinstance(expression, Expression):
        raise ValidationError(name, verb="is a", actual=type(expression).__name__, expected="an Expression")
    if expression._inner is None:
        why = "An output that was not asked for is empty, such as max_pooling's indices without output_indices."
        raise ValidationError(name, actual="an empty Expression", expected="one of a graph", why=why)
    return expression._inner


def tensor_of(expression: Expression, name: str) -> dml.TensorDesc:
    inner = unwrap(expression, name)
    return expression._tensor or inner.tensor


class FusedActivation:
    """The parameters are the activation's first two, such as Alpha and Beta. They are 0 unless they are given."""

    def __init__(self, activation: Any, param_1: float = 0, param_2: float = 0) -> None:
        self._desc: Operator | None = None
        if activation != OperatorType.INVALID:
            kind = KINDS.get(activation)
            fields = [field for field in kind.fields() if not field.is_tensor] if kind else []
            if not (kind and kind.can_be_nested() and all(field.kind is Kind.FLOAT for field in fields)):
                actual = kind.type_name if kind else repr(activation)
                raise ValidationError(
                    "activation", actual=actual, expected="an activation that can be fused", operator="FusedActivation"
                )
            self._desc = kind(**{field.name: value for field, value in zip(fields, (param_1, param_2), strict=False)})


@dataclass
class Size2D:
    width: int
    height: int


@dataclass
class MaxPoolingOutputs:
    values: Expression
    indices: Expression


@dataclass
class GRUOutputs:
    sequence: Expression
    single: Expression
