"""The operators that move values by their attributes alone, against NumPy and PyTorch."""

import numpy as np
import torch

from anydml import ops
from tests.support.layouts import numpy_type
from tests.support.oracles import Case, oracle


def bits(values):
    """The values' bits as a tensor of signed integers, since PyTorch lacks some of the types."""
    return torch.from_numpy(values.view(f"i{values.itemsize}"))


def draw_input(draw, kind, most=2000):
    tensor = draw.input(draw.data_type(kind), draw.sizes(draw.rank(kind.ranks), most))
    return tensor, draw.values(tensor)


def moved(draw, kind, tensor, x, y, **attributes):
    desc = kind(InputTensor=tensor, OutputTensor=draw.output(tensor.DataType, y.shape), **attributes)
    return Case(desc, {"InputTensor": x}, {"OutputTensor": y})


def draw_scalar(draw, tensor):
    """A random number of the tensor's type, as the Python int or float that a description holds."""
    value = draw.values(draw.output(tensor.DataType, (1,)))[0]
    return 3 if draw.plain else int(value) if value.dtype.kind in "iu" else float(value)


@oracle(ops.Slice)
def slice_(draw, kind):
    tensor, x = draw_input(draw, kind)
    offsets = [draw.integer(0, size // 2) for size in x.shape]
    strides = [draw.pick([1, 1, 2, 3]) for _ in x.shape]
    y = x[tuple(slice(offset, None, stride) for offset, stride in zip(offsets, strides, strict=True))]
    y = y[tuple(slice(draw.integer((size + 1) // 2, size)) for size in y.shape)]
    return moved(draw, kind, tensor, x, y, Offsets=offsets, Sizes=y.shape, Strides=strides)


@oracle(ops.Slice1, ops.SliceGrad)
def windowed_slice(draw, kind):
    tensor, x = draw_input(draw, kind)
    offsets = [draw.integer(0, size // 2) for size in x.shape]
    sizes = [draw.integer((size - at + 1) // 2, size - at) for size, at in zip(x.shape, offsets, strict=True)]
    choices = draw.pick([[1, -1, 1, 2, -2, 3]] * 2 + [[1]])
    strides = [draw.pick(choices) for _ in x.shape]
    short = [-1 if size > abs(step) and not draw.chance() else None for size, step in zip(sizes, strides, strict=True)]

    def window(array):
        array = array[tuple(slice(offset, offset + size) for offset, size in zip(offsets, sizes, strict=True))]
        return array[tuple(slice(None, None, step) for step in strides)][tuple(map(slice, short))]

    attributes = {"InputWindowOffsets": offsets, "InputWindowSizes": sizes, "InputWindowStrides": strides}
    if kind is ops.Slice1:
        return moved(draw, kind, tensor, x, window(x), **attributes)
    incoming, dx = draw.input(tensor.DataType, window(x).shape), np.zeros_like(x)
    window(dx)[...] = dy = draw.values(incoming)
    desc = kind(InputGradientTensor=incoming, OutputGradientTensor=draw.output(tensor.DataType, x.shape), **attributes)
    return Case(desc, {"InputGradientTensor": dy}, {"OutputGradientTensor": dx})


def draw_parts(draw, kind):
    sizes = draw.sizes(draw.rank(kind.ranks), 500)
    axis = draw.integer(0, len(sizes) - 1)
    lengths = [draw.pick([sizes[axis], sizes[axis], 1, 3]) for _ in range(draw.pick([2, 1, 3, 6]))]
    return draw.data_type(kind), axis, [(*sizes[:axis], length, *sizes[axis + 1 :]) for length in lengths]


@oracle(ops.Join)
def join(draw, kind):
    dtype, axis, parts = draw_parts(draw, kind)
    tensors = [draw.input(dtype, sizes) for sizes in parts]
    inputs = {f"InputTensors[{number}]": draw.values(tensor) for number, tensor in enumerate(tensors)}
    y = np.concatenate(list(inputs.values()), axis)
    return Case(
        kind(InputTensors=tensors, OutputTensor=draw.output(dtype, y.shape), Axis=axis), inputs, {"OutputTensor": y}
    )


@oracle(ops.Split)
def split(draw, kind):
    dtype, axis, parts = draw_parts(draw, kind)
    tensor = draw.input(dtype, np.concatenate([np.empty(sizes) for sizes in parts], axis).shape)
    x = draw.values(tensor)
    expected = np.split(x, np.cumsum([sizes[axis] for sizes in parts])[:-1], axis)
    desc = kind(InputTensor=tensor, OutputTensors=[draw.output(dtype, sizes) for sizes in parts], Axis=axis)
    return Case(desc, {"InputTensor": x}, {f"OutputTensors[{number}]": y for number, y in enumerate(expected)})


NUMPY_PADDING = {
    "constant": "constant",
    "edge": "edge",
    "reflection": "reflect",
    "symmetric": "symmetric",
    "wrap": "wrap",
}


@oracle(ops.Padding, ops.Padding1)
def padding(draw, kind):
    tensor, x = draw_input(draw, kind, 600)
    mode, widths = draw.pick(list(NUMPY_PADDING)), np.zeros((x.ndim, 2), int)
    for axis in {x.ndim - 1, draw.integer(0, x.ndim - 1), draw.integer(0, x.ndim - 1)}:
        widths[axis] = [draw.pick([1, 0, 2, 3, min(2 * x.shape[axis] + 1, 9)]) for _ in range(2)]
    if kind is ops.Padding:
        attributes = {"PaddingValue": draw.pick([10.75, 0.0, 100.0])}
    else:
        attributes = {"PaddingValueDataType": tensor.DataType, "PaddingValue": draw_scalar(draw, tensor)}
    value = np.array(attributes["PaddingValue"]).astype(numpy_type(tensor))
    y = np.pad(x, widths, NUMPY_PADDING[mode], **{"constant_values": value} if mode == "constant" else {})
    return moved(
        draw, kind, tensor, x, y, PaddingMode=mode, StartPadding=widths[:, 0], EndPadding=widths[:, 1], **attributes
    )


@oracle(ops.Tile)
def tile(draw, kind):
    tensor, x = draw_input(draw, kind, 300)
    repeats = [1] * x.ndim
    for _ in range(3):
        repeats[draw.integer(0, x.ndim - 1)] = draw.pick([2, 1, 3, 5])
    return moved(draw, kind, tensor, x, np.tile(x, repeats), Repeats=repeats)


@oracle(ops.DepthToSpace, ops.DepthToSpace1, ops.SpaceToDepth, ops.SpaceToDepth1)
def blocks(draw, kind):
    """PyTorch has the order COLUMN_ROW_DEPTH. Permuting the channels converts either order to the other."""
    (n, c, h, w), block = draw.sizes(4, 500), draw.pick([2, 2, 1, 3, 4])
    attributes = {"BlockSize": block}
    if kind in (ops.DepthToSpace1, ops.SpaceToDepth1):
        attributes["Order"] = draw.pick(["column_row_depth", "depth_column_row"])
    is_pytorchs = attributes.get("Order") == "column_row_depth"
    channels = torch.arange(c * block**2)
    if issubclass(kind, ops.DepthToSpace):
        x = draw.values(tensor := draw.input(draw.data_type(kind), (n, c * block**2, h, w)))
        y = torch.pixel_shuffle(bits(x) if is_pytorchs else bits(x)[:, channels.view(-1, c).T.flatten()], block)
    else:
        x = draw.values(tensor := draw.input(draw.data_type(kind), (n, c, h * block, w * block)))
        y = torch.pixel_unshuffle(bits(x), block)
        y = y if is_pytorchs else y[:, channels.view(c, -1).T.flatten()]
    return moved(draw, kind, tensor, x, y.numpy().view(x.dtype), **attributes)


@oracle(ops.ReverseSubsequences)
def reverse_subsequences(draw, kind):
    tensor, x = draw_input(draw, kind)
    axis = draw.integer(0, x.ndim - 1)
    lengths_tensor = draw.input(draw.pick(["uint32", "uint64"]), (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    lengths, y = draw.values(lengths_tensor, *draw.pick([(0, x.shape[axis] + 1)] * 3 + [()])), x.copy()
    rows, counts = np.moveaxis(y, axis, -1), np.moveaxis(lengths, axis, -1)
    for at in np.ndindex(rows.shape[:-1]):
        start = rows[at][: min(int(counts[at][0]), x.shape[axis])]
        start[...] = start[::-1].copy()
    case = moved(draw, kind, tensor, x, y, SequenceLengthsTensor=lengths_tensor, Axis=axis)
    case.inputs["SequenceLengthsTensor"] = lengths
    return case
