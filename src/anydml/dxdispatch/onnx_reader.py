"""Reads ONNX dispatchables, and settles what each of their tensors is bound to. It needs the onnx package."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from anydml.core.arrays import Array
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import DType, type_name
from anydml.dxdispatch.bindings import Binding
from anydml.dxdispatch.model import OnnxBinding, OnnxDispatch, OnnxDispatchable
from anydml.dxdispatch.onnx_settings import OnnxSettings
from anydml.dxdispatch.paths import find_file
from anydml.dxdispatch.report import Report
from anydml.dxdispatch.resources import MAX_RESOURCE_BYTES, map_npy
from anydml.onnx.evaluation.dry_run import dry_run
from anydml.onnx.evaluation.validation import errors
from anydml.onnx.interface.feeds import check_shape, from_numbers
from anydml.onnx.interface.options import SessionOptions, check_options, with_overrides
from anydml.onnx.model.parser import open_model
from anydml.onnx.model.types import Declaration, stored_type
from anydml.schema.json import json_values as values
from anydml.schema.json.json_values import Object, optional

_UNBOUND = OnnxBinding(None, None)


def read_dispatchable(
    file: Path, source: Object, settings: OnnxSettings, report: Report, path: str
) -> OnnxDispatchable:
    """Nodes that cannot run go to the report. Any other fault is raised."""
    options = _read_options(source, settings)
    model = open_model(file)
    for error in errors(model):
        report.add("error", path, str(error))
    inputs, outputs = (
        {declared.name: with_overrides(declared, options) for declared in side}
        for side in (model.body.inputs, model.body.outputs)
    )
    free = {size for declared in (*model.body.inputs, *model.body.outputs) for size in declared.shape or ()}
    for name in options._sizes_by_name.keys() - free:
        report.add("warning", path, f'No input or output has a free dimension "{name}", so its size is ignored.')
    return OnnxDispatchable(model, options, inputs, outputs)


def _read_options(source: Object, settings: OnnxSettings) -> SessionOptions:
    def merged(key: str, read: Any, given: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        for name, value in optional(source, key, values.read_object, {}).items():
            yield name, read(value, f"{key}.{name}")
        yield from given.items()

    options = SessionOptions(enable_profiling=settings.writes_trace)
    for name, size in merged("freeDimensionNameOverrides", values.read_integer, settings.sizes_by_name):
        options.add_free_dimension_override_by_name(name, size)
    for name, size in merged("freeDimensionDenotationOverrides", values.read_integer, settings.sizes_by_denotation):
        options.add_free_dimension_override_by_denotation(name, size)
    for key, value in merged("sessionOptionsConfigEntries", values.read_string, settings.config_entries):
        options.add_session_config_entry(key, value)
    if settings.loads_extensions:
        options.register_custom_ops_library("ortextensions")
    check_options(options)
    return options


def bind(
    name: str, dispatchable: OnnxDispatchable, given: Mapping[str, OnnxBinding], settings: OnnxSettings
) -> tuple[OnnxDispatch, list[ValidationError]]:
    """Returns the dispatch, which is complete only if there are no errors, and the errors."""
    tensors = {**dispatchable.outputs, **dispatchable.inputs}
    errors = []
    for unknown in given:
        if unknown not in tensors:
            errors.append(
                ValidationError(f'"{unknown}"', actual="no tensor of the model", expected=f"one of {list(tensors)}")
            )
    dispatch = OnnxDispatch(name, {}, {})
    for tensor, declared in tensors.items():
        binding = given.get(tensor, _UNBOUND)
        binding = binding._replace(shape=settings.shapes.get(tensor, binding.shape))
        try:
            if tensor not in dispatchable.inputs:
                dispatch.outputs[tensor] = _bind_output(declared, binding)
            elif binding != _UNBOUND or tensor in settings.values or _is_required(declared, dispatchable):
                dispatch.inputs[tensor] = _bind_input(declared, binding, settings.values.get(tensor))
        except ValidationError as error:
            errors.append(error)
    return dispatch, errors


def _is_required(declared: Declaration, dispatchable: OnnxDispatchable) -> bool:
    return declared.name not in dispatchable.model.body.constants and declared.containers[:1] != ("optional",)


def _bind_output(declared: Declaration, binding: OnnxBinding) -> OnnxBinding:
    """Checks little, since an output's shape and type are certain only once the model has run."""
    if binding.target and declared.containers:
        raise ValidationError(
            f'The output "{declared.name}"', verb="has type", actual=declared.type_name, expected="a tensor"
        )
    return binding


def _bind_input(declared: Declaration, binding: OnnxBinding, given: Sequence[float] | Path | None) -> OnnxBinding:
    field = f'The input "{declared.name}"'
    if "seq" in declared.containers:
        raise ValidationError(
            field, verb="has type", actual=declared.type_name, expected="a tensor", why="Only Python can feed that."
        )
    if given is not None:
        array = given_array(declared, binding.shape, given, field)
        check_shape(array.shape, declared)
        return OnnxBinding(None, array.shape, array)
    if binding.shape is None and isinstance(binding.target, str):
        return binding  # a deferred resource, which has the shape of its result
    shape = _default_shape(declared) if binding.shape is None else binding.shape
    check_shape(shape or (), declared)
    if shape is not None:
        _check_size(shape, declared.dtype, field)
        if isinstance(binding.target, Binding):
            check_range(binding.target, shape, declared.dtype, field)
    return binding._replace(shape=shape, is_shape_guessed=binding.shape is None and shape != declared.shape)


def _default_shape(declared: Declaration) -> tuple[int, ...] | None:
    """As in DxDispatch, a free dimension is 1."""
    return None if declared.shape is None else tuple(size if isinstance(size, int) else 1 for size in declared.shape)


def given_array(
    declared: Declaration, shape: tuple[int, ...] | None, given: Sequence[float] | Path, field: str
) -> Array:
    """One number fills the shape. Several run in row-major order, and settle the size of the last free axis."""
    if isinstance(given, Path):
        array = map_npy(find_file(given, Path()))
        if array.dtype.newbyteorder("=") != declared.dtype:
            raise ValidationError(
                field, verb="is given", actual=f"{type_name(array.dtype)} from {given}", expected=declared.dtype
            )
        wanted = array.shape if shape is None else shape
    else:
        array = from_numbers(list(given), declared, field)
        wanted = shape if shape is not None else _shape_for(array.size, declared)
    _check_size(wanted, declared.dtype, field)
    if array.size == 1:
        return np.broadcast_to(array.astype(declared.dtype).reshape(()), wanted)
    if array.size != math.prod(wanted):
        expected = f"1, or {math.prod(wanted)} for the shape {list(wanted)}"
        raise ValidationError(field, verb="is given", actual=f"{array.size} numbers", expected=expected)
    return array.astype(declared.dtype, copy=False).reshape(wanted)


def _shape_for(count: int, declared: Declaration) -> tuple[int, ...]:
    if (default := _default_shape(declared)) is None:
        return (count,) if count > 1 else ()
    shape = list(default)
    if free := [axis for axis, size in enumerate(declared.shape or ()) if not isinstance(size, int)]:
        shape[free[-1]] = max(count // max(math.prod(shape), 1), 1)
    return tuple(shape)


def _check_size(shape: Sequence[int], dtype: DType, field: str) -> None:
    if len(shape) > 64 or math.prod(filter(None, shape)) * dtype.itemsize > MAX_RESOURCE_BYTES:
        raise ValidationError(
            field, verb="has shape", actual=list(shape), expected=f"at most {MAX_RESOURCE_BYTES >> 30} GiB"
        )


def check_range(binding: Binding, shape: Sequence[int], dtype: DType, field: str) -> None:
    if binding.only_as is not None and (binding.only_as != stored_type(dtype) or binding.offset % dtype.itemsize):
        actual = f'"{binding.resource}", of {type_name(binding.only_as)}, at byte {binding.offset}'
        why = "A .npy file or an image is never taken as the bits of another type."
        raise ValidationError(field, verb="is bound to", actual=actual, expected=f"whole elements of {dtype}", why=why)
    if binding.size < (needed := math.prod(shape) * dtype.itemsize):
        actual = f'{binding.size} bytes of "{binding.resource}", from byte {binding.offset}'
        raise ValidationError(
            field, verb="is bound to", actual=actual, expected=f"at least {needed}, for the shape {list(shape)}"
        )


def check_conversion(dispatchable: OnnxDispatchable, dispatch: OnnxDispatch, report: Report, path: str) -> None:
    """Reports the nodes that cannot run at the dispatch's shapes. A size that nobody gave stays unknown."""
    inputs = dispatch.inputs.items()
    shapes = {name: bound.shape for name, bound in inputs if bound.shape is not None and not bound.is_shape_guessed}
    given = {name: bound.values for name, bound in inputs if bound.values is not None}
    result = dry_run(dispatchable.model, shapes, given)
    for error in result.errors:
        report.add("error", path, str(error))
    if result.unreached:
        unknown = [name for name in dispatch.inputs if name not in shapes]
        if unknown:
            cause = f"Give --shape for {', '.join(unknown)}."
        else:
            cause = (
                "They follow a refused node, or the data decides their shapes or their branch. --value may settle that."
            )
        count = f"{result.unreached} of {len(dispatchable.model.body.nodes)} nodes"
        report.add("warning", path, f"{count} were checked only by their types and attributes. {cause}")
