"""Generators that rearrange values, or read their bytes in another way."""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

import anydml as dml
from anydml.core.layout import packed_strides
from anydml.core.tensor import strides_of
from tests.support.random_graphs.recipe import is_float


def reinterpreted(x, *, sizes, strides=None, data_type=None):
    if isinstance(x, dml.Expression):
        return x.reinterpret(sizes, strides, data_type)
    dtype, strides = np.dtype(data_type or x.dtype), strides or packed_strides(sizes)
    count = 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    first = as_strided(x.view(f"u{x.itemsize}"), (1,), (x.itemsize,)).view(np.uint8)
    bits = as_strided(first, (count * dtype.itemsize,), (1,)).view(f"u{dtype.itemsize}")
    return as_strided(bits, sizes, [stride * dtype.itemsize for stride in strides]).view(dtype)


def written_with_strides(x, *, strides):
    """As a DirectML program chooses a layout: in the description of a node's output."""
    source, target = dml.TensorDesc(x.dtype, x.shape, x.tensor.Strides), dml.TensorDesc(x.dtype, x.shape, strides)
    return x.graph.add(dml.ops.ElementWiseAbs(InputTensor=source, OutputTensor=target), InputTensor=x)["OutputTensor"]


def extent(x):
    return 1 + sum((size - 1) * step for size, step in zip(x.shape, strides_of(x.expression.tensor), strict=True))


def reshaped(r, x, sizes):
    """A broadcast value has too few bytes for that, until it is copied."""
    if extent(x) < math.prod(sizes):
        x = r.call(dml.element_wise_identity, x, is_exact=True)
    return r.call(reinterpreted, x, sizes=tuple(sizes), is_exact=True)


def reinterpret(r):
    x = r.pick_any()
    axes, axis = list(zip(x.shape, strides_of(x.expression.tensor), strict=True)), r.between(0, len(x.shape) - 1)
    size, stride = axes[axis]
    match r.choose("transpose", "transpose", "reshape", "reshape", "broadcast", "narrow", "windows"):
        case "reshape":
            sizes, left = [], math.prod(x.shape)
            for _ in range(r.choose(0, 1, 2, 3, 3, 3, 4)):
                sizes.append(r.choose(*(n for n in range(1, min(left, 64) + 1) if left % n == 0)))
                left //= sizes[-1]
            return reshaped(r, x, [*sizes, left])
        case "transpose":
            axes = [axes[other] for other in r.rng.permutation(len(axes))]
        case "broadcast":
            axes[axis] = r.between(2, 5), 0
        case "narrow":
            axes[axis] = r.choose((r.between(1, size), stride), ((size + 1) // 2, 2 * stride))
        case "windows" if size > 1 and len(axes) < 5:
            axes[axis : axis + 1] = (size - 1, stride), (2, stride)
    sizes, strides = zip(*axes, strict=True)
    return r.call(reinterpreted, x, sizes=sizes, strides=strides, is_exact=True)


def retype(r):
    """Integers are cut into bytes, or the top bit of any type is flipped. Floats that are close differ in bits."""
    x = r.pick_any()
    layout, size = {"sizes": x.shape, "strides": strides_of(x.expression.tensor)}, x.dtype.itemsize
    if x.is_exact and not is_float(x.dtype) and r.chance(0.5):
        return r.call(reinterpreted, x, sizes=(extent(x), size), data_type="uint8", is_exact=True)
    bits = r.call(reinterpreted, x, **layout, data_type=f"uint{8 * size}", is_exact=True)
    flipped = r.call(dml.element_wise_bit_xor, bits, np.full(1, 1 << 8 * size - 1, bits.dtype), is_exact=True)
    result = r.call(reinterpreted, flipped, sizes=x.shape, data_type=x.dtype.name, is_exact=True)
    if is_float(x.dtype):
        r.hide(bits, flipped)
    return result


def relayout(r):
    x = r.pick()
    order = (0, 2, 3, 1) if len(x.shape) == 4 and r.chance(0.6) else r.rng.permutation(len(x.shape)).tolist()
    padded = [size + 1 if r.chance(0.1) else size for size in x.shape]  # which leaves gaps
    return r.call(written_with_strides, x, strides=packed_strides(padded, order), is_exact=True)


def _axis(r, x):
    return 1 if len(x.shape) == 4 and r.chance(0.5) else r.between(0, len(x.shape) - 1)


def join(r):
    x = r.pick_any()
    axis = _axis(r, x)
    rest = [(v.dtype, v.shape[:axis], v.shape[axis + 1 :], len(v.shape)) for v in (x, *r.values)]
    fitting = [value for value, key in zip(r.values, rest[1:], strict=True) if key == rest[0]]
    parts = [
        r.choose(*fitting) if r.chance(0.8) else r.second_operand(x, broadcasts=False) for _ in range(r.between(1, 2))
    ]
    parts.insert(r.between(0, len(parts)), x)
    return r.call(dml.join, parts, axis=axis, is_exact=True)


def split(r):
    x = r.pick_any()
    axis = _axis(r, x)
    first = r.between(1, x.shape[axis])
    return r.call(dml.split, x, sections=[n for n in (first, x.shape[axis] - first) if n], axis=axis, is_exact=True)


def sliced(r):
    x = r.pick_any()
    offsets = [r.sometimes(r.between(0, size - 1), 0.3) for size in x.shape]
    strides = [r.choose(1, 1, 1, 1, 2, -1) for _ in x.shape]
    return r.call(dml.slice1, x, input_window_offsets=offsets, input_window_strides=strides, is_exact=True)


def gather(r):
    x = r.pick_any()
    axis = _axis(r, x)
    indices = r.rng.integers(0, x.shape[axis], r.between(1, x.shape[axis] + 2)).astype(np.int32)
    return r.call(dml.gather, x, indices, axis=axis, is_exact=True)


def scatter(r):
    x = r.pick_any()
    axis = _axis(r, x)
    indices = np.argsort(r.rng.random(x.shape), axis).take(range(r.between(1, x.shape[axis])), axis).astype(np.int32)
    return r.call(dml.scatter_elements, x, indices, r.random(indices.shape, x.dtype), axis=axis, is_exact=True)


def pad(r):
    x = r.pick_any()
    start, end = ([r.choose(0, 0, 1, 2) for _ in x.shape] for _ in range(2))
    for axis in range(len(x.shape) - 2):  # only the last two axes are padded
        start[axis] = end[axis] = 0
    mode = {"padding_mode": r.choose("constant", "constant", "edge"), "padding_value": r.choose(0, 0, 1)}
    return r.call(dml.padding, x, start_padding=start, end_padding=end, **mode, is_exact=True)


def shuffle(r):
    x = r.pick_image()
    if x.shape[1] % 4 == 0:
        return r.call(dml.depth_to_space, x, block_size=2, is_exact=True)
    return r.call(dml.tile, x, repeats=[r.choose(1, 1, 2) for _ in x.shape], is_exact=True)


GENERATORS = {
    reinterpret: 7,
    retype: 1,
    relayout: 1,
    join: 3,
    split: 2,
    sliced: 2,
    gather: 1,
    scatter: 0.5,
    pad: 1,
    shuffle: 1,
}
