"""What the operator functions do: describe the arrays, compile once for each kind of call, and dispatch."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from anydml.backends.cuda import discovery
from anydml.backends.cuda.libraries import gpu_of, to_kind_of
from anydml.core.errors import ValidationError
from anydml.core.layout import Sizes
from anydml.core.tensor import TensorDesc, spread
from anydml.ir.plan import Array
from anydml.ops.fields import Kind
from anydml.ops.operator import Operator
from anydml.runtime.arrays import allocator, converter_to_kind_of, describe_array, is_describable, misplaced, to_array
from anydml.runtime.binding import OverlapRules, require_writable, without_leading_ones
from anydml.runtime.device import Device

if TYPE_CHECKING:
    from anydml.backends.cuda.card import Card

# A NumPy array, or anything with DLPack or the buffer protocol. No static type covers those.
AnyArray: TypeAlias = Any

MAX_REMEMBERED = 1024

_remembered: dict[Hashable, "_Prepared"] = {}
_captured: set["_Prepared"] = set()  # never forgotten, since a caller's CUDA graph may point to their tables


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
    values = {name: value for name, value in named if value is not None}
    card = _card_holding(values)
    given: dict[str, Any] = {name: to_array(value, name, card) for name, value in values.items()}
    for name in output_names:
        if name in given:
            require_writable(given[name], name)
    names = input_names + (() if out is None else output_names)
    if card is None:
        results, to_kind = _run(kind, given, names, attributes, None), converter_to_kind_of(inputs[0])
        return [to_kind(result) if value is None else value for value, result in zip(outs, results, strict=True)]
    with card.ordered(arrays := list(given.values())):
        results = _run(kind, given, names, attributes, card)
        return [
            to_kind_of(arrays[0], new) if value is None else value for value, new in zip(outs, results, strict=True)
        ]


def _card_holding(values: Mapping[str, Any]) -> "Card | None":
    """None if the arrays are in host memory."""
    gpus = {name: gpu_of(value) for name, value in values.items()}
    for first, gpu in gpus.items():
        if gpu is not None:
            for name in (name for name in gpus if gpus[name] != gpu):
                raise misplaced(name, gpus[name], gpu, f"A function runs where its arrays live, and {first} is there.")
            return discovery.open_card(gpu)
    return None


def _run(
    kind: type[Operator],
    given: Mapping[str, Any],
    names: Sequence[str],
    attributes: dict[str, Any],
    card: "Card | None",
) -> list[Any]:
    """`names` are those of the tensors that tell one kind of call from another."""
    input_names, output_names = kind.tensor_names()
    staged = {name: array if is_describable(array) else array.copy() for name, array in given.items()}
    key = _key(kind, [staged.get(name) for name in names], attributes)
    key = (key, card) if card else key
    prepared = _remembered.get(key)
    if prepared is None:
        tensors = {name: describe_array(array, name) for name, array in staged.items()}
        prepared = _Prepared(kind, tensors, attributes, card)
        if len(_remembered) >= MAX_REMEMBERED:
            _remembered.clear()
        _remembered[key] = prepared
    if card and card.is_capturing():
        _captured.add(prepared)

    prepared.overlap.check(given, {name: given[name] for name in output_names if name in given})
    results = [
        staged[name] if name in staged else new() for name, new in zip(output_names, prepared.allocators, strict=True)
    ]
    prepared.run(*(staged[name] for name in input_names if name in staged), *results)
    for name in output_names:
        if name in given and staged[name] is not given[name]:
            given[name][...] = staged[name]
    return results


@functools.cache
def _device(card: "Card | None") -> Device:
    return Device(f"cuda:{card.index}" if card else "cpu")


class _Prepared:
    """A function compiled for one set of array types, shapes, strides and attributes."""

    def __init__(
        self,
        kind: type[Operator],
        tensors: Mapping[str, TensorDesc],
        attributes: Mapping[str, Any],
        card: "Card | None",
    ) -> None:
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
        self.run: Callable[..., None] = _device(card)._build(desc, {}, frames_to_user=6)[2].run
        self.allocators = [allocator(getattr(desc, name), result_axes.get(name), card) for name in output_names]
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
