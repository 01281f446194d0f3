"""Quantising and dequantising activations, and the weights of a language model in blocks of 32."""

import torch

import anydml as dml
from anydml import ops
from bench.families.workload import Job, Workload
from bench.operands import Raw, apply
from bench.peers.onnx_node import OnnxNode

STEP = 1.01 / 127  # a tolerance: peers that multiply by a reciprocal round some quotients the other way
BLOCK = 32


def activations(on, dtype="float32", **bounds):
    return on.random(on.pick((4, 64, 56, 56), (64, 128, 56, 56)), dtype, **bounds)


def parameters(on, scale, zero_point):
    return on.constant(on.tensor(scale, "float32")), on.constant(on.tensor(zero_point, "uint8"))


def quantize_linear(on):
    x, (scale, zero_point) = activations(on), parameters(on, 0.008, 128)
    return Job(
        apply(ops.ElementWiseQuantizeLinear, x, scale, zero_point),
        torch=lambda: torch.quantize_per_tensor(x, 0.008, 128, torch.quint8),
        arrange_torch=torch.int_repr,
        onnx=OnnxNode("QuantizeLinear", x, scale, zero_point),
        tolerance=STEP,
    )


def dequantize_linear(on):
    x, (scale, zero_point) = activations(on, "uint8", low=0, high=256), parameters(on, 0.008, 128)
    held = torch._make_per_tensor_quantized_tensor(x, 0.008, 128)
    return Job(
        apply(ops.ElementWiseDequantizeLinear, x, scale, zero_point),
        torch=lambda: held.dequantize(),
        onnx=OnnxNode("DequantizeLinear", x, scale, zero_point),
    )


def quantized_add(on):
    a, b = (activations(on, "uint8", low=0, high=256) for _ in range(2))
    given = (0.02, 120), (0.03, 130), (0.047, 125)
    of_a, of_b, of_output = (parameters(on, *pair) for pair in given)
    held = [torch._make_per_tensor_quantized_tensor(x, *pair) for x, pair in zip((a, b), given, strict=False)]

    def in_floats():
        """On the GPU, PyTorch cannot add these quantised tensors."""
        return torch.quantize_per_tensor(held[0].dequantize().add_(held[1].dequantize()), *given[2], torch.quint8)

    return Job(
        apply(ops.ElementWiseQuantizedLinearAdd, a, *of_a, b, *of_b, *of_output),
        torch=on.pick(lambda: torch.ops.quantized.add(*held, *given[2]), in_floats),
        arrange_torch=torch.int_repr,
        onnx=OnnxNode("QLinearAdd", a, *of_a, b, *of_b, *of_output, domain="com.microsoft"),
        tolerance=STEP,
    )


def dynamic(on):
    x = activations(on, low=-1, high=3)
    return Job(
        apply(ops.DynamicQuantizeLinear, x),
        torch=lambda: torch.quantize_per_tensor_dynamic(x, torch.quint8, False),
        arrange_torch=torch.int_repr,
        onnx=OnnxNode("DynamicQuantizeLinear", x, outputs=3),
        tolerance=STEP,
        waits=True,
    )


def weights(on, real):
    """Sizes, and a scale for each block."""
    sizes = on.pick((512, 2048), (4096, 4096))
    return sizes, on.random((sizes[0], sizes[1] // BLOCK), real, low=0.01, high=0.1)


def midpoints(on, scale):
    """ONNX's zero point is 0 unless it is given."""
    return on.random(tuple(scale.shape), "uint8", low=128, high=129)


def dequantize_blocks(on, bits):
    sizes, scale = weights(on, on.pick("float32", "float16"))
    stored = on.random((sizes[0], sizes[1] * bits // 8), "uint8", low=0, high=256)

    def in_torch(out):
        whole = stored if bits == 8 else torch.stack([stored & 15, stored >> 4], dim=-1)
        centred = (whole - 2 ** (bits - 1)).view(torch.int8)
        return torch.mul(centred.view(-1, BLOCK), scale.view(-1, 1), out=out.view(-1, BLOCK))

    node = OnnxNode("DequantizeLinear", stored, scale, midpoints(on, scale), axis=1, block_size=BLOCK, opset=21)
    return Job(
        apply(ops.Dequantize, Raw(stored, dml.TensorDesc(f"uint{bits}", sizes)), [scale]),
        torch=in_torch,
        onnx=node if bits == 8 else None,
    )


def quantize_blocks(on, bits):
    sizes, scale = weights(on, "float32")
    x = on.random(sizes, low=-(2**bits) * 0.025, high=2**bits * 0.025)

    def in_torch():
        whole = torch.div(x.view(-1, BLOCK), scale.view(-1, 1)).round_().add_(2 ** (bits - 1))
        whole = whole.clamp_(0, 2**bits - 1).to(torch.uint8)
        return whole if bits == 8 else torch.add(whole[:, ::2], whole[:, 1::2], alpha=16)

    node = OnnxNode("QuantizeLinear", x, scale, midpoints(on, scale), axis=1, block_size=BLOCK, opset=21)
    return Job(
        apply(ops.Quantize, x, [scale], data_type=f"uint{bits}"),
        torch=in_torch,
        onnx=node if bits == 8 else None,
        tolerance=STEP,
    )


WORKLOADS = [
    Workload("quantize_linear", quantize_linear, in_mean=True),
    Workload("dequantize_linear", dequantize_linear, in_mean=True),
    Workload("quantized_linear_add", quantized_add, in_mean=True),
    Workload("dynamic_quantize_linear", dynamic),
    *(Workload(f"dequantize/uint{bits}", dequantize_blocks, bits) for bits in (8, 4)),
    *(Workload(f"quantize/uint{bits}", quantize_blocks, bits) for bits in (8, 4)),
]
