"""Tensor descriptions in the memory layouts that clients use, and values to fill them."""

import ml_dtypes
import numpy as np

import anydml as dml

OUTPUT_LAYOUTS = ("packed", "nhwc", "permuted", "padded", "strided")
INPUT_LAYOUTS = (*OUTPUT_LAYOUTS, "broadcast")


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def pick_float_type(rng):
    return pick(rng, ["float32"] * 5 + ["float16"] * 3 + ["bfloat16", "float64"])


def pick_sizes(rng, rank, most):
    """Random sizes near multiples of vector widths, with at most `most` elements in all."""
    sizes = [1] * rank
    for axis in rng.permutation(rank):
        room = most // np.prod(sizes)
        choices = (1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 31, 33, 64, 67) if rank < 5 else (1, 2, 3, 4, 5, 17)
        sizes[axis] = pick(rng, [size for size in choices if size <= room])
    return tuple(sizes)


def numpy_type(tensor):
    name = tensor.DataType.name.lower()
    return np.dtype(getattr(ml_dtypes, name, name))


def is_four_bit(dtype):
    return dtype in (ml_dtypes.int4, ml_dtypes.uint4)


def pack(values):
    """A flat array of 4-bit numbers as bytes: two to each, the first in the low bits."""
    int4_values = np.append(values.view(np.uint8) & 15, np.zeros(len(values) % 2, np.uint8))
    return int4_values[::2] | int4_values[1::2] << 4


def unpack(data, dtype):
    return np.stack([data & 15, data >> 4], axis=1).ravel().view(dtype)


def strides_of(tensor):
    return tensor.Strides or _strides(tensor.Sizes, range(len(tensor.Sizes)))


def lay_out(rng, dtype, sizes, layout="packed"):
    """`layout` is one of INPUT_LAYOUTS, or "any input" or "any output" for a random one."""
    layout = pick(rng, {"any input": INPUT_LAYOUTS, "any output": OUTPUT_LAYOUTS}.get(layout, [layout]))
    axes = list(range(len(sizes)))
    match layout:
        case "packed":
            strides = None
        case "nhwc":
            strides = _strides(sizes, axes[:1] + axes[2:] + axes[1:2])
        case "permuted":
            strides = _strides(sizes, rng.permutation(axes))
        case "padded":
            strides = _strides([*sizes[:-1], sizes[-1] + pick(rng, [1, 3, 16])], axes)
        case "strided":
            step = pick(rng, [2, 3])
            strides = [stride * step for stride in _strides(sizes, axes)]
        case "broadcast":
            repeated = {pick(rng, axes), pick(rng, axes)}
            strides = _strides([1 if axis in repeated else size for axis, size in enumerate(sizes)], axes)
            strides = [0 if axis in repeated else stride for axis, stride in enumerate(strides)]
    return dml.TensorDesc(dtype, sizes, strides)


def _strides(sizes, order):
    strides, step = [0] * len(sizes), 1
    for axis in reversed(order):
        strides[axis], step = step, step * sizes[axis]
    return strides


def fit(tensor, values):
    """The values as the tensor can hold them: rounded to its type, and repeated where it is broadcast."""
    values = np.broadcast_to(values, tensor.Sizes)
    distinct = values[tuple(slice(None if stride else 1) for stride in strides_of(tensor))]
    with np.errstate(over="ignore"):
        return np.broadcast_to(distinct.astype(numpy_type(tensor)), tensor.Sizes).copy()


def normal(rng, tensor, mean=0.0, deviation=1.0):
    return fit(tensor, rng.normal(mean, deviation, tensor.Sizes))
