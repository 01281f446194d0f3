"""The rules, field lists and lowering that the elementwise operators share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from anydml.core.enums import TensorDataType
from anydml.core.tensor import TensorDesc, packed_like, strides_of, to_data_type
from anydml.ir.expr import FLOAT64, Expr, cast, is_integer, multiply_add, number, where
from anydml.ir.program import Program
from anydml.schema import rules
from anydml.schema.arguments import broadcast_together
from anydml.schema.fields import Input, Kind, OptionalScaleBias, Output
from anydml.schema.operator import Application, Errors, Operator


class Elementwise(Operator):
    """An operator whose tensors all have the same sizes. `formula` takes one value from each input, in order."""

    formula: ClassVar[Callable[..., Expr]]

    own_types: ClassVar[tuple[str, ...]] = ()  # the tensors whose type need not be that of the others
    in_place_inputs: ClassVar[tuple[str, ...]] = ("InputTensor", "ATensor", "BTensor")  # as DirectML documents
    works_on_bits: ClassVar[bool] = False  # `formula` sees every type as unsigned integers

    def check(self, strict: bool) -> Errors:
        yield from rules.same_type(self, *(name for name in self.tensors() if name not in self.own_types))
        yield from rules.same_sizes(self, *self.tensors())

    def runs_in_place(self, output: str, input: str, strict: bool) -> bool:
        target, source = self.tensor(output), self.tensor(input)
        has_same_type = target is not None and source is not None and target.DataType == source.DataType
        return has_same_type and (input in self.in_place_inputs or not strict)

    def lower(self, p: Program) -> None:
        views = [p.view(tensor) for tensor in self.tensors().values()]
        *sources, target = [view.as_bits() if self.works_on_bits else view for view in views]
        with p.loop(target.sizes) as k:
            k.store(target, self.formula(*map(k.load, sources)))

    @classmethod
    def broadcasting(cls, inputs: list[TensorDesc], data_type: TensorDataType | str, **attributes: Any) -> Application:
        """Describes a call whose inputs broadcast together."""
        fields = [field for field in cls.fields() if field.is_tensor]
        inputs = broadcast_together(**{field.name: tensor for field, tensor in zip(fields, inputs, strict=False)})
        tensors = {
            field.argument: inputs[number] if field.kind is Kind.INPUT else result_like(inputs, data_type)
            for number, field in enumerate(fields)
        }
        return Application(cls.from_arguments(**tensors, **attributes))


def result_like(inputs: list[TensorDesc], data_type: TensorDataType | str) -> TensorDesc:
    """A packed output tensor, in the memory order of the input that is broadcast least."""

    def distinct_count(tensor: TensorDesc) -> int:
        return math.prod(size for size, stride in zip(tensor.Sizes, strides_of(tensor), strict=True) if stride)

    packed = packed_like(max(inputs, key=distinct_count))
    return TensorDesc(to_data_type(data_type, "data_type"), packed.Sizes, packed.Strides)


@dataclass(frozen=True, kw_only=True)
class Unary(Elementwise):
    InputTensor: Input
    OutputTensor: Output

    @classmethod
    def describe(cls, input: TensorDesc, **attributes: Any) -> Application:
        return cls.broadcasting([input], input.DataType, **attributes)


@dataclass(frozen=True, kw_only=True)
class Binary(Elementwise):
    ATensor: Input
    BTensor: Input
    OutputTensor: Output

    @classmethod
    def describe(cls, a: TensorDesc, b: TensorDesc, **attributes: Any) -> Application:
        return cls.broadcasting([a, b], a.DataType, **attributes)


@dataclass(frozen=True, kw_only=True)
class Scaled(Elementwise):
    """An operator that applies its `function` to x * Scale + Bias."""

    InputTensor: Input
    OutputTensor: Output
    ScaleBias: OptionalScaleBias = None

    def function(self, x: Expr) -> Expr:
        raise NotImplementedError

    def formula(self, x: Expr) -> Expr:
        estimate = scaled(x, self.ScaleBias)
        is_rounded = x.dtype.itemsize == 8 and estimate.dtype != x.dtype
        if not (is_rounded and self.ScaleBias and all(value % 1 == 0 for value in self.ScaleBias)):
            return self.function(estimate)
        # FLOAT64 cannot hold every 64-bit integer. So the result is worked out in integers, which wrap, and the
        # estimate only tells whether they did. If so, the two differ by a multiple of 2^64, which saturates.
        scale, bias = (number(value, x.dtype) for value in self.ScaleBias)
        exact = x * scale + bias
        excess = estimate - cast(exact, FLOAT64)
        return where(abs(excess) < 2.0**63, self.function(exact), cast(self.function(2 * excess), x.dtype))

    @classmethod
    def describe(
        cls, input: TensorDesc, *, scale_bias: tuple[float, float] | None = None, **attributes: Any
    ) -> Application:
        return cls.broadcasting([input], input.DataType, scale_bias=scale_bias, **attributes)


SCALED_INTEGERS = (
    "A ScaleBias of whole numbers is exact for integers, and any other is applied in FLOAT64. The result is truncated "
    "and saturated."
)


def scaled(x: Expr, scale_bias: tuple[float, float] | None) -> Expr:
    """Applies a ScaleBias, if there is one. Integers are scaled in FLOAT64."""
    if scale_bias is None or (is_integer(x.dtype) and scale_bias == (1, 0)):
        return x
    return multiply_add(cast(x, FLOAT64) if is_integer(x.dtype) else x, *scale_bias)
