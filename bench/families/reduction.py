"""Reductions, softmaxes and the normalisations of groups."""

import torch
from torch.linalg import vector_norm
from torch.nn import functional

from anydml import ops
from bench.families.workload import Job, Workload
from bench.operands import apply
from bench.peers.onnx_node import OnnxNode

IN_TORCH = {
    "sum": (torch.sum, "ReduceSum"),
    "average": (torch.mean, "ReduceMean"),
    "max": (torch.amax, "ReduceMax"),
    "min": (torch.amin, "ReduceMin"),
    "l1": (lambda x, *rest, out: vector_norm(x, 1, *rest, out=out), "ReduceL1"),
    "l2": (lambda x, *rest, out: vector_norm(x, 2, *rest, out=out), "ReduceL2"),
    "log_sum_exp": (torch.logsumexp, "ReduceLogSumExp"),
    "multiply": (lambda x, axes, keep, out: torch.prod(x, axes[0], keep, out=out), "ReduceProd"),
}


def rows(on, width, count=2048, **options):
    return on.random((on.pick(count, 16 * count), width), **options)


def reduce(on, function, axes, sizes=(2048, 1024)):
    x, (in_torch, op_type) = on.random((on.pick(1, 16) * sizes[0], *sizes[1:]), low=0.99, high=1.01), IN_TORCH[function]
    return Job(
        apply(ops.Reduce, x, function=function, axes=axes),
        torch=lambda out: in_torch(x, axes, True, out=out),
        onnx=OnnxNode(op_type, x, list(axes), opset=18),
    )


def position(on, kind, axis, sizes):
    x, name = on.random((on.pick(1, 16) * sizes[0], *sizes[1:])), kind.type_name.lower()
    in_torch, with_values = getattr(torch, name), getattr(torch, name[3:])
    return Job(
        apply(kind, x, axes=axis),
        torch=[lambda out: in_torch(x, axis, True, out=out), lambda: with_values(x, axis, True).indices],
        onnx=OnnxNode("Arg" + name[3:].title(), x, axis=axis),
    )


def softmax(on, sizes, axis=-1, log=False, half=False):
    x = on.random((on.pick(1, 16) * sizes[0], *sizes[1:]), "float16" if half else "float32", low=-8, high=8)
    in_torch = torch._log_softmax if log else torch._softmax
    return Job(
        apply(ops.ActivationLogSoftmax1 if log else ops.ActivationSoftmax1, x, axes=axis),
        torch=lambda out: in_torch(x, axis, False, out=out),
        onnx=OnnxNode("LogSoftmax" if log else "Softmax", x, axis=axis),
    )


def hardmax(on):
    x = rows(on, 1000)
    return Job(
        apply(ops.ActivationHardmax1, x),
        torch=lambda out: out.zero_().scatter_(1, x.argmax(1, True), 1),
        onnx=OnnxNode("Hardmax", x),
    )


def layer_norm(on, width, dtype="float32"):
    x = rows(on, width, 2048 * 768 // width, dtype=dtype)
    scale, bias = (on.constant(on.random([width], dtype)) for _ in range(2))
    return Job(
        apply(ops.MeanVarianceNormalization1, x, scale, bias, axes=-1),
        torch=lambda: functional.layer_norm(x, [width], scale, bias),
        onnx=OnnxNode("LayerNormalization", x, scale, bias, opset=17),
    )


def rms_norm(on):
    x, scale = rows(on, 4096, 512), on.constant(on.random([4096]))
    return Job(
        apply(ops.MeanVarianceNormalization2, x, scale, axes=-1, use_mean=False),
        torch=lambda: functional.rms_norm(x, [4096], scale, 1e-5),
        onnx=OnnxNode("RMSNormalization", x, scale, opset=23),
    )


def instance_norm(on, nhwc):
    x = on.random(on.pick((1, 64, 128, 128), (32, 64, 128, 128)), nhwc=nhwc)
    scale, bias = (on.constant(on.random([64])) for _ in range(2))
    return Job(
        apply(ops.MeanVarianceNormalization, x, scale[:, None, None], bias[:, None, None], cross_channel=False),
        torch=[
            lambda: functional.instance_norm(x, weight=scale, bias=bias),
            lambda: functional.group_norm(x, 64, scale, bias),
        ],
        onnx=OnnxNode("InstanceNormalization", x, scale, bias),
    )


def lp_normalization(on):
    x = rows(on, 768)
    return Job(
        apply(ops.LpNormalization, x, axis=1),
        torch=lambda out: functional.normalize(x, out=out),
        onnx=OnnxNode("LpNormalization", x, axis=1),
    )


WORKLOADS = [
    *(Workload(f"reduce/{name}-inner", reduce, name, (1,), in_mean=name in ("sum", "max")) for name in IN_TORCH),
    *(Workload(f"reduce/{name}-outer", reduce, name, (0,), in_mean=True) for name in ("sum", "max")),
    Workload("reduce/sum-all", reduce, "sum", (0, 1), in_mean=True),
    Workload("reduce/average-planes", reduce, "average", (2, 3), (16, 2048, 7, 7), in_mean=True),
    Workload("argmax/classes", position, ops.Argmax, 1, (1024, 1000), in_mean=True),
    Workload("argmax/channels", position, ops.Argmax, 1, (1, 21, 256, 256), in_mean=True),
    Workload("argmin/classes", position, ops.Argmin, 1, (1024, 1000)),
    Workload("softmax/128", softmax, (8, 12, 128, 128), in_mean=True),
    Workload("softmax/1000", softmax, (1024, 1000), in_mean=True),
    Workload("softmax/1024-float16", softmax, (1024, 1024), half=True, in_mean=True),
    Workload("softmax/32000", softmax, (32, 32000), in_mean=True),
    Workload("softmax/channels", softmax, (1, 21, 256, 256), 1, in_mean=True),
    Workload("log_softmax/1000", softmax, (1024, 1000), log=True, in_mean=True),
    Workload("hardmax/1000", hardmax),
    Workload("layer_norm/768", layer_norm, 768, in_mean=True),
    Workload("layer_norm/96", layer_norm, 96, in_mean=True),
    Workload("layer_norm/4096-float16", layer_norm, 4096, "float16", in_mean=True),
    Workload("rms_norm/4096", rms_norm, in_mean=True),
    Workload("instance_norm/nchw", instance_norm, False, in_mean=True),
    Workload("instance_norm/nhwc", instance_norm, True, in_mean=True),
    Workload("lp_normalization/768", lp_normalization, in_mean=True),
]
