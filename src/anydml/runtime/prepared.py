"""A function, compiled for one set of array types, shapes, strides and attributes."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from anydml.backends.device_memory import DeviceMemory
from anydml.binding.arrays import Allocation, allocation_of
from anydml.binding.int4 import taking_unpacked
from anydml.binding.overlap import OverlapRules
from anydml.binding.requirements import requirements_of
from anydml.binding.slots import without_leading_ones
from anydml.core.enums import TensorDataType
from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes
from anydml.core.tensor import DType, TensorDesc, bit_width, expand_rank
from anydml.core.user_warnings import warn_user
from anydml.ir.program import Program
from anydml.runtime.device import Device
from anydml.runtime.families import compile_in_family
from anydml.schema.calls import Described, describe_call
from anydml.schema.fields import Kind
from anydml.schema.operator import Operator
from anydml.schema.tensor_lists import group_lists
from anydml.schema.validation import validate

BYTES_PER_TENSOR = 800  # its part of the key, its description and its allocator


@functools.cache
def _device(memory: DeviceMemory | None) -> Device:
    return Device(memory.name if memory else "cpu")


# An array's type, its shape, and its strides in elements or None where it is packed.
Layout: TypeAlias = tuple[DType, Sizes, Sizes | None]


class _Details(NamedTuple):
    """What a call needs besides its executable. It is part of the record, so a new shape need not work it out."""

    input_names: tuple[str, ...]  # of the tensors that are present
    output_names: tuple[str, ...]
    all_output_names: tuple[str, ...]
    allocations: tuple[Allocation | None, ...]  # for each of all the outputs
    has_4_bit_types: bool
    warnings: tuple[str, ...]
    overlap: OverlapRules | None  # None for a call without `out`, whose results are all new


def _details_of(
    desc: Operator, result_axes: Mapping[str, Sizes], memory: DeviceMemory | None, has_outs: bool
) -> _Details:
    outputs = desc.all_slots(Kind.OUTPUT)
    allocations = (
        allocation_of(tensor, result_axes.get(name), memory, desc.is_partly_written(name)) if tensor else None
        for name, tensor in outputs.items()
    )
    return _Details(
        input_names=tuple(desc.tensors(Kind.INPUT)),
        output_names=tuple(desc.tensors(Kind.OUTPUT)),
        all_output_names=tuple(outputs),
        allocations=tuple(allocations),
        has_4_bit_types=any(bit_width(tensor.DataType) < 8 for tensor in desc.tensors().values()),
        warnings=tuple(desc.warnings()),
        overlap=OverlapRules(desc, strict=False) if has_outs else None,
    )


class Prepared:
    """`inputs` has an entry for every input. `outs` has one for every output, or is None where `out` is."""

    def __init__(
        self,
        kind: type[Operator],
        inputs: Mapping[str, Layout | None],
        outs: Mapping[str, Layout | None] | None,
        attributes: Mapping[str, Any],
        memory: DeviceMemory | None,
    ) -> None:
        def make_program(input_layouts: Any, out_layouts: Any, values: Any) -> tuple[Program, _Details]:
            desc, result_axes = describe_call(
                kind, _described(inputs, input_layouts), dict(zip(attributes, values, strict=True))
            )
            if outs is not None:
                desc = _writing_to(desc, _described(outs, out_layouts), result_axes)
            validate(desc, strict=False)
            return desc.program(), _details_of(desc, result_axes, memory, has_outs=outs is not None)

        device = _device(memory)
        identity = kind, device, tuple(inputs), outs if outs is None else tuple(outs), tuple(attributes)
        arguments = tuple(inputs.values()), tuple(outs.values()) if outs else (), tuple(attributes.values())
        executable, details = compile_in_family(identity, arguments, make_program, device.backend, kind.type_name)
        assert executable
        for warning in details.warnings:
            warn_user(warning)
        self.run: Callable[..., None] = executable.run
        if details.has_4_bit_types:
            self.run = taking_unpacked(self.run, len(details.input_names))
        self.shared = executable.shared
        self.nbytes = executable.nbytes + BYTES_PER_TENSOR * (len(inputs) + len(details.allocations))
        self.output_names = details.all_output_names
        # An output that is absent is None.
        self.allocators = [type(None) if each is None else each.allocator(memory) for each in details.allocations]
        self._details = details
        self._all_present = len(details.input_names) == len(inputs) and None not in details.allocations

    def check_overlap(self, arrays: Mapping[str, Any], written: Mapping[str, Any]) -> None:
        """`written` are the arrays that came as `out`."""
        if self._details.overlap:
            self._details.overlap.check(arrays, written)

    def run_allocating(self, inputs: Sequence[Any]) -> list[Any]:
        results = []
        for allocate in self.allocators:  # a comprehension would be one more call before Python 3.12
            results.append(allocate())
        if self._all_present:
            self.run(*inputs, *results)
        else:
            self.run(*[array for array in (*inputs, *results) if array is not None])
        return results

    def run_into(self, inputs: Sequence[Any], out: Any) -> None:
        """For an operator with one output, and NumPy arrays."""
        arrays = inputs if self._all_present else [array for array in inputs if array is not None]
        for array in arrays:
            if np.may_share_memory(array, out):
                names = *self._details.input_names, *self._details.output_names
                self.check_overlap(dict(zip(names, (*arrays, out), strict=True)), {names[-1]: out})
                break
        self.run(*arrays, out)


def _described(names: Iterable[str], layouts: Sequence[Layout | None]) -> Described:
    return {name: layout and TensorDesc(*layout) for name, layout in zip(names, layouts, strict=True)}


def _writing_to(desc: Operator, outs: Described, result_axes: Mapping[str, Sizes]) -> Operator:
    outputs = desc.all_slots(Kind.OUTPUT)
    if len(outs) != len(outputs):
        why = "It has an array or None for each output."
        raise ValidationError("out", verb="has length", actual=len(outs), expected=len(outputs), why=why)
    for name, out in outs.items():
        if out:
            outputs[name] = _in_place_of(outputs[name], name, out, result_axes.get(name))
    return dataclasses.replace(desc, **group_lists(outputs))


def _in_place_of(wanted: TensorDesc | None, name: str, out: TensorDesc, axes: Sizes | None) -> TensorDesc:
    """The description of an `out` array, with the axes of the output that it replaces."""
    if wanted is None:
        why = "The other arguments do not ask for this output."
        raise ValidationError(name, verb="has", actual="an array in out", expected="None there", why=why)
    if bit_width(wanted.DataType) < 8 and out.DataType is TensorDataType.UINT8:
        least_bytes = requirements_of(wanted, strict=False).least_bytes
        if len(out.Sizes) > 1 or out.Strides or out.Sizes[0] < least_bytes:
            expected = f"a flat, contiguous buffer of at least {least_bytes} bytes"
            raise ValidationError(name, verb="has sizes", actual=out.Sizes, expected=expected)
        return wanted
    if out.DataType != wanted.DataType:
        raise ValidationError(name, verb="has type", actual=out.DataType.name, expected=wanted.DataType.name)
    axes = tuple(range(len(wanted.Sizes))) if axes is None else axes
    shape = tuple(wanted.Sizes[axis] for axis in axes)
    if without_leading_ones(out.Sizes) != without_leading_ones(shape):
        raise ValidationError(name, verb="has sizes", actual=out.Sizes, expected=shape)
    if not (rank := min(len(shape), len(out.Sizes))):
        return wanted
    out = TensorDesc(out.DataType, out.Sizes[-rank:], out.Strides and out.Strides[-rank:])
    return expand_rank(out, len(wanted.Sizes), axes[-rank:])
