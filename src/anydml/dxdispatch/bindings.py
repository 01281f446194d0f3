"""Which part of which resource each tensor uses. The rules here need only sizes, never memory."""

import collections
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from anydml.binding.overlap import OverlapRules, Span, pairs_that_may_meet
from anydml.binding.requirements import requirements_of
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import NUMPY_TYPES, DType, TensorDesc, type_name
from anydml.graphs.edge_list import EdgeList
from anydml.schema.fields import Kind
from anydml.schema.operator import Operator

MAX_OVERLAPS = 100  # reported for each resource; the outputs of a SPLIT could overlap in a million ways


@dataclass(frozen=True)
class Binding:
    """As in DxDispatch, the range runs from the offset to the end of the resource."""

    resource: str
    offset: int
    size: int
    only_as: DType | None  # the one type that the resource may be read or written as, if it is not raw bytes


# None marks a binding that is there but could not be read, which has been reported already.
Bindings = Mapping[str, Binding | None]


def check_constants(desc: Operator | EdgeList, constants: Bindings, strict: bool) -> Iterator[ValidationError]:
    """The rules for a dispatchable's own bindings, which are read once."""
    inputs = desc.tensors(Kind.INPUT)
    for name in (name for name in constants if name not in inputs):
        yield ValidationError(name, actual="no input of this description", expected="one of " + ", ".join(inputs))
    for name, tensor in inputs.items():
        requirements = requirements_of(tensor, strict)
        if requirements.must_be_constant and name not in constants:
            why = "It is OWNED_BY_DML, so the dispatchable itself binds it."
            yield ValidationError(name, actual="not bound", expected="a resource", why=why)
        elif name in constants and not requirements.may_be_constant:
            why = "DirectML keeps only the inputs whose Flags are OWNED_BY_DML."
            yield ValidationError(
                name, verb="is bound", actual="by the dispatchable", expected="it in the dispatch command", why=why
            )
        elif binding := constants.get(name):
            yield from _check_type(desc, name, tensor, binding)
            yield from _check_range(name, tensor, binding, strict)


def check_dispatch(
    desc: Operator | EdgeList, constants: Bindings, bindings: Bindings, strict: bool
) -> Iterator[ValidationError]:
    """The rules for a dispatch command's bindings. Without `strict`, overlap is left to `bind`, which is exact."""
    tensors, inputs = desc.tensors(), desc.tensors(Kind.INPUT)
    known = (
        desc.all_slots() if isinstance(desc, EdgeList) else tensors
    )  # a graph's input that nothing reads may be bound
    for name in (name for name in bindings if name not in known):
        yield ValidationError(name, actual="no tensor of this description", expected="one of " + ", ".join(tensors))
    for name, tensor in tensors.items():
        if name in inputs and (name in constants or requirements_of(tensor, strict).must_be_constant):
            if name in bindings:
                why = "An input that is OWNED_BY_DML, or in the dispatchable's own bindings, is read once at the start."
                yield ValidationError(
                    name, verb="is bound", actual="at dispatch", expected="only the dispatchable to bind it", why=why
                )
        elif name not in bindings:
            yield ValidationError(name, actual="not bound", expected="a resource")
        elif binding := bindings[name]:
            yield from _check_type(desc, name, tensor, binding)
            yield from _check_range(name, tensor, binding, strict)
    if strict:
        yield from _check_overlap(desc, {name: bound for name in tensors if (bound := bindings.get(name))})


def _check_type(
    desc: Operator | EdgeList, name: str, tensor: TensorDesc, binding: Binding
) -> Iterator[ValidationError]:
    if (dtype := binding.only_as) is None:
        return
    data_types = desc.types_of(name) if isinstance(desc, EdgeList) else {tensor.DataType}
    if others := sorted(data_type.name for data_type in data_types if NUMPY_TYPES[data_type] != dtype):
        why = (
            "A .npy file or an image is never taken as the bits of another type. Give the resource the tensor's type, "
            "as with astype() before numpy.save(). For the bits, save array.view(numpy.uint8)."
        )
        yield ValidationError(
            name, verb="is bound to", actual=f'"{binding.resource}", of {type_name(dtype)}', expected=others[0], why=why
        )
    elif binding.offset % dtype.itemsize:
        why = f'That is inside an element of "{binding.resource}", which holds {type_name(dtype)}.'
        yield ValidationError(
            name, verb="starts at byte", actual=binding.offset, expected=f"a multiple of {dtype.itemsize}", why=why
        )


def _check_range(name: str, tensor: TensorDesc, binding: Binding, strict: bool) -> Iterator[ValidationError]:
    requirements = requirements_of(tensor, strict)
    needed, alignment = requirements.least_bytes, requirements.alignment
    if binding.size < needed:
        actual = f'{binding.size} bytes of "{binding.resource}", from byte {binding.offset}'
        why = requirements.reason_for_size
        yield ValidationError(name, verb="is bound to", actual=actual, expected=f"at least {needed}", why=why)
    if binding.offset % alignment:
        yield ValidationError(name, verb="starts at byte", actual=binding.offset, expected=f"a multiple of {alignment}")


def _check_overlap(desc: Operator | EdgeList, bindings: Mapping[str, Binding]) -> Iterator[ValidationError]:
    """DirectML may write anywhere within an output's TotalTensorSizeInBytes."""
    tensors, outputs = desc.tensors(), desc.tensors(Kind.OUTPUT)
    rules = OverlapRules(desc, strict=True)
    by_resource = collections.defaultdict(list)
    for name in bindings:
        if bindings[name].size:  # otherwise it starts past the end, which has been reported
            by_resource[bindings[name].resource].append(name)
    for names in by_resource.values():
        ranges = {n: (bindings[n].offset, min(tensors[n].TotalTensorSizeInBytes, bindings[n].size)) for n in names}
        spans = [Span(start, start + size, name in outputs) for name, (start, size) in ranges.items()]
        for first, second in itertools.islice(pairs_that_may_meet(spans), MAX_OVERLAPS):
            name, other = names[first], names[second]
            yield from rules.errors_of_shared_buffers(name, other, have_one_start=ranges[name][0] == ranges[other][0])
