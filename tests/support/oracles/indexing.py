"""The operators that take or give indices, and the running sums and products, against NumPy and PyTorch."""

import math

import numpy as np
import torch

from anydml import ops
from tests.support.accuracy import SUM, epsilon, wide
from tests.support.layouts import fit, numpy_type
from tests.support.oracles import Case, oracle
from tests.support.oracles.movement import draw_input

INDEX_TYPES = ["uint32", "int32", "int64", "uint64"]


def resized(sizes, axis, size):
    return (*sizes[:axis], size, *sizes[axis + 1 :])


def right_aligned(sizes, rank):
    """The sizes with leading 1s added or dropped to reach `rank`."""
    return ((1,) * rank + tuple(sizes))[-rank:]


def encode_indices(draw, tensor, positions, limits):
    """Writes positions as indices of the tensor's type.

    Some are negative, and in half the cases some are out of range.
    """
    dtype = numpy_type(tensor)
    is_negative = draw.rng.random(positions.shape) < (0.3 if dtype.kind == "i" else 0)
    indices = np.where(is_negative, positions - limits, positions).astype(dtype)
    if not draw.chance():
        info = np.iinfo(dtype)
        out_of_range = np.array(
            [info.max, info.max // 2 + 1, info.min or info.max - 1, min(2**32 + 1, info.max), 70], dtype
        )
        indices = np.where(
            draw.rng.random(positions.shape) < 0.2, draw.rng.choice(out_of_range, positions.shape), indices
        )
    return fit(tensor, indices.reshape(tensor.Sizes))


def decode_indices(indices, limits):
    """The positions that indices stand for, counted from the start. Out of range, they are -1 or the limit."""
    indices = indices.astype(object)
    return np.clip(np.where(indices < 0, indices + limits, indices), -1, limits).astype(np.int64)


def draw_indices(draw, sizes, limits):
    tensor = draw.input(draw.pick(INDEX_TYPES), sizes)
    return tensor, encode_indices(draw, tensor, draw.rng.integers(0, limits, sizes), limits)


@oracle(ops.Gather)
def gather(draw, kind):
    rank = draw.rank(kind.ranks)
    count = 1 if draw.plain else draw.integer(0, min(rank, 3))
    sizes = draw.sizes(rank - max(count - 1, 0), 500)
    axis, picks = draw.integer(0, len(sizes) - 1), draw.sizes(count, 40) if count else ()
    tensor = draw.input(draw.data_type(kind), right_aligned(sizes, rank))
    x, (index_tensor, indices) = draw.values(tensor), draw_indices(draw, right_aligned(picks, rank), sizes[axis])
    y = np.take(x.reshape(sizes), decode_indices(indices, sizes[axis]).reshape(picks), axis, mode="clip")
    output = draw.output(tensor.DataType, right_aligned(y.shape, rank))
    desc = kind(
        InputTensor=tensor,
        IndicesTensor=index_tensor,
        OutputTensor=output,
        Axis=axis + rank - len(sizes),
        IndexDimensions=count,
    )
    return Case(desc, {"InputTensor": x, "IndicesTensor": indices}, {"OutputTensor": y.reshape(output.Sizes)})


@oracle(ops.GatherElements)
def gather_elements(draw, kind):
    tensor, x = draw_input(draw, kind, 600)
    axis = draw.integer(0, x.ndim - 1)
    index_tensor, indices = draw_indices(draw, resized(x.shape, axis, draw.pick([2, 1, 5, 19])), x.shape[axis])
    y = np.take_along_axis(x, decode_indices(indices, x.shape[axis]).clip(0, x.shape[axis] - 1), axis)
    output = draw.output(tensor.DataType, y.shape)
    desc = kind(InputTensor=tensor, IndicesTensor=index_tensor, OutputTensor=output, Axis=axis)
    return Case(desc, {"InputTensor": x, "IndicesTensor": indices}, {"OutputTensor": y})


def scattered(draw, kind, tensor, x, index_tensor, indices, sizes, index, **attributes):
    """The case of a scatter.

    A margin round the input takes the updates that are dropped. Elements with several updates are masked.
    """
    updates_tensor = draw.input(tensor.DataType, right_aligned(sizes, len(tensor.Sizes)))
    updates, margins = draw.values(updates_tensor), [(int(own is not None),) * 2 for own in index]
    at = tuple(slice(None) if own is None else own + 1 for own in index)
    y = np.pad(x, margins)
    writers = np.zeros(y.shape, int)
    y[at] = updates.reshape(sizes)
    np.add.at(writers, at, 1)
    inside = tuple(slice(None) if own is None else slice(1, -1) for own in index)
    desc = kind(
        InputTensor=tensor,
        IndicesTensor=index_tensor,
        UpdatesTensor=updates_tensor,
        OutputTensor=draw.output(tensor.DataType, tensor.Sizes),
        **attributes,
    )
    inputs = {"InputTensor": x.reshape(tensor.Sizes), "IndicesTensor": indices, "UpdatesTensor": updates}
    return Case(desc, inputs, {"OutputTensor": np.ma.array(y, mask=writers > 1)[inside].reshape(tensor.Sizes)})


@oracle(ops.ScatterElements)
def scatter_elements(draw, kind):
    tensor, x = draw_input(draw, kind)
    axis = draw.integer(0, x.ndim - 1)
    positions = draw.rng.random(x.shape).argsort(axis).take(range(draw.integer(1, x.shape[axis])), axis)
    index_tensor = draw.input(draw.pick(INDEX_TYPES), positions.shape)
    indices = encode_indices(draw, index_tensor, positions, x.shape[axis])
    index = resized(np.indices(positions.shape), axis, decode_indices(indices, x.shape[axis]))
    return scattered(draw, kind, tensor, x, index_tensor, indices, positions.shape, index, Axis=axis)


@oracle(ops.GatherNd, ops.GatherNd1, ops.ScatterNd)
def tuples(draw, kind):
    rank = draw.rank(kind.ranks)
    sizes = draw.sizes(rank if draw.plain else draw.integer(1, rank), 600)
    batch = draw.integer(0, min(len(sizes) - 1, 2)) if kind is ops.GatherNd1 else 0
    length = draw.integer(1, len(sizes) - batch)
    own = draw.integer(0, min(rank - 1 - batch, rank - len(sizes) + length, 2))
    lead, limits = sizes[:batch] + (draw.sizes(own, 40) if own else ()), np.array(sizes[batch : batch + length])
    tensor = draw.input(draw.data_type(kind), right_aligned(sizes, rank))
    index_tensor = draw.input(draw.pick(INDEX_TYPES), right_aligned((*lead, length), rank))
    flat = np.resize(draw.rng.permutation(math.prod(limits)), lead)
    indices = encode_indices(draw, index_tensor, np.stack(np.unravel_index(flat, limits), -1), limits)
    x, index = draw.values(tensor).reshape(sizes), decode_indices(indices, limits).reshape(*lead, length)
    picked = lead + sizes[batch + length :]
    attributes = {"InputDimensionCount": len(sizes), "IndicesDimensionCount": len(lead) + 1}
    if kind is ops.ScatterNd:
        index = [*np.moveaxis(index, -1, 0), *[None] * (len(sizes) - length)]
        return scattered(draw, kind, tensor, x, index_tensor, indices, picked, index, **attributes)
    y = np.asarray(x[(*np.indices(lead)[:batch], *np.moveaxis(index.clip(0, limits - 1), -1, 0))])
    attributes |= {"BatchDimensionCount": batch} if kind is ops.GatherNd1 else {}
    output = draw.output(tensor.DataType, right_aligned(picked, rank))
    desc = kind(InputTensor=tensor, IndicesTensor=index_tensor, OutputTensor=output, **attributes)
    inputs = {"InputTensor": x.reshape(tensor.Sizes), "IndicesTensor": indices}
    return Case(desc, inputs, {"OutputTensor": y.reshape(output.Sizes)})


@oracle(ops.OneHot)
def one_hot(draw, kind):
    sizes = draw.sizes(draw.rank(kind.ranks))
    axis = draw.integer(0, len(sizes) - 1)
    index_tensor, indices = draw_indices(draw, resized(sizes, axis, 1), sizes[axis])
    tensor = draw.input(
        draw.data_type(kind), right_aligned(draw.pick([(2,), (3, 1), (2, 2)][: len(sizes)]), len(sizes))
    )
    values, output = draw.values(tensor), draw.output(tensor.DataType, sizes)
    y = values.ravel()[(np.indices(sizes)[axis] == decode_indices(indices, sizes[axis])).astype(int)]
    desc = kind(IndicesTensor=index_tensor, ValuesTensor=tensor, OutputTensor=output, Axis=axis)
    return Case(desc, {"IndicesTensor": indices, "ValuesTensor": values}, {"OutputTensor": y})


def sorted_order(x, axis, descending):
    """PyTorch's stable sort, which also puts NaN above everything."""
    if x.dtype.kind in "iu":
        keys = torch.from_numpy(x.astype(np.int64) ^ (np.iinfo(np.int64).min if x.dtype == np.uint64 else 0))
    else:
        keys = wide(x)
    return torch.sort(keys, dim=axis, descending=descending, stable=True).indices.numpy()


@oracle(ops.TopK, ops.TopK1)
def top_k(draw, kind):
    tensor, x = draw_input(draw, kind)
    axis = draw.integer(0, x.ndim - 1) if draw.chance() else int(np.argmax(x.shape))
    if not draw.chance():  # many ties
        x = fit(tensor, draw.rng.choice(x.ravel()[:5], x.shape))
    k = min(draw.pick([2, 1, draw.integer(1, x.shape[axis]), x.shape[axis]]), x.shape[axis])
    attributes = {"AxisDirection": draw.pick(["increasing", "decreasing"])} if kind is ops.TopK1 else {}
    order = sorted_order(x, axis, attributes.get("AxisDirection") != "increasing").take(range(k), axis)
    desc = kind(
        InputTensor=tensor,
        OutputValueTensor=draw.output(tensor.DataType, order.shape),
        OutputIndexTensor=draw.output(draw.pick(["uint32", "uint64"]), order.shape),
        Axis=axis,
        K=k,
        **attributes,
    )
    expected = {"OutputValueTensor": np.take_along_axis(x, order, axis), "OutputIndexTensor": order}
    return Case(desc, {"InputTensor": x}, expected)


@oracle(ops.NonzeroCoordinates)
def nonzero_coordinates(draw, kind):
    rank = draw.rank(kind.ranks)
    tensor = draw.input(draw.data_type(kind), draw.sizes(rank))
    x = draw.values(tensor)
    x = fit(tensor, np.where(draw.rng.random(x.shape) < draw.pick([0.5, 0.03, 0, 1]), x, np.zeros_like(x)))
    least = next((rank - axis for axis, size in enumerate(x.shape) if size > 1), 1)
    columns, hits = draw.pick([rank, least]), np.argwhere(x != 0)
    rows = np.ma.masked_all((x.size, columns), np.uint32)
    rows[: len(hits)] = hits[:, -columns:]
    count, coordinates = (
        draw.output("uint32", (1,) * rank),
        draw.output("uint32", right_aligned(rows.shape, max(rank, 2))),
    )
    desc = kind(InputTensor=tensor, OutputCountTensor=count, OutputCoordinatesTensor=coordinates)
    expected = {
        "OutputCountTensor": np.full(count.Sizes, len(hits)),
        "OutputCoordinatesTensor": rows.reshape(coordinates.Sizes),
    }
    return Case(desc, {"InputTensor": x}, expected)


def running(x, axis, is_sum, reverse=False, exclusive=False):
    """The running sums or products, and for floats their error bounds."""
    is_exact = x.dtype.kind in "iu"
    rows = np.moveaxis(x if is_exact else x.astype(np.longdouble), axis, -1)[..., :: -1 if reverse else 1]
    if exclusive:
        rows = np.insert(rows[..., :-1], 0, 0 if is_sum else 1, -1)
    y = (np.cumsum if is_sum else np.cumprod)(rows, -1, rows.dtype)
    # Each multiplication rounds once, however they are grouped.
    error = SUM * np.cumsum(abs(rows), -1) if is_sum else abs(y) * np.arange(1, rows.shape[-1] + 1) / 2
    y, error = (np.moveaxis(array[..., :: -1 if reverse else 1], -1, axis) for array in (y, error))
    return (y, {}) if is_exact else (y.astype(np.float64), {"OutputTensor": np.float64(error) * epsilon(x.dtype)})


@oracle(ops.CumulativeSummation, ops.CumulativeProduct)
def cumulative(draw, kind):
    tensor, x = draw_input(draw, kind)
    is_sum, reverse, exclusive = kind is ops.CumulativeSummation, not draw.chance(), not draw.chance()
    if not is_sum:  # neither the integers nor the floats may run down to 0
        x = (
            x | 1
            if x.dtype.kind in "iu"
            else fit(tensor, np.copysign(draw.rng.uniform(0.7, 1.4, x.shape), wide(x).numpy()))
        )
    axis = draw.integer(0, x.ndim - 1)
    desc = kind(
        InputTensor=tensor,
        OutputTensor=draw.output(tensor.DataType, x.shape),
        Axis=axis,
        AxisDirection="decreasing" if reverse else "increasing",
        **{"HasExclusiveSum" if is_sum else "HasExclusiveProduct": exclusive},
    )
    y, errors = running(x, axis, is_sum, reverse, exclusive)
    return Case(desc, {"InputTensor": x}, {"OutputTensor": y}, errors)
