"""GEMM, layers of well-known convolutional networks, and their integer forms."""

import dataclasses
import itertools

import torch
from torch.nn import functional

from anydml import ops
from bench.families.workload import Job, Workload
from bench.operands import apply
from bench.peers.onnx_node import OnnxNode


def owning(ours, name):
    """Flags the tensor OWNED_BY_DML, as a DirectML program marks its constant weights."""
    owned = dataclasses.replace(getattr(ours.desc, name), Flags="owned_by_dml")
    return ours._replace(desc=dataclasses.replace(ours.desc, **{name: owned}))


def gemm(on, rows, k_size, columns, dtype="float32", constant=False, trans_b=False, batch=()):
    a = on.random((*batch, rows, k_size), dtype)
    b = on.random((*batch, columns, k_size) if trans_b else (*batch, k_size, columns), dtype)
    ours = apply(ops.Gemm, a, on.constant(b) if constant else b, trans_b=int(trans_b))
    return Job(
        owning(ours, "BTensor") if constant else ours,
        torch=lambda out: torch.matmul(a, b.mT if trans_b else b, out=out),
        onnx=OnnxNode("Gemm", a, b, transB=1)
        if trans_b and not batch
        else OnnxNode("MatMul", a, b.mT if trans_b else b),
    )


def linear_gelu(on):
    dtype = on.pick("float32", "float16")
    x = on.random((on.pick(128, 4096), 768), dtype)
    w, bias = (on.constant(on.random(sizes, dtype, low=-0.1, high=0.1)) for sizes in ((3072, 768), (3072,)))
    return Job(
        owning(apply(ops.Gemm, x, w, bias, trans_b="transpose", fused_activation=ops.ActivationGelu()), "BTensor"),
        torch=lambda: functional.gelu(functional.linear(x, w, bias)),
        onnx=OnnxNode("Gelu", OnnxNode("Gemm", x, w, bias, transB=1), opset=20),
    )


def convolution(on, channels, filters, size, window, stride, groups, nhwc, dtype="float32", backward=False):
    """The convolution has a bias, and constant weights."""
    x, padding = on.random((on.pick(1, 32), channels, size, size), dtype, nhwc=nhwc), (window - 1) // 2
    leading = (channels, filters // groups) if backward else (filters, channels // groups)
    w, bias = on.constant(on.random((*leading, window, window), dtype)), on.constant(on.random((filters,), dtype))
    own_w = w.contiguous(memory_format=torch.channels_last) if nhwc else w
    attributes = {"strides": stride, "start_padding": padding, "end_padding": padding, "group_count": groups}
    function = functional.conv_transpose2d if backward else functional.conv2d
    return Job(
        owning(apply(ops.Convolution, x, w, bias, direction=int(backward), **attributes), "FilterTensor"),
        torch=lambda: function(x, own_w, bias, stride, padding, groups=groups),
        onnx=OnnxNode(
            "ConvTranspose" if backward else "Conv", x, w, bias, strides=[stride] * 2, pads=[padding] * 4, group=groups
        ),
    )


def _weights(on, sizes):
    """Weights of 7 bits, since without VNNI the peers' products of full bytes saturate."""
    return on.constant(on.random(sizes, "int8", low=-64, high=64))


def _scalars(on, dtype, *values):
    return [on.constant(on.tensor(value, dtype)) for value in values]


def integer_product(on, kind, rows, k_size=768, columns=3072):
    """PyTorch takes only int8 without zero points, and the CPU's peers are fastest with uint8."""
    rows, dtype = on.pick(rows, max(32, 8 * rows)), on.pick("uint8", "int8")
    a, b = on.random((rows, k_size), dtype, low=0, high=128), _weights(on, (columns, k_size)).T
    b = b if on.is_gpu else on.constant(b.contiguous())
    a_scale, b_scale, scale = _scalars(on, "float32", 0.02, 0.01, 0.25)
    (a_zero,), (b_zero,) = ([None], [None]) if on.is_gpu else (_scalars(on, "uint8", 60), _scalars(on, "int8", 0))
    quantized = a, a_scale, a_zero, b, b_scale, b_zero
    if kind is ops.MatrixMultiplyInteger:
        ours, node = apply(kind, a, a_zero, b), OnnxNode("MatMulInteger", a, b, a_zero)
        in_torch = lambda out: torch._int_mm(a, b, out=out)  # noqa: E731
    elif kind is ops.MatrixMultiplyIntegerToFloat:
        ours, node = (
            apply(kind, *quantized),
            OnnxNode("MatMulIntegerToFloat", a, b, a_scale, b_scale, a_zero, domain="com.microsoft"),
        )
        in_torch = lambda out: torch.mul(torch._int_mm(a, b), 2e-4, out=out)  # noqa: E731
    else:
        ours, node = apply(kind, *quantized, scale, a_zero), OnnxNode("QLinearMatMul", *quantized, scale, a_zero)
        in_torch = lambda: (torch._int_mm(a, b) * 8e-4).round_().clamp_(-128, 127).to(torch.int8)  # noqa: E731
    tolerance = 0.01 if kind is ops.QuantizedLinearMatrixMultiply else None  # a tie may go either way
    return Job(owning(ours, "BTensor"), torch=on.pick((), in_torch), onnx=node, tolerance=tolerance)


def integer_convolution(on, kind, channels, filters, size, window, groups, nhwc):
    """On the GPU, PyTorch has to convolve in float16."""
    x, padding = on.random((on.pick(1, 32), channels, size, size), "uint8", low=0, high=16, nhwc=nhwc), window // 2
    w = _weights(on, (filters, channels // groups, window, window))
    (x_zero, zero), (w_zero,) = _scalars(on, "uint8", 8, 128), _scalars(on, "int8", 0)
    x_scale, w_scale, scale = _scalars(on, "float32", 0.5, 0.01, 0.25)
    half = w.half().contiguous(memory_format=torch.channels_last if nhwc else torch.contiguous_format)
    inputs = (x, x_scale, x_zero, w, w_scale, w_zero)
    attributes = {"start_padding": padding, "end_padding": padding, "group_count": groups}
    in_onnx = {"pads": [padding] * 4, "group": groups}

    def in_torch():
        sums = functional.conv2d(x.half() - 8, half, None, 1, padding, groups=groups)
        return sums.int() if kind is ops.ConvolutionInteger else (sums * 0.02 + 128.5).clamp_(0, 255).byte()

    if kind is ops.ConvolutionInteger:
        ours, node = apply(kind, x, x_zero, w, **attributes), OnnxNode("ConvInteger", x, w, x_zero, **in_onnx)
    else:
        ours, node = (
            apply(kind, *inputs, None, scale, zero, **attributes),
            OnnxNode("QLinearConv", *inputs, scale, zero, **in_onnx),
        )
    return Job(owning(ours, "FilterTensor"), torch=on.pick((), in_torch), onnx=node, tolerance=0.01)


PRODUCTS = [(1024, 1024, 1024), (1, 768, 3072), (16, 768, 3072), (128, 768, 3072)]
WEIGHTS = {"non_constant": False, "constant": True}
LAYOUTS = {"nchw": False, "nhwc": True}
TYPES = {"float32": ("cpu", "cuda"), "float16": ("cuda",)}
# Channels, filters, size, window, stride and groups: from ResNet-50, ResNeXt-50, MobileNet and an image's decoder.
LAYERS = {
    "stem": (3, 64, 224, 7, 2, 1),
    "3x3-64": (64, 64, 56, 3, 1, 1),
    "3x3-256": (256, 256, 14, 3, 1, 1),
    "1x1": (512, 128, 28, 1, 1, 1),
    "grouped-4": (128, 128, 56, 3, 1, 32),
    "grouped-16": (512, 512, 14, 3, 1, 32),
    "to-image": (32, 3, 128, 3, 1, 1),
    "depthwise": (144, 144, 56, 3, 1, 144),
    "depthwise-strided": (192, 192, 28, 3, 2, 192),
}
INTEGER_PRODUCTS = (ops.MatrixMultiplyInteger, ops.QuantizedLinearMatrixMultiply, ops.MatrixMultiplyIntegerToFloat)

WORKLOADS = [
    *(
        Workload(f"gemm/{m}x{k}x{n}-{dtype}-{name}", gemm, m, k, n, dtype, constant, required=0.95, devices=devices)
        for (dtype, devices), (m, k, n), (name, constant) in itertools.product(TYPES.items(), PRODUCTS, WEIGHTS.items())
    ),
    *(Workload(f"gemm/{m}x768x3072-transposed", gemm, m, 768, 3072, trans_b=True) for m in (1, 16)),
    Workload("gemm/batch", gemm, 128, 64, 128, trans_b=True, batch=(4, 12)),
    Workload("gemm/linear-gelu", linear_gelu),
    *(
        Workload(f"convolution/{name}-{layout}-{dtype}", convolution, *sizes, nhwc, dtype, devices=devices)
        for (dtype, devices), (name, sizes), (layout, nhwc) in itertools.product(
            TYPES.items(), LAYERS.items(), LAYOUTS.items()
        )
    ),
    *(
        Workload(f"convolution/backward-{n}", convolution, 128, 64, 32, 4, 2, 1, nhwc, backward=True)
        for n, nhwc in LAYOUTS.items()
    ),
    *(Workload(kind.type_name.lower(), integer_product, kind, 128) for kind in INTEGER_PRODUCTS),
    Workload("matrix_multiply_integer/one-row", integer_product, ops.MatrixMultiplyInteger, 1, devices=["cpu"]),
    Workload("convolution_integer", integer_convolution, ops.ConvolutionInteger, 64, 64, 56, 3, 1, False),
    *(
        Workload(f"quantized_linear_convolution/{name}", integer_convolution, ops.QuantizedLinearConvolution, *sizes)
        for name, sizes in {
            "nchw": (64, 64, 56, 3, 1, False),
            "nhwc": (64, 64, 56, 3, 1, True),
            "depthwise-nhwc": (144, 144, 56, 3, 144, True),
        }.items()
    ),
]
