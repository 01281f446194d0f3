"""Rearranges trained weights from another library's order into DirectML's. The wrong order would run silently."""

import functools
import sys
from typing import NamedTuple

import numpy as np

from anydml.backends import devices
from anydml.backends.device_memory import DeviceArray
from anydml.binding.arrays import converter_to_kind_of, to_array
from anydml.binding.plain_arrays import is_torch_tensor
from anydml.core.alignment import aligned_bytes
from anydml.core.arrays import Array
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import NUMPY_TYPES, type_name
from anydml.runtime.eager import AnyArray
from anydml.schema.data_types import FLOATS
from anydml.schema.rules import WIDER_FLOATS

_FLOAT_TYPES = [NUMPY_TYPES[data_type] for data_type in FLOATS + WIDER_FLOATS]


class GruWeights(NamedTuple):
    weight: AnyArray
    recurrence: AnyArray
    bias: AnyArray | None


def gru_weights_from_torch(
    weight_ih: AnyArray, weight_hh: AnyArray, bias_ih: AnyArray | None = None, bias_hh: AnyArray | None = None
) -> GruWeights:
    """One layer of torch.nn.GRU, whose gates are in the order r, z, n, as DirectML's tensors, in the order z, r, h.

    `gru(x, *weights, linear_before_reset=True)` then computes what PyTorch does. For two directions, each argument
    is a pair (forward, reverse) or is stacked on a leading axis. If only one bias is given, the other is zero.
    The results are copies on the arguments' device. They follow no later change, and record no gradients.
    """
    try:
        recurrence = _by_direction(weight_hh, "weight_hh", rank=2)
        weight = _by_direction(weight_ih, "weight_ih", rank=2)
        given = {"bias_ih": bias_ih, "bias_hh": bias_hh}
        biases = {name: _by_direction(value, name, rank=1) for name, value in given.items() if value is not None}
        hidden = recurrence.shape[2]
        _check("weight_hh", recurrence, recurrence, (3 * hidden, hidden), "(3 * hidden, hidden)")
        _check("weight_ih", weight, recurrence, (3 * hidden, weight.shape[2]), "(3 * hidden, inputs)")
        for name, bias in biases.items():
            _check(name, bias, recurrence, (3 * hidden,), "(3 * hidden,)")
    except ValidationError as error:
        raise error.within("GRU") from None

    to_kind = functools.partial(_like, weight_ih[0] if isinstance(weight_ih, list | tuple) else weight_ih)
    halves = [_swap_gates(biases.get(name, np.zeros(weight.shape[:2], weight.dtype))) for name in given]
    return GruWeights(
        weight=to_kind(_swap_gates(weight)[np.newaxis]),
        recurrence=to_kind(_swap_gates(recurrence)[np.newaxis]),
        bias=to_kind(np.concatenate(halves, axis=1)[np.newaxis, np.newaxis]) if biases else None,
    )


def _on_host(value: AnyArray, name: str) -> Array:
    if is_torch_tensor(value) and not sys.modules["torch"].nn.parameter.is_lazy(value):
        value = value.detach() if value.requires_grad else value
        if value.device.type not in ("cpu", "cuda", "meta"):  # Only PyTorch can read the other devices' memory.
            value = value.cpu()
    device = devices.device_holding(value)
    array = to_array(value, name, devices.memory_of(device) if device else None)
    return array.to_host() if isinstance(array, DeviceArray) else array


def _like(model: AnyArray, array: Array) -> AnyArray:
    """A packed array as one of the model's kind, on the model's device."""
    if is_torch_tensor(model):
        return converter_to_kind_of(model)(array).to(model.device)
    if (device := devices.device_holding(model)) is None:
        return converter_to_kind_of(model)(array)
    memory = devices.memory_of(device)
    with memory.ordered([adopted := memory.adopt(model)]):
        result = memory.allocator(array.dtype, array.shape, array.strides)()
        memory.upload(result.address, array, array.nbytes)
        memory.synchronize()
        return memory.to_kind_of(adopted, result)


def _swap_gates(array: Array) -> Array:
    reset, update, new = np.split(array, 3, axis=1)
    # A short recurrence reads these where they lie, and vectors that straddle cache lines would slow it.
    aligned = aligned_bytes(array.nbytes).view(array.dtype).reshape(array.shape)
    return np.concatenate([update, reset, new], axis=1, out=aligned)


def _by_direction(value: AnyArray, name: str, rank: int) -> Array:
    """The argument with a leading axis for the directions, before the `rank` axes of each."""
    if isinstance(value, list | tuple):
        _check_direction_count(name, len(value))
        arrays = [_on_host(item, name) for item in value]
        first, last = (f"{type_name(array.dtype)} {array.shape}" for array in (arrays[0], arrays[-1]))
        if first != last:
            raise ValidationError(
                f"{name}[1]", actual=last, expected=first, why="Both directions have one type and shape."
            )
        stacked = np.stack(arrays)
    else:
        array = _on_host(value, name)
        stacked = array if array.ndim > rank else array[np.newaxis]
    if stacked.ndim != rank + 1 or 0 in stacked.shape[1:]:
        expected = "a matrix" if rank == 2 else "a vector"
        raise ValidationError(
            name, verb="has sizes", actual=stacked.shape[1:], expected=f"{expected} for each direction"
        )
    _check_direction_count(name, len(stacked))
    return stacked


def _check_direction_count(name: str, count: int) -> None:
    if count not in (1, 2):
        raise ValidationError(name, verb="has direction count", actual=count, expected="1 or 2")


def _check(name: str, array: Array, recurrence: Array, sizes: tuple[int, ...], meaning: str) -> None:
    if array.dtype not in _FLOAT_TYPES:
        raise ValidationError(
            name, verb="has type", actual=type_name(array.dtype), expected=" or ".join(map(type_name, _FLOAT_TYPES))
        )
    if array.dtype != recurrence.dtype:
        why = "It must have the type of weight_hh."
        raise ValidationError(
            name, verb="has type", actual=type_name(array.dtype), expected=type_name(recurrence.dtype), why=why
        )
    if len(array) != len(recurrence):
        why = "It must have the directions of weight_hh."
        raise ValidationError(name, verb="has direction count", actual=len(array), expected=len(recurrence), why=why)
    if array.shape[1:] != sizes:
        raise ValidationError(
            name, verb="has sizes", actual=array.shape[1:], expected=sizes, why=f"Each direction has {meaning}."
        )
