"""What the operator functions do: describe the arrays, compile once for each kind of call, and dispatch.

On expressions they add a node to the graph instead.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from anydml.backends import devices
from anydml.backends.device_memory import DeviceMemory
from anydml.binding.arrays import (
    converter_to_kind_of,
    is_describable,
    layout_of,
    mark_as_written,
    on_wrong_device,
    to_array,
)
from anydml.binding.slots import require_writable
from anydml.core.arrays import Array
from anydml.core.exceptions import ValidationError
from anydml.graphs.expression import Expression
from anydml.runtime import plan_cache
from anydml.runtime.plan_cache import key_of
from anydml.runtime.prepared import Prepared
from anydml.schema.operator import Operator
from anydml.schema.tensor_lists import name_items

# A NumPy array, or anything with DLPack or the buffer protocol, or an Expression. No static type covers those.
AnyArray: TypeAlias = Any


def call(kind: type[Operator], inputs: Sequence[AnyArray], out: Any, /, **attributes: Any) -> list[AnyArray]:
    """Returns every output, with None for one that is absent. `out` is None, an array, or a list or tuple."""
    try:
        for array in inputs:
            if type(array) is not np.ndarray and array is not None:
                break
        else:
            if out is None:
                key = _key(kind, inputs, attributes)
                prepared: Prepared | None = plan_cache.shared.get(key)
                if prepared or (prepared := _prepare_if_simple(kind, inputs, attributes, key)):
                    return prepared.run_allocating(inputs)
            elif type(out) is np.ndarray and out.flags.writeable:
                key = _key(kind, (*inputs, out), attributes), None, False
                if prepared := plan_cache.shared.get(key):
                    prepared.run_into(inputs, out)
                    return [out]
        return _call_in_general(kind, inputs, out, attributes)
    except ValidationError as error:
        raise error.within(kind.type_name) from None


def _key(kind: object, arrays: Sequence[Array | None], attributes: Mapping[str, Any]) -> Hashable:
    parts: list[object] = [kind]
    for array in arrays:
        parts += (None,) if array is None else (array.dtype, array.shape, array.strides)
    return key_of(parts, attributes.values()) if attributes else tuple(parts)


def _prepare_if_simple(
    kind: type[Operator], inputs: Sequence[Array | None], attributes: Mapping[str, Any], key: Hashable
) -> Prepared | None:
    """A short cut for a new shape, where the inputs are contiguous NumPy arrays and no tensor is a list."""
    if kind.list_names():
        return None
    layouts = {}
    for name, array in zip(kind.tensor_names()[0], inputs, strict=True):
        if array is not None and not array.flags.c_contiguous:
            return None
        layouts[name] = None if array is None else layout_of(array, name)
    prepared: Prepared = plan_cache.shared.add(key, Prepared(kind, layouts, None, attributes, None))
    return prepared


def _call_in_general(kind: type[Operator], inputs: Sequence[Any], out: Any, attributes: dict[str, Any]) -> list[Any]:
    named_inputs = _name_inputs(kind, inputs)
    for value in named_inputs.values():
        if isinstance(value, Expression):
            return value.graph.apply(kind, named_inputs, out, attributes)
    # An array where a list belongs must not find what was prepared for a list.
    variant = (kind, len(named_inputs)) if kind.list_names() else kind
    if out is None and variant is not kind and all(type(array) is np.ndarray for array in named_inputs.values()):
        arrays = list(named_inputs.values())
        prepared: Prepared | None = plan_cache.shared.get(_key(variant, arrays, attributes))
        if prepared:
            return prepared.run_allocating(arrays)

    outs = {} if out is None else _name_outs(kind, out)
    values = {name: value for name, value in (named_inputs | outs).items() if value is not None}
    memory = _memory_holding(values)
    given: dict[str, Any] = {name: to_array(value, name, memory) for name, value in values.items()}
    for name in outs:
        if name in given:
            require_writable(given[name], name)
    names = list(named_inputs), None if out is None else list(outs)
    if memory is None:
        results = _run(kind, variant, given, *names, attributes, None)
        to_kind = converter_to_kind_of(next(iter(values.values()), None))
        outputs = [values.get(name) if name in values or new is None else to_kind(new) for name, new in results.items()]
    else:
        with memory.ordered(arrays := list(given.values())):
            results = _run(kind, variant, given, *names, attributes, memory)
            outputs = [
                values.get(name) if name in values or new is None else memory.to_kind_of(arrays[0], new)
                for name, new in results.items()
            ]
    for value in outs.values():  # only now, since a refused call has written nothing
        mark_as_written(value)
    return outputs


def _name_inputs(kind: type[Operator], inputs: Sequence[Any]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, value in zip(kind.tensor_names()[0], inputs, strict=True):
        named |= name_items(name, value) if name in kind.list_names() else {name: value}
    return named


def _name_outs(kind: type[Operator], out: Any) -> dict[str, Any]:
    names = kind.tensor_names()[1]
    if names[0] in kind.list_names():
        return name_items(names[0], out)
    outs = out if isinstance(out, tuple) or (isinstance(out, list) and len(names) > 1) else (out,)
    if len(outs) != len(names):
        why = f"It is a tuple with an array or None for each of {', '.join(names)}."
        raise ValidationError("out", verb="has length", actual=len(outs), expected=len(names), why=why)
    return dict(zip(names, outs, strict=True))


def _memory_holding(values: Mapping[str, Any]) -> DeviceMemory | None:
    """None if the arrays are in host memory."""
    locations = {name: devices.device_holding(value) for name, value in values.items()}
    first = next((name for name in locations if locations[name]), None)
    if first is None or (device := locations[first]) is None:
        return None
    for name, location in locations.items():
        if location != device:
            raise on_wrong_device(
                name, location, device, f"A function runs where its arrays live, and {first} is there."
            )
    return devices.memory_of(device)


def _run(
    kind: type[Operator],
    variant: object,
    given: Mapping[str, Any],
    input_names: list[str],
    out_names: list[str] | None,
    attributes: dict[str, Any],
    memory: DeviceMemory | None,
) -> dict[str, Any]:
    """Returns every output by name."""
    staged = {name: array if is_describable(array) else array.copy() for name, array in given.items()}
    key = _key(variant, [staged.get(name) for name in input_names + (out_names or [])], attributes)
    key = (key, memory, out_names is None) if memory or out_names is not None else key
    prepared = plan_cache.shared.get(key)
    if prepared is None:
        layouts = {name: layout_of(array, name) for name, array in staged.items()}
        outs = None if out_names is None else {name: layouts.get(name) for name in out_names}
        prepared = Prepared(kind, {name: layouts.get(name) for name in input_names}, outs, attributes, memory)
        plan_cache.shared.add(key, prepared)
    if memory and memory.is_capturing():
        plan_cache.shared.keep_captured(key, prepared)

    written = {name: given[name] for name in out_names or () if name in given}
    prepared.check_overlap(given, written)
    allocators = zip(prepared.output_names, prepared.allocators, strict=True)
    results = {name: staged[name] if name in written else allocate() for name, allocate in allocators}
    inputs = [staged[name] for name in input_names if name in staged]
    prepared.run(*inputs, *[array for array in results.values() if array is not None])
    for name, array in written.items():
        if staged[name] is not array:
            array[...] = staged[name]
    return results
