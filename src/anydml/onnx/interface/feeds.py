"""Checks what a caller feeds against what the model declares."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anydml.backends.device_memory import DeviceArray
from anydml.binding.arrays import is_addressable, to_array
from anydml.core.exceptions import ValidationError
from anydml.onnx.interface.devices import to_device
from anydml.onnx.interface.values import contents_of
from anydml.onnx.model.types import Declaration
from anydml.runtime.device import Device


def take_feed(value: Any, declared: Declaration, device: Device, depth: int = 0) -> Any:
    """The value as a packed array, a list of those, or None. `depth` counts the containers that it is inside."""
    field = f'The input "{declared.name}"'
    value = contents_of(value)
    if depth < len(declared.containers):
        if declared.containers[depth] == "optional":
            return None if value is None else take_feed(value, declared, device, depth + 1)
        if not isinstance(value, list | tuple):
            raise ValidationError(
                field, verb="is a", actual=type(value).__name__, expected=f"a list, for {declared.type_name}"
            )
        return [take_feed(item, declared, device, depth + 1) for item in value]
    if isinstance(value, np.generic):
        value = np.asarray(value)
    if isinstance(
        value, DeviceArray
    ):  # from an OrtValue or a binding, which ONNX Runtime moves to the session's device
        array = to_device(value, device if device.memory else None)
    else:
        array = from_numbers(value, declared, field) if _is_python(value) else to_array(value, field, device.memory)
    if array.dtype != declared.dtype:
        why = "Types are never converted silently."
        raise ValidationError(field, verb="has type", actual=array.dtype, expected=declared.dtype, why=why)
    if "seq" not in declared.containers:
        check_shape(array.shape, declared)
    if array.flags.c_contiguous and is_addressable(array):
        return array
    if isinstance(array, DeviceArray):
        with array.memory.ordered([array]):
            return array.copy()
    return array.copy()


def _is_python(value: Any) -> bool:
    return isinstance(value, list | tuple | int | float)


def from_numbers(value: Any, declared: Declaration, field: str) -> Any:
    """Python's numbers have no type of their own, so they take the declared one if it can hold them."""
    try:
        given = np.array(value)
        with np.errstate(over="raise", invalid="raise"):
            array = given.astype(declared.dtype)
        if given.dtype.kind in "biuf" and (declared.dtype.kind not in "biu" or np.array_equal(array, given)):
            return array
    except (ArithmeticError, TypeError, ValueError):
        pass
    expected = f"a rectangular list of numbers that {declared.dtype} can hold"
    raise ValidationError(field, actual=repr(value), expected=expected)


def check_shape(shape: Sequence[int], declared: Declaration) -> None:
    if declared.shape is None:
        return
    field = f'The input "{declared.name}"'
    wanted = list(declared.shape)
    if len(shape) != len(wanted):
        raise ValidationError(
            field,
            verb="has rank",
            actual=len(shape),
            expected=len(wanted),
            why=f"The model declares the shape {wanted}.",
        )
    if any(isinstance(size, int) and size != given for size, given in zip(wanted, shape, strict=True)):
        raise ValidationError(field, verb="has shape", actual=list(shape), expected=wanted)
