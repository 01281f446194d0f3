"""What the operator functions do: describe the arrays, compile once for each kind of call, and dispatch."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from anydml.core.errors import ValidationError
from anydml.core.layout import Sizes
from anydml.core.tensor import TensorDesc, spread
from anydml.ir.plan import Array
from anydml.ops.fields import Kind
from anydml.ops.operator import Operator
from anydml.runtime.arrays import allocator, converter_to_kind_of, describe_array, is_describable, to_numpy
from anydml.runtime.binding import OverlapRules, require_writable, without_leading_ones
from anydml.runtime.device import Device

# A NumPy array, or anything with DLPack or the buffer protocol. No static type covers those.
AnyArray: TypeAlias = Any

MAX_REMEMBERED = 1024

_remembered: dict[Hashable, "_Prepared"] = {}


def call(kind: type[Operator], inputs: Sequence[AnyArray], out: Any, **attributes: Any) -> list[AnyArray]:
    """Returns every output. `out` is None, an array, or a tuple with an array or None for each output."""
    try:
        if out is None:
            for array in inputs:
                if type(array) is not np.ndarray and array is not None:
                    break
            else:
                prepared = _remembered.get(_key(kind, inputs, attributes))
                if prepared is not None:
                    return prepared.run_allocating(inputs)
        return _call_in_general(kind, inputs, out, attributes)
    except ValidationError as error:
        raise error.within(kind.type_name) from None


def _key(kind: type[Operator], arrays: Sequence[Array | None], attributes: Mapping[str, Any]) -> Hashable:
    key: list[Hashable] = [kind]
    for array in arrays:
        key += (None,) if array is None else (array.dtype, array.shape, array.strides)
    for value in attributes.values():
        key.append(value if type(value) is float and value else _freeze(value))
    return tuple(key)


def _freeze(value: Any) -> Any:
    """Equal only for values that mean the same, which 0.0 and -0.0, or 1 and True, do not."""
    if isinstance(value, np.ndarray):
        return value.ndim, _freeze(value.ravel().tolist())
    if isinstance(value, list | tuple):
        return tuple(map(_freeze, value))
    return type(value), value if isinstance(value, str | int | None) else repr(value)


def _call_in_general(kind: type[Operator], inputs: Sequence[Any], out: Any, attributes: dict[str, Any]) -> list[Any]:
    input_names, output_names = kind.tensor_names()
    outs = out if isinstance(out, tuple) else (None,) * len(output_names) if out is None else (out,)
    if len(outs) != len(output_names):
        why = f"It is a tuple with an array or None for each of {', '.join(output_names)}."
        raise ValidationError(None, "out", len(outs), len(output_names), "has length", why)
    named = zip(input_names + output_names, (*inputs, *outs), strict=True)
    given = {name: to_numpy(value, name) for name, value in named if value is not None}
    for name in output_names:
        if name in given:
            require_writable(given[name], name)
    staged = {name: array if is_describable(array) else array.copy() for name, array in given.items()}

    arrays = [staged.get(name) for name in input_names + (() if out is None else output_names)]
    key = _key(kind, arrays, attributes)
    prepared = _remembered.get(key)
    if prepared is None:
        prepared = _Prepared(kind, {name: describe_array(array, name) for name, array in staged.items()}, attributes)
        if len(_remembered) >= MAX_REMEMBERED:
            _remembered.clear()
        _remembered[key] = prepared

    prepared.overlap.check(given, {name: given[name] for name in output_names if name in given})
    results = [
        staged[name] if name in staged else new() for name, new in zip(output_names, prepared.allocators, strict=True)
    ]
    prepared.run(*(staged[name] for name in input_names if name in staged), *results)
    for name in output_names:
        if name in given and staged[name] is not given[name]:
            given[name][...] = staged[name]
    to_kind = converter_to_kind_of(inputs[0])
    return [to_kind(result) if value is None else value for value, result in zip(outs, results, strict=True)]


@functools.cache
def _device() -> Device:
    return Device("cpu")


class _Prepared:
    """A function compiled for one set of array types, shapes, strides and attributes."""

    def __init__(self, kind: type[Operator], tensors: Mapping[str, TensorDesc], attributes: Mapping[str, Any]) -> None:
        input_names, output_names = kind.tensor_names()
        for field in kind.fields():
            if field.kind is Kind.INPUT and not field.optional and field.name not in tensors:
                raise ValidationError(None, field.name, None, "an array")
        desc, result_axes = kind.describe(*map(tensors.get, input_names), **attributes)
        passed: dict[str, Any] = {
            name: _in_place_of(getattr(desc, name), name, tensors[name], result_axes.get(name))
            for name in output_names
            if name in tensors
        }
        desc = dataclasses.replace(desc, **passed)
        self.run: Callable[..., None] = _device()._build(desc, {}, frames_to_user=5)[1].run
        self.allocators = [allocator(getattr(desc, name), result_axes.get(name)) for name in output_names]
        self.overlap = OverlapRules(desc, strict=False)
        self._all_present = all(name in tensors for name in input_names)

    def run_allocating(self, inputs: Sequence[Any]) -> list[Array]:
        results = [allocate() for allocate in self.allocators]
        self.run(*(inputs if self._all_present else [array for array in inputs if array is not None]), *results)
        return results


def _in_place_of(wanted: TensorDesc, name: str, out: TensorDesc, axes: Sizes | None) -> TensorDesc:
    """The description of an `out` array, with the axes of the output that it takes the place of."""
    axes = tuple(range(len(wanted.Sizes))) if axes is None else axes
    shape = tuple(wanted.Sizes[axis] for axis in axes)
    if without_leading_ones(out.Sizes) != without_leading_ones(shape):
        raise ValidationError(None, name, out.Sizes, shape, "has sizes")
    rank = min(len(shape), len(out.Sizes))
    out = TensorDesc(out.DataType, out.Sizes[-rank:], out.Strides and out.Strides[-rank:])
    return spread(out, len(wanted.Sizes), axes[-rank:])
