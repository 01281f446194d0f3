"""Elementwise operators and casts. Most have tensors that fit in a CPU's last cache."""

import numpy as np
import torch
from torch.nn import functional

from anydml import ops
from bench.families.workload import Job, Workload
from bench.operands import apply
from bench.peers.onnx_node import OnnxNode

aten = torch.ops.aten

USUAL = (2, 64, 56, 56), (32, 128, 56, 56)  # on the CPU, and on the GPU
LARGE = (32, 128, 56, 56), (256, 128, 56, 56)


def unary(on, kind, function, op_type, low=-4, high=4, dtype="float32", sizes=USUAL, **attributes):
    x = on.random(on.pick(*sizes), dtype, low=low, high=high)
    onnx = op_type(x) if callable(op_type) else op_type and OnnxNode(op_type, x, opset=20)
    return Job(apply(kind, x, **attributes), torch=lambda out: function(x, out=out), onnx=onnx)


def binary(on, kind, function, op_type, low=-4, high=4, dtype="float32", sizes=USUAL, other=None, **attributes):
    """`other` is the sizes of b, where it is broadcast. No b is 0."""
    a = on.random(on.pick(*sizes), dtype, low=low, high=high)
    b = on.random(a.shape if other is None else on.pick(*other), dtype, low=1, high=max(high, 7))
    is_truth = "LOGICAL" in kind.type_name
    return Job(
        apply(kind, a, b),
        torch=lambda out: function(a, b, out=out.view(torch.bool) if is_truth else out),
        onnx=op_type and OnnxNode(op_type, a, b, opset=20, **attributes),
    )


def predicate(on, kind, function, op_type, dtype):
    x = on.random(on.pick(*USUAL), dtype)
    return Job(apply(kind, x), torch=lambda: function(x), onnx=OnnxNode(op_type, x, opset=20))


def choice(on):
    condition, a, b = (on.random(on.pick(*USUAL), dtype) for dtype in ("bool", "float32", "float32"))
    return Job(
        apply(ops.ElementWiseIf, condition, a, b),
        torch=lambda out: torch.where(condition, a, b, out=out),
        onnx=OnnxNode("Where", condition, a, b),
    )


def add_and_relu(on):
    a, b = (on.random(on.pick(*USUAL)) for _ in range(2))
    return Job(
        apply(ops.ElementWiseAdd1, a, b, fused_activation=ops.ActivationRelu()),
        torch=lambda out: torch.add(a, b, out=out).relu_(),
        onnx=OnnxNode("Relu", OnnxNode("Add", a, b)),
    )


def prelu(on):
    x = on.random(on.pick(*USUAL))
    slope = on.constant(on.random((x.shape[1], 1, 1)))
    return Job(
        apply(ops.ActivationParameterizedRelu, x, slope),
        torch=lambda: functional.prelu(x, slope.view(-1)),
        onnx=OnnxNode("PRelu", x, slope),
    )


def gradient(on, kind, function, **attributes):
    x, dy = (on.random(on.pick(*USUAL), low=-4, high=4) for _ in range(2))
    return Job(apply(kind, x, dy, **attributes), torch=lambda out: function(dy, x, *attributes.values(), out))


def power_of_constant(on, exponent):
    """The exponent is a tensor of one element, as ONNX models write it."""
    x, y = on.random(on.pick(*USUAL), low=0.1, high=4), on.constant(on.tensor([exponent]))
    return Job(
        apply(ops.ElementWisePow, x, y), torch=lambda out: torch.pow(x, exponent, out=out), onnx=OnnxNode("Pow", x, y)
    )


def constant_power(on, exponent):
    x = on.random(on.pick(*USUAL), low=0.1, high=4)
    return Job(
        apply(ops.ElementWiseConstantPow, x, exponent=exponent),
        torch=lambda out: torch.pow(x, exponent, out=out),
        onnx=OnnxNode("Pow", x, [exponent]),
    )


ONNX_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7, "float16": 10}


def cast(on, source, target):
    x = on.random(on.pick(*USUAL), source, low=0, high=100)
    onnx = OnnxNode("Cast", x, to=ONNX_TYPES[target]) if {source, target} <= ONNX_TYPES.keys() else None
    return Job(apply(ops.Cast, x, data_type=target), torch=lambda out: out.copy_(x), onnx=onnx)


def value_scale(on):
    x, values = on.random((on.pick(4, 128), 3, 224, 224), low=0, high=255), [-0.485, -0.456, -0.406]
    bias = on.constant(on.tensor(values).view(3, 1, 1))
    return Job(
        apply(ops.ValueScale2d, x, scale=1 / 255, bias=values),
        torch=lambda out: torch.add(bias, x, alpha=1 / 255, out=out),
        onnx=OnnxNode("Add", OnnxNode("Mul", x, [1 / 255]), bias),
    )


def adam(on):
    """PyTorch's fused kernel works in place, so ours does too. The first run of each is from the same state."""
    size, step = on.pick(1 << 20, 1 << 24), on.tensor(10.0)
    x, m, v, g = on.random([size]), on.random([size]), on.random([size], low=0.1), on.random([size])
    ours = apply(ops.AdamOptimizer, x, m, v, g, step, learning_rate=1e-3)
    ours = ours._replace(inputs=ours.inputs | dict(zip(ops.AdamOptimizer.tensor_names()[1], (x, m, v), strict=True)))
    theirs = [tensor.clone() for tensor in (x, m, v)]
    options = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0, "eps": 1e-8}

    def fused():
        torch._fused_adam_(
            theirs[:1], [g], theirs[1:2], theirs[2:], [], [step], amsgrad=False, maximize=False, **options
        )
        return theirs

    return Job(ours, torch=fused)


def squared_difference(a, b, out):
    return aten.mse_loss.out(a, b, 0, out=out)


def clip(x):
    return OnnxNode("Clip", x, np.float32(0), np.float32(6))


# Our operator, PyTorch's, ONNX's, and the range of the arguments where it is not -4 to 4.
UNARY = [
    (ops.ElementWiseAbs, torch.abs, "Abs"),
    (ops.ElementWiseAcos, torch.acos, "Acos", -1, 1),
    (ops.ElementWiseAcosh, torch.acosh, "Acosh", 1, 9),
    (ops.ElementWiseAsin, torch.asin, "Asin", -1, 1),
    (ops.ElementWiseAsinh, torch.asinh, "Asinh"),
    (ops.ElementWiseAtan, torch.atan, "Atan"),
    (ops.ElementWiseAtanh, torch.atanh, "Atanh", -0.99, 0.99),
    (ops.ElementWiseCeil, torch.ceil, "Ceil"),
    (ops.ElementWiseCos, torch.cos, "Cos"),
    (ops.ElementWiseCosh, torch.cosh, "Cosh"),
    (ops.ElementWiseErf, torch.erf, "Erf"),
    (ops.ElementWiseExp, torch.exp, "Exp"),
    (ops.ElementWiseFloor, torch.floor, "Floor"),
    (ops.ElementWiseLog, torch.log, "Log", 0.01, 9),
    (ops.ElementWiseNegate, torch.neg, "Neg"),
    (ops.ElementWiseRecip, torch.reciprocal, "Reciprocal", 0.1, 9),
    (ops.ElementWiseRound, torch.round, "Round"),
    (ops.ElementWiseSign, torch.sign, "Sign"),
    (ops.ElementWiseSin, torch.sin, "Sin"),
    (ops.ElementWiseSinh, torch.sinh, "Sinh"),
    (ops.ElementWiseSqrt, torch.sqrt, "Sqrt", 0, 9),
    (ops.ElementWiseTan, torch.tan, "Tan"),
    (ops.ElementWiseTanh, torch.tanh, "Tanh"),
    (ops.ElementWiseBitNot, torch.bitwise_not, "BitwiseNot", 0, 999, "int32"),
    (ops.ElementWiseIdentity, lambda x, out: out.copy_(x), None),
    (ops.ActivationSwish, aten.silu.out, lambda x: OnnxNode("Mul", x, OnnxNode("Sigmoid", x))),
    (ops.ActivationHardSwish, aten.hardswish.out, "HardSwish"),
]
BINARY = [
    (ops.ElementWiseAdd, torch.add, "Add"),
    (ops.ElementWiseAtanYx, torch.atan2, None),
    (ops.ElementWiseDifferenceSquare, squared_difference, None),
    (ops.ElementWiseDivide, torch.div, "Div"),
    (ops.ElementWiseMax, torch.maximum, "Max"),
    (ops.ElementWiseMean, lambda a, b, out: torch.lerp(a, b, 0.5, out=out), "Mean"),
    (ops.ElementWiseModulusFloor, torch.remainder, None),
    (ops.ElementWiseMultiply, torch.mul, "Mul"),
    (ops.ElementWisePow, torch.pow, "Pow", 0.1, 4),
    (ops.ElementWiseLogicalLessThan, torch.lt, "Less"),
    (ops.ElementWiseBitXor, torch.bitwise_xor, "BitwiseXor", 0, 999, "int32"),
    (ops.ElementWiseLogicalAnd, torch.logical_and, "And", 0, 2, "bool"),
]
ADD = ops.ElementWiseAdd, torch.add, "Add"
CASTS = [
    *(("float32", other) for other in ("float16", "bfloat16", "int32", "uint8")),
    *((other, "float32") for other in ("float16", "uint8", "int64")),
    ("int64", "int32"),
]


def workload(name, make, *arguments, **options):
    return Workload(name, make, *arguments, in_mean=True, **options)


def name_of(kind):
    return kind.type_name.lower().removeprefix("element_wise_")


WORKLOADS = [
    *(workload(name_of(row[0]), unary, *row) for row in UNARY),
    *(workload(name_of(row[0]), binary, *row) for row in BINARY),
    workload("clip", unary, ops.ElementWiseClip, lambda x, out: torch.clamp(x, 0, 6, out=out), clip, min=0, max=6),
    workload("modulus_truncate", binary, ops.ElementWiseModulusTruncate, torch.fmod, "Mod", fmod=1),
    workload("modulus_floor/int64", binary, ops.ElementWiseModulusFloor, torch.remainder, "Mod", -999, 999, "int64"),
    workload(
        *("divide/int32", binary, ops.ElementWiseDivide),
        *(lambda a, b, out: torch.div(a, b, rounding_mode="trunc", out=out), "Div", 0, 999, "int32"),
    ),
    workload("pow/int32", binary, ops.ElementWisePow, torch.pow, "Pow", 0, 7, "int32"),
    workload("pow/square", power_of_constant, 2.0),
    *(workload(f"constant_pow/{exponent}", constant_power, exponent) for exponent in (3.0, 2.2)),
    workload(
        *("bit_shift_left", binary, ops.ElementWiseBitShiftLeft, torch.bitwise_left_shift, "BitShift", 0, 7, "uint8"),
        direction="LEFT",
    ),
    workload("is_nan", predicate, ops.ElementWiseIsNan, torch.isnan, "IsNaN", "float32"),
    workload("is_infinity", predicate, ops.ElementWiseIsInfinity, torch.isinf, "IsInf", "float32"),
    workload("logical_not", predicate, ops.ElementWiseLogicalNot, torch.logical_not, "Not", "bool"),
    workload("if", choice),
    workload("add1/relu", add_and_relu),
    workload("add/large", binary, *ADD, sizes=LARGE),
    workload("add/float16", binary, *ADD, dtype="float16"),
    workload("add/channels", binary, *ADD, other=((64, 1, 1), (128, 1, 1))),
    workload("add/rows", binary, *ADD, sizes=((512, 768), (16384, 768)), other=((768,), (768,))),
    workload("add/mask", binary, *ADD, sizes=((2, 12, 128, 128), (64, 12, 128, 128)), other=((128, 128), (128, 128))),
    workload("exp/large", unary, ops.ElementWiseExp, torch.exp, "Exp", sizes=LARGE),
    workload("exp/float16", unary, ops.ElementWiseExp, torch.exp, "Exp", dtype="float16"),
    *(workload(f"cast/{source}-{target}", cast, source, target) for source, target in CASTS),
    workload("value_scale_2d", value_scale),
    workload("activation_parameterized_relu", prelu),
    workload(
        *("activation_relu_grad", gradient, ops.ActivationReluGrad),
        lambda dy, x, out: aten.threshold_backward.grad_input(dy, x, 0, grad_input=out),
    ),
    workload(
        *("clip_grad", gradient, ops.ElementWiseClipGrad),
        lambda dy, x, low, high, out: aten.hardtanh_backward.grad_input(dy, x, low, high, grad_input=out),
        min=-1,
        max=2,
    ),
    workload("adam_optimizer", adam),
]
