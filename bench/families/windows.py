"""Pooling, forward resampling, folding, local response normalisation and regions of interest."""

import math

import numpy as np
import torch
from torch.nn import functional

from anydml import ops
from bench.families.workload import Job, Workload
from bench.operands import apply
from bench.peers.onnx_node import OnnxNode

aten = torch.ops.aten

# Sizes, then the window, its stride and its padding.
RESNET = (4, 64, 112, 112), 3, 2, 1
VGG = (2, 128, 112, 112), 2, 2, 0
INCEPTION = (4, 288, 35, 35), 3, 1, 1
YOLO = (4, 256, 20, 20), 5, 1, 2
GLOBAL = (16, 2048, 7, 7), 7, 1, 0
VIDEO = (1, 64, 16, 56, 56), 2, 2, 0


def image(on, sizes, dtype="float32", **options):
    return on.random((on.pick(1, 16) * sizes[0], *sizes[1:]), dtype, **options)


def window_of(layer):
    """The layer's window as our arguments, PyTorch's and ONNX's."""
    sizes, *numbers = layer
    window, stride, padding = ([number] * (len(sizes) - 2) for number in numbers)
    ours = {"window_size": window, "strides": stride, "start_padding": padding, "end_padding": padding}
    return ours, (window, stride, padding), {"kernel_shape": window, "strides": stride, "pads": padding * 2}


def max_pooling(on, layer, nhwc=False, dtype="float32"):
    x, (ours, in_torch, in_onnx) = image(on, layer[0], dtype, low=0, high=200, nhwc=nhwc), window_of(layer)
    pool = functional.max_pool2d if x.ndim == 4 else functional.max_pool3d
    return Job(
        apply(ops.MaxPooling, x, **ours), torch=lambda: pool(x, *in_torch), onnx=OnnxNode("MaxPool", x, **in_onnx)
    )


def max_indices(on, nhwc):
    x, (ours, in_torch, in_onnx) = image(on, RESNET[0], nhwc=nhwc), window_of(RESNET)
    return Job(
        apply(ops.MaxPooling2, x, **ours, with_indices=True),
        torch=lambda: aten.max_pool2d_with_indices(x, *in_torch),
        onnx=OnnxNode("MaxPool", x, outputs=2, **in_onnx),
        arrange_torch=lambda values, indices: (values, indices + plane_starts(x)),
    )


def plane_starts(x):
    return torch.arange(0, x.numel(), math.prod(x.shape[2:]), device=x.device).reshape(*x.shape[:2], 1, 1)


def average_pooling(on, layer, nhwc=False):
    x, (ours, in_torch, in_onnx) = image(on, layer[0], nhwc=nhwc), window_of(layer)
    ways = [lambda: functional.avg_pool2d(x, *in_torch, count_include_pad=False)]
    if layer is GLOBAL:
        ways.append(lambda: x.mean((2, 3), keepdim=True))
    return Job(
        apply(ops.AveragePooling, x, **ours, include_padding=False),
        torch=ways,
        onnx=OnnxNode("GlobalAveragePool", x) if layer is GLOBAL else OnnxNode("AveragePool", x, **in_onnx),
    )


def lp_pooling(on):
    x, (ours, in_torch, in_onnx) = image(on, VGG[0]), window_of(VGG)
    return Job(
        apply(ops.LpPooling, x, **ours),
        torch=lambda: functional.lp_pool2d(x, 2, *in_torch[:2]),
        onnx=OnnxNode("LpPool", x, **in_onnx),
    )


def quantized_pooling(on, nhwc):
    x, (ours, in_torch, in_onnx) = image(on, INCEPTION[0], "uint8", low=0, high=256, nhwc=nhwc), window_of(INCEPTION)
    scale, zero = on.tensor([0.1]), on.tensor([128], "uint8")
    parameters = [np.array(0.1, np.float32), np.array(128, np.uint8)] * 2
    return Job(
        apply(ops.QuantizedLinearAveragePooling, x, scale, zero, scale, zero, **ours, include_padding=False),
        torch=lambda: functional.avg_pool2d(x.float(), *in_torch, count_include_pad=False).round_().byte(),
        onnx=OnnxNode("QLinearAveragePool", x, *parameters, domain="com.microsoft", opset=1, **in_onnx),
        tolerance=1 / 128,  # a tie may round either way
    )


def average_gradient(on, layer, nhwc=False):
    if on.is_gpu and nhwc:
        layer = (*layer[:3], 0)  # with padding, PyTorch 2.11 gives a wrong gradient there
    x, (ours, in_torch, _) = image(on, layer[0], nhwc=nhwc), window_of(layer)
    dy = functional.avg_pool2d(x, *in_torch)
    return Job(
        apply(ops.AveragePoolingGrad, dy, sizes=x.shape, **ours, include_padding=True),
        torch=lambda: aten.avg_pool2d_backward(dy, x, *in_torch, False, True, None),
    )


def max_gradient(on, layer, nhwc=False):
    """The operator is given no indices, so the peer finds them too."""
    x, (ours, in_torch, _) = image(on, layer[0], nhwc=nhwc), window_of(layer)
    dy = functional.avg_pool2d(x, *in_torch)

    def both_passes():
        _, indices = aten.max_pool2d_with_indices(x, *in_torch)
        return aten.max_pool2d_with_indices_backward(dy, x, *in_torch, 1, False, indices)

    return Job(apply(ops.MaxPoolingGrad, x, dy, **ours), torch=both_passes)


def unpooling(on):
    x = image(on, VGG[0])
    values, indices = aten.max_pool2d_with_indices(x, 2)
    flat = (indices + plane_starts(x)).view(torch.uint64)
    return Job(
        apply(ops.MaxUnpooling, values, flat, sizes=x.shape), torch=lambda: functional.max_unpool2d(values, indices, 2)
    )


def resample(on, sizes, resized, mode, nhwc=False, dtype="float32", antialias=False):
    x, is_linear = image(on, sizes, dtype, low=0, high=255, nhwc=nhwc), mode == "linear"
    full, in_torch = (*x.shape[:2], *resized), "bilinear" if is_linear else "nearest-exact"
    kind, more = (ops.Resample3, {"rounding_direction": 0, "antialiased": True}) if antialias else (ops.Resample, {})

    def interpolate(x):
        return functional.interpolate(x, resized, mode=in_torch, antialias=antialias)

    widens = on.is_gpu and dtype == "uint8"  # PyTorch interpolates no integers there
    return Job(
        apply(kind, x, sizes=full, interpolation_mode="linear" if is_linear else "nearest_neighbor", **more),
        torch=lambda: interpolate(x.float()).round_().byte() if widens else interpolate(x),
        onnx=OnnxNode(
            "Resize",
            x,
            None,
            None,
            list(full),
            mode=mode,
            antialias=int(antialias),
            exclude_outside=int(antialias),
            opset=18,
        ),
        tolerance=1 / 100 if dtype == "uint8" else 1e-3,  # the peers round their coordinates, or their weights
    )


def upsample(on):
    x = image(on, (1, 256, 40, 40))
    return Job(
        apply(ops.Upsample2D, x, scale_size=2, interpolation_mode="nearest_neighbor"),
        torch=lambda: functional.interpolate(x, scale_factor=2),
        onnx=OnnxNode("Resize", x, None, [1.0, 1.0, 2.0, 2.0]),
    )


def folding(on, kind, layer):
    x, (ours, (window, stride, padding), _) = image(on, layer[0]), window_of(layer)
    ours["window_sizes"], in_torch = ours.pop("window_size"), (window, 1, padding, stride)
    if kind is ops.Unfold:
        return Job(apply(kind, x, **ours), torch=lambda: functional.unfold(x, *in_torch))
    columns = functional.unfold(x, *in_torch)
    return Job(
        apply(kind, columns, sizes=x.shape, **ours),
        torch=lambda: functional.fold(columns, x.shape[2:], *in_torch),
        onnx=OnnxNode("Col2Im", columns, list(x.shape[2:]), window, strides=stride, pads=padding * 2, opset=18),
    )


def local_response(on, nhwc):
    x = image(on, (4, 96, 55, 55), nhwc=nhwc)
    return Job(
        apply(ops.LocalResponseNormalization, x, local_size=5),
        torch=lambda: functional.local_response_norm(x, 5),
        onnx=OnnxNode("LRN", x, size=5),
    )


def local_response_gradient(on):
    x, dy = image(on, (4, 96, 55, 55)), image(on, (4, 96, 55, 55))

    def around(values):
        return functional.avg_pool3d(values[:, None], (5, 1, 1), 1, (2, 0, 0))[:, 0]

    def by_formula():
        base = around(x * x).mul_(1e-4).add_(1)
        direct = base.pow(-0.75).mul_(dy)
        return direct.addcmul_(x, around((direct * x).div_(base)), value=-1.5e-4)

    return Job(apply(ops.LocalResponseNormalizationGrad, x, dy, local_size=5), torch=by_formula)


def regions(on, nhwc):
    """A detector's features at a sixteenth of an 800 by 1088 image, and its proposals."""
    x, count = on.random((2, 256, 50, 68), nhwc=nhwc), on.pick(200, 2000)
    corners = on.random((count, 2), low=8, high=480).round() + 0.25
    boxes = torch.cat([corners, corners + on.random((count, 2), low=32, high=300).round()], 1)
    return x, boxes, on.random([count], "int32", low=0, high=2)


def sampling_grid(x, boxes):
    """PyTorch has no such operator of its own. The regions of each image follow one another in one tall grid."""
    along = (torch.arange(14, device=x.device) + 0.5) / 14
    unit = boxes / 16 / torch.tensor([68, 50] * 2, device=x.device) * 2 - 1
    xs, ys = (torch.lerp(unit[:, axis, None], unit[:, axis + 2, None], along) for axis in range(2))
    return torch.stack(torch.broadcast_tensors(xs[:, None], ys[:, :, None]), -1).reshape(2, -1, 14, 2)


def roi_align(on, nhwc=False, gradient=False):
    x, boxes, _ = regions(on, nhwc)
    images, sizes = on.tensor(np.repeat([0, 1], len(boxes) // 2), "int32"), (len(boxes), 256, 7, 7)
    attributes = {"spatial_scale_x": 1 / 16, "spatial_scale_y": 1 / 16}
    attributes |= {"minimum_samples_per_output": 2, "maximum_samples_per_output": 2}
    grid = sampling_grid(x, boxes)
    if gradient:
        dy = on.random(sizes, nhwc=nhwc)

        def backward():
            tall = dy.reshape(2, -1, 256, 7, 7).transpose(1, 2).reshape(2, 256, -1, 7)
            samples = functional.interpolate(tall / 4, scale_factor=2)
            return aten.grid_sampler_2d_backward(samples, x, grid, 0, 1, False, [True, False])[0]

        ours = apply(ops.RoiAlignGrad, None, dy, boxes, images.view(torch.uint32), sizes=x.shape, **attributes)
        return Job(ours, torch=backward, tolerance=1e-4)
    return Job(
        apply(ops.RoiAlign, x, boxes, images.view(torch.uint32), sizes=sizes, **attributes),
        torch=lambda: functional.avg_pool2d(functional.grid_sample(x, grid, "bilinear", "border", False), 2),
        onnx=OnnxNode(
            "RoiAlign", x, boxes, images.long(), output_height=7, output_width=7, sampling_ratio=2, spatial_scale=1 / 16
        ),
        arrange_torch=lambda tall: [tall.reshape(2, 256, -1, 7, 7).transpose(1, 2).reshape(sizes)],
        tolerance=1e-4,
    )


def roi_pooling(on):
    x, boxes, images = regions(on, False)
    both = torch.cat([images[:, None].float(), boxes], 1)
    return Job(
        apply(ops.RoiPooling, x, both, pooled_size=7, spatial_scale=1 / 16),
        onnx=OnnxNode("MaxRoiPool", x, both, pooled_shape=[7, 7], spatial_scale=1 / 16),
    )


def in_both_layouts(name, make, *arguments, **options):
    layouts = {"nchw": False, "nhwc": True}
    return [Workload(f"{name}-{layout}", make, *arguments, nhwc, **options) for layout, nhwc in layouts.items()]


WORKLOADS = [
    *in_both_layouts("max_pooling/resnet", max_pooling, RESNET, in_mean=True),
    *in_both_layouts("max_pooling/vgg", max_pooling, VGG, in_mean=True),
    *in_both_layouts("max_pooling/yolo", max_pooling, YOLO, in_mean=True),
    Workload("max_pooling/video", max_pooling, VIDEO, in_mean=True),
    Workload("max_pooling/float16", max_pooling, RESNET, True, "float16", in_mean=True),
    Workload("max_pooling/uint8", max_pooling, RESNET, True, "uint8", in_mean=True, devices=["cpu"]),
    *in_both_layouts("max_pooling/indices", max_indices, in_mean=True),
    *in_both_layouts("average_pooling/inception", average_pooling, INCEPTION, in_mean=True),
    *in_both_layouts("average_pooling/global", average_pooling, GLOBAL, in_mean=True),
    Workload("lp_pooling/2x2", lp_pooling, in_mean=True),
    *in_both_layouts("quantized_pooling/inception", quantized_pooling),
    *in_both_layouts("average_pooling_grad/inception", average_gradient, INCEPTION),
    Workload("average_pooling_grad/global", average_gradient, GLOBAL),
    *in_both_layouts("max_pooling_grad/resnet", max_gradient, RESNET),
    Workload("max_unpooling/2x2", unpooling),
    *in_both_layouts("resample/linear-2x", resample, (1, 128, 64, 64), (128, 128), "linear", in_mean=True),
    *in_both_layouts("resample/nearest-2x", resample, (1, 128, 64, 64), (128, 128), "nearest", in_mean=True),
    *in_both_layouts("resample/photo", resample, (1, 3, 1080, 1920), (384, 640), "linear", in_mean=True),
    Workload("resample/photo-uint8", resample, (1, 3, 1080, 1920), (384, 640), "linear", True, "uint8", in_mean=True),
    *in_both_layouts(
        "resample/antialiased", resample, (1, 3, 1080, 1920), (224, 224), "linear", antialias=True, in_mean=True
    ),
    Workload("upsample_2d/nearest", upsample, in_mean=True),
    Workload("unfold/3x3", folding, ops.Unfold, ((1, 64, 56, 56), 3, 1, 1)),
    Workload("unfold/patches", folding, ops.Unfold, ((4, 3, 224, 224), 16, 16, 0)),
    Workload("fold/3x3", folding, ops.Fold, ((1, 64, 56, 56), 3, 1, 1)),
    Workload("fold/3x3-stride-2", folding, ops.Fold, ((1, 64, 112, 112), 3, 2, 1)),
    *in_both_layouts("local_response/alexnet", local_response, in_mean=True),
    Workload("local_response_grad/alexnet", local_response_gradient),
    *in_both_layouts("roi_align/7x7", roi_align),
    *in_both_layouts("roi_align_grad/7x7", roi_align, gradient=True),
    Workload("roi_pooling/7x7", roi_pooling, devices=["cpu"]),
]
