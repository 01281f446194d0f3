"""Forward resampling, the activations that can be fused, and batch normalisation."""

import torch
from torch.nn import functional

from anydml import ops
from bench.families.workload import Job, Workload
from bench.operands import apply
from bench.peers.onnx_node import OnnxNode

aten = torch.ops.aten


def resample(on, mode, nhwc):
    """Doubles the height and the width."""
    x = on.random(on.pick((4, 64, 64, 64), (32, 128, 64, 64)), nhwc=nhwc)
    sizes = (*x.shape[:2], 128, 128)

    def in_torch(out):
        if mode == "nearest":
            return aten.upsample_nearest2d.out(x, sizes[2:], out=out)
        return aten.upsample_bilinear2d.out(x, sizes[2:], False, out=out)

    # At this scale, these pick the same pixels as sampling at centres does, and they are ONNX Runtime's fast path.
    nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"} if mode == "nearest" else {}
    return Job(
        apply(ops.Resample1, x, sizes=sizes, interpolation_mode=mode),
        torch=in_torch,
        onnx=OnnxNode("Resize", x, None, [1.0, 1.0, 2.0, 2.0], mode=mode, **nearest),
    )


def activation(on, kind, in_torch, op_type, attributes):
    x = on.random(on.pick((8, 64, 56, 56), (64, 128, 56, 56)), low=-4, high=4)
    onnx = op_type and OnnxNode(op_type, x, opset=20, **attributes)
    return Job(apply(kind, x, **attributes), torch=lambda out: in_torch(x, out), onnx=onnx)


def batch_normalization(on, nhwc):
    x = on.random(on.pick((8, 64, 56, 56), (64, 128, 56, 56)), nhwc=nhwc)
    mean, variance, scale, bias = (on.random(x.shape[1:2], low=0.5) for _ in range(4))
    unused = {"save_mean": on.empty([0]), "save_invstd": on.empty([0])}
    arguments = x, scale, bias, mean, variance, False, 0.0, 1e-5
    return Job(
        apply(ops.BatchNormalization, x, mean, variance, scale, bias, axis=1),
        torch=[
            lambda out: aten.native_batch_norm.out(*arguments, out=out, **unused)[0],
            lambda: functional.batch_norm(x, mean, variance, scale, bias),  # cuDNN
        ],
        onnx=OnnxNode("BatchNormalization", x, *(on.constant(each.clone()) for each in (scale, bias, mean, variance))),
    )


# Our operator, PyTorch's with its output, ONNX's, and the attributes that ours and ONNX's share.
ACTIVATIONS = {
    "celu": (ops.ActivationCelu, lambda x, out: aten.elu.out(x, 1.5, 1, 1 / 1.5, out=out), "Celu", {"alpha": 1.5}),
    "elu": (ops.ActivationElu, lambda x, out: aten.elu.out(x, out=out), "Elu", {}),
    "gelu": (ops.ActivationGelu, lambda x, out: aten.gelu.out(x, out=out), "Gelu", {}),
    "hard_sigmoid": (
        ops.ActivationHardSigmoid,
        lambda x, out: aten.hardsigmoid.out(x, out=out),
        "HardSigmoid",
        {"alpha": 1 / 6, "beta": 0.5},
    ),
    "relu": (ops.ActivationRelu, lambda x, out: torch.clamp_min(x, 0, out=out), "Relu", {}),
    "shrink": (ops.ActivationShrink, lambda x, out: aten.hardshrink.out(x, out=out), "Shrink", {}),
    "sigmoid": (ops.ActivationSigmoid, lambda x, out: torch.sigmoid(x, out=out), "Sigmoid", {}),
    "softplus": (ops.ActivationSoftplus, lambda x, out: aten.softplus.out(x, out=out), "Softplus", {}),
    "softsign": (ops.ActivationSoftsign, lambda x, _: functional.softsign(x), "Softsign", {}),
    "tanh": (ops.ActivationTanh, lambda x, out: torch.tanh(x, out=out), "Tanh", {}),
    "thresholded_relu": (
        ops.ActivationThresholdedRelu,
        lambda x, out: aten.threshold.out(x, 1, 0, out=out),
        "ThresholdedRelu",
        {},
    ),
}
LAYOUTS = {"nchw": False, "nhwc": True}

WORKLOADS = [
    *(
        Workload(f"resample/{mode}-{layout}", resample, mode, nhwc, in_mean=True)
        for mode in ("nearest", "linear")
        for layout, nhwc in LAYOUTS.items()
    ),
    *(Workload(f"activation_{name}", activation, *row, in_mean=True) for name, row in ACTIVATIONS.items()),
    *(Workload(f"batch_normalization/{n}", batch_normalization, nhwc, in_mean=True) for n, nhwc in LAYOUTS.items()),
]
