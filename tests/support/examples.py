"""Small valid descriptions and arrays, and a way to expect a refusal."""

import contextlib
import dataclasses
import functools

import numpy as np
import pytest

import anydml as dml
from anydml import TensorDesc, ops
from anydml.schema.fields import Kind
from anydml.schema.tensor_lists import group_lists
from tests.support import normalization, recurrent, resampling
from tests.support.activations import ACTIVATIONS, random_activation
from tests.support.layouts import fit
from tests.support.oracles import Draw, oracles

PACKED = TensorDesc("float32", (2, 3))
PADDED = TensorDesc("float32", (2, 3), (4, 1))
COLUMNS = TensorDesc("float32", (2, 3), (1, 2))
DOUBLED = [[0, 2, 4], [6, 8, 10]]


def doubling(device, source=PACKED, target=PACKED, **options):
    return device.compile(ops.ActivationLinear(InputTensor=source, OutputTensor=target, Alpha=2, Beta=0), **options)


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@functools.cache
def example(kind, rank=4, data_type=None):
    """A valid description of an operator, with packed tensors and every optional one present.

    It has this rank and type (float32 by default) where the operator allows.
    """
    rng, sizes = np.random.default_rng(0), ((1,) * rank + (2, 3, 4, 6))[-rank:]
    if kind in oracles():
        return oracles()[kind](Draw(rng, plain=True, wanted_rank=rank, wanted_type=data_type), kind).desc
    if kind in ACTIVATIONS:
        tensor = TensorDesc("float32", sizes)
        return random_activation(rng, kind, InputTensor=tensor, OutputTensor=tensor)
    if kind in normalization.NORMALIZATIONS:
        return normalization.make_case(rng, kind, sizes, [1])[0]
    if kind is ops.Gru:
        return recurrent.make_case(rng, (2, 3, 4, 5))[0]
    return resampling.describe(rng, kind, resampling.axes_between(sizes, (*sizes[:-1], 12)), "linear")


@functools.cache
def random_example(kind, seed):
    """A valid description with random attributes, strides and optional tensors. The operator must have an oracle."""
    draw = Draw(np.random.default_rng(seed), wanted_type=kind.data_types[0].name.lower())
    return oracles()[kind](draw, kind).desc


def arrays_for(desc, kind=Kind.INPUT):
    rng = np.random.default_rng(0)
    return {name: fit(tensor, rng.uniform(1, 2, tensor.Sizes)) for name, tensor in desc.tensors(kind).items()}


def aligned(shape, dtype=np.float32, past=0):
    """Zeros that start `past` bytes after a multiple of 256."""
    memory = np.zeros(np.prod(shape) * np.dtype(dtype).itemsize + 512, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 256 + past)


@contextlib.contextmanager
def refused(field, match=None, **attributes):
    """Expects a ValidationError about `field`, with these attributes and a message that names them all."""
    with pytest.raises(dml.ValidationError, match=match) as caught:
        yield
    expected = {"field": field, **attributes}
    assert {name: getattr(caught.value, name) for name in expected} == expected
    assert all(str(value) in str(caught.value) for value in expected.values() if value is not None)


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def channel_vectors(count, channels=3):
    return [abs(noise(channels, seed=seed)) + 0.5 for seed in range(count)]


def changed(desc, names, **changes):
    """A copy of the description with these changes to each named tensor. A change may be a function of the tensor."""

    def change(tensor):
        values = {key: value(tensor) if callable(value) else value for key, value in changes.items()}
        return dataclasses.replace(tensor, **{"TotalTensorSizeInBytes": 0, **values})

    slots = {name: change(tensor) if tensor and name in names else tensor for name, tensor in desc.all_slots().items()}
    return dataclasses.replace(desc, **group_lists(slots))
