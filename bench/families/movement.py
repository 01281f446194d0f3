"""Operators that move or fill in values: transposing copies, joins, slices, padding, tiles and generators."""

import math

import torch
from torch.nn import functional

from anydml import ops
from bench.families.workload import Job, Workload
from bench.operands import apply
from bench.peers.onnx_node import OnnxNode


def batch(on, sizes, dtype="float32", **options):
    return on.random((on.pick(1, 16) * sizes[0], *sizes[1:]), dtype, **options)


def transpose(on, sizes, order, dtype="float32"):
    x = batch(on, sizes, dtype, low=0, high=99)
    transposed = apply(ops.ElementWiseIdentity, x.permute(order))
    packed = apply(ops.ElementWiseIdentity, x.permute(order).contiguous()).desc.OutputTensor
    return Job(
        transposed._replace(desc=ops.ElementWiseIdentity(InputTensor=transposed.desc.InputTensor, OutputTensor=packed)),
        torch=lambda out: out.copy_(x.permute(order)),
        onnx=OnnxNode("Transpose", x, perm=list(order)),
    )


def join(on, sizes, axis, lengths):
    parts = [batch(on, (*sizes[:axis], length, *sizes[axis + 1 :])) for length in lengths]
    return Job(
        apply(ops.Join, parts, axis=axis),
        torch=lambda out: torch.cat(parts, axis, out=out),
        onnx=OnnxNode("Concat", *parts, axis=axis),
    )


def split(on):
    x = batch(on, (4, 256, 2304))
    node = OnnxNode("Split", x, [768] * 3, axis=2, outputs=3)
    return Job(
        apply(ops.Split, x, sections=3, axis=2),
        torch=lambda: torch.split_with_sizes_copy(x, [768] * 3, 2),
        onnx=[node[number] for number in range(3)],
    )


def crop(on, step):
    x = batch(on, (4, 3, 512, 512))
    window = {"input_window_offsets": (0, 0, 16, 16), "input_window_strides": (1, 1, step, step)}
    return Job(
        apply(ops.Slice1, x, **window),
        torch=lambda out: out.copy_(x[..., 16::step, 16::step]),
        onnx=OnnxNode("Slice", x, [16, 16], [512, 512], [2, 3], [step, step]),
    )


def flip(on):
    x = batch(on, (4, 3, 512, 512))
    return Job(
        apply(ops.Slice1, x, input_window_strides=(1, 1, 1, -1)),
        torch=lambda: x.flip(3),
        onnx=OnnxNode("Slice", x, [-1], [-513], [3], [-1]),
    )


def slice_grad(on):
    dy = batch(on, (4, 256, 768))
    sizes, window = (*dy.shape[:2], 2304), {"input_window_offsets": (0, 0, 768), "input_window_sizes": dy.shape}
    return Job(
        apply(ops.SliceGrad, dy, sizes=sizes, **window),
        torch=lambda: torch.ops.aten.slice_backward(dy, sizes, 2, 768, 1536, 1),
    )


def pad(on, mode, torch_mode, onnx_mode, width, nhwc=False):
    x, widths = batch(on, (2, 64, 112, 112), nhwc=nhwc), [0, 0, width, width]
    return Job(
        apply(ops.Padding1, x, padding_mode=mode, start_padding=widths, end_padding=widths),
        torch=lambda: functional.pad(x, [width] * 4, torch_mode),
        onnx=OnnxNode("Pad", x, widths * 2, mode=onnx_mode),
    )


def tile(on):
    x, repeats = batch(on, (2, 8, 1, 512, 64)), [1, 1, 4, 1, 1]
    return Job(apply(ops.Tile, x, repeats=repeats), torch=lambda: x.repeat(repeats), onnx=OnnxNode("Tile", x, repeats))


def depth_to_space(on, block):
    x = batch(on, (1, 64, 180, 320))
    return Job(
        apply(ops.DepthToSpace1, x, block_size=block, order="column_row_depth"),
        torch=lambda: torch.pixel_shuffle(x, block),
        onnx=OnnxNode("DepthToSpace", x, blocksize=block, mode="CRD"),
    )


def space_to_depth(on):
    x = batch(on, (2, 3, 640, 640))
    blocks = x.view(-1, 3, 320, 2, 320, 2).permute(0, 3, 5, 1, 2, 4)
    return Job(
        apply(ops.SpaceToDepth, x, block_size=2),
        torch=lambda: blocks.contiguous(),
        onnx=OnnxNode("SpaceToDepth", x, blocksize=2),
    )


def reverse_subsequences(on):
    x = on.random((100, on.pick(64, 1024), 256))
    lengths, steps = on.random([x.shape[1]], "int64", low=50, high=101), on.tensor(range(100))[:, None]
    positions = torch.where(steps < lengths, lengths - 1 - steps, steps)[..., None].expand_as(x)
    return Job(
        apply(ops.ReverseSubsequences, x, lengths.view(torch.uint64)[:, None], axis=0),
        torch=lambda out: torch.gather(x, 0, positions, out=out),
        onnx=OnnxNode("ReverseSequence", x, lengths),
    )


def fill(on):
    sizes = (on.pick(2048, 32768), 1024)
    return Job(apply(ops.FillValueConstant, sizes=sizes, data_type="float32", value=3), torch=lambda out: out.fill_(3))


def sequence(on):
    count = on.pick(1 << 20, 1 << 24)
    return Job(
        apply(ops.FillValueSequence, sizes=[count], data_type="int64"), torch=lambda out: torch.arange(count, out=out)
    )


def triangle(on):
    x = batch(on, (12, 512, 512))
    return Job(
        apply(ops.DiagonalMatrix1, x, value=0, diagonal_fill_begin=1, diagonal_fill_end=2**31 - 1),
        torch=lambda out: torch.tril(x, out=out),
        onnx=OnnxNode("Trilu", x, upper=0),
    )


def random(on):
    state = on.tensor([0, 0, 0, 0, 1, 2], "int32").view(torch.uint32)
    return Job(
        apply(ops.RandomGenerator, state, sizes=[on.pick(1 << 20, 1 << 25)]),
        torch=lambda out: out.view(torch.int32).random_(),
        tolerance=math.inf,
    )


WORKLOADS = [
    Workload("transpose/matrices", transpose, (2, 1024, 1024), (0, 2, 1), in_mean=True),
    Workload("transpose/heads", transpose, (4, 512, 12, 64), (0, 2, 1, 3), in_mean=True),
    Workload("transpose/to-nhwc", transpose, (8, 64, 56, 56), (0, 2, 3, 1), in_mean=True),
    Workload("transpose/to-nchw-float16", transpose, (8, 56, 56, 64), (0, 3, 1, 2), "float16", in_mean=True),
    Workload("transpose/rgb-to-planes", transpose, (4, 480, 640, 3), (0, 3, 1, 2), "uint8", in_mean=True),
    Workload("join/channels", join, (4, 0, 56, 56), 1, (64, 128, 32, 32), in_mean=True),
    Workload("join/features", join, (32, 512, 0), 2, (64, 64), in_mean=True),
    Workload("join/cache", join, (2, 12, 0, 64), 2, (1023, 1), in_mean=True),
    Workload("split/qkv", split),
    Workload("slice/crop", crop, 1),
    Workload("slice/every-other", crop, 2),
    Workload("slice/flip", flip),
    Workload("slice_grad/third", slice_grad),
    Workload("padding/constant", pad, "constant", "constant", "constant", 1),
    Workload("padding/reflection", pad, "reflection", "reflect", "reflect", 3),
    Workload("padding/edge-nhwc", pad, "edge", "replicate", "edge", 1, nhwc=True),
    Workload("tile/heads", tile),
    Workload("depth_to_space/2", depth_to_space, 2),
    Workload("depth_to_space/4", depth_to_space, 4),
    Workload("space_to_depth/2", space_to_depth),
    Workload("reverse_subsequences/time", reverse_subsequences),
    Workload("fill/constant", fill),
    Workload("fill/sequence", sequence),
    Workload("diagonal_matrix/tril", triangle),
    Workload("random_generator/bits", random),
]
