"""The 17 activations in PyTorch, with a bound on the error of a float32 implementation of each."""

import math

import torch
import torch.nn.functional as F

from anydml import ops
from anydml.schema.fields import Kind
from tests.support.layouts import pick

ORACLES = {
    ops.ActivationCelu: lambda a, x: F.celu(x, a.Alpha),
    ops.ActivationElu: lambda a, x: F.elu(x, a.Alpha),
    # F.gelu adds 1 to erf, which cancels in the negative tail.
    ops.ActivationGelu: lambda a, x: x * (torch.erfc(-x / math.sqrt(2)) / 2),
    ops.ActivationHardSigmoid: lambda a, x: torch.clamp(a.Alpha * x + a.Beta, 0, 1),
    ops.ActivationIdentity: lambda a, x: x,
    ops.ActivationLeakyRelu: lambda a, x: F.leaky_relu(x, a.Alpha),
    ops.ActivationLinear: lambda a, x: a.Alpha * x + a.Beta,
    ops.ActivationParametricSoftplus: lambda a, x: a.Alpha * F.softplus(a.Beta * x, threshold=50),
    ops.ActivationRelu: lambda a, x: F.relu(x),
    ops.ActivationScaledElu: lambda a, x: a.Gamma * F.elu(x, a.Alpha),
    ops.ActivationScaledTanh: lambda a, x: a.Alpha * torch.tanh(a.Beta * x),
    ops.ActivationShrink: lambda a, x: torch.where(x.abs() > a.Threshold, x - a.Bias * x.sign(), 0),
    ops.ActivationSigmoid: lambda a, x: torch.sigmoid(x),
    ops.ActivationSoftplus: lambda a, x: F.softplus(x, a.Steepness, threshold=50),
    ops.ActivationSoftsign: lambda a, x: F.softsign(x),
    ops.ActivationTanh: lambda a, x: torch.tanh(x),
    ops.ActivationThresholdedRelu: lambda a, x: torch.where(x > a.Alpha, x, 0),
}
ACTIVATIONS = list(ORACLES)

# The activations that round at most once.
_EXACT = (
    ops.ActivationIdentity,
    ops.ActivationLeakyRelu,
    ops.ActivationRelu,
    ops.ActivationShrink,
    ops.ActivationThresholdedRelu,
)
# The activations that round a product of x before the function proper, as if x were off by a rounding or two.
_SCALE_THEIR_ARGUMENT = (
    ops.ActivationCelu,
    ops.ActivationGelu,
    ops.ActivationHardSigmoid,
    ops.ActivationLinear,
    ops.ActivationParametricSoftplus,
    ops.ActivationScaledTanh,
    ops.ActivationSoftplus,
)


def short_name(kind):
    return kind.__name__.removeprefix("Activation")


def random_activation(rng, kind, choices=(0.1, 0.3, 0.75, 1.0, 1.7, 2.5), **tensors):
    return kind(**{field.name: pick(rng, choices) for field in kind.fields() if field.kind is Kind.FLOAT}, **tensors)


def activate(activation, x):
    return x if activation is None else ORACLES[type(activation)](activation, x)


def activate_with_error(activation, x, eps, x_error=0.0):
    """The exact result, and a bound on the error: 4 ULP, plus what the error of the argument becomes."""
    y = activate(activation, x)
    if isinstance(activation, _SCALE_THEIR_ARGUMENT):
        x_error = x_error + eps * x.abs()
    propagated = torch.maximum(*((activate(activation, x + step) - y).abs() for step in (x_error, -x_error)))
    propagated = propagated.nan_to_num(0, posinf=0)
    if activation is None or isinstance(activation, _EXACT):
        return y, propagated + eps / 2 * y.abs()
    underflow = 64 * 2.0**-149  # a few ULP of a subnormal factor, times the other factor
    return y, propagated + 4 * eps * y.abs() + underflow
