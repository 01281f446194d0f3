"""Layer and RMS normalisation over any axes, with or without their scale and bias."""

from typing import NamedTuple

import numpy as np

from anydml.core.layout import Sizes
from anydml.onnx.converters.normalization.statistics import normalize
from anydml.onnx.evaluation.operand_checks import broadcast_shape
from anydml.onnx.evaluation.registry import recognizes
from anydml.onnx.evaluation.tensor import Producer, Tensor
from anydml.onnx.patterns.matching import base_of, either_order, number, operands, reduced, with_number


class _NormMatch(NamedTuple):
    x: Tensor
    axes: Sizes
    epsilon: float
    mean: Tensor | None = None  # what was taken off x, unless this is RMS normalisation
    scale: Tensor | None = None
    bias: Tensor | None = None


@recognizes("Add", "Div", "Mul")
def layer_norm(producer: Producer) -> Tensor | None:
    if producer.node.type == "Add":
        norm = _match_biased(producer) or _match_distributed(producer)
    else:
        norm = _match_scaled(producer)
    return norm and normalize(norm.x, norm.axes, norm.epsilon, norm.scale, norm.bias, centered=norm.mean is not None)


def _match_biased(producer: Producer) -> _NormMatch | None:
    for y, bias in either_order(producer):
        if (norm := _match_scaled(y.made_by("Div", "Mul"))) and _is_parameter(bias, norm.x):
            return norm._replace(bias=bias)
    return None


def _match_distributed(producer: Producer) -> _NormMatch | None:
    """x * gain + (bias - mean * gain), where gain = scale / deviation, as TensorFlow has it."""
    for product, shift in either_order(producer):
        if not (difference := operands(shift, "Sub")):
            continue
        bias, scaled_mean = difference
        for x, gain in either_order(product.made_by("Mul")):
            for inverse, scale in either_order(gain.made_by("Mul")):
                norm = _match_centering(_match_rms(_under_inverse_root(inverse)))
                is_whole = norm and norm.x is x and (norm.mean, gain) in either_order(scaled_mean.made_by("Mul"))
                if norm and is_whole and _is_parameter(scale, x) and _is_parameter(bias, x):
                    return norm._replace(scale=scale, bias=bias)
    return None


def _match_scaled(producer: Producer | None) -> _NormMatch | None:
    if producer is None:
        return None
    if producer.node.type != "Mul":
        return _match_plain(producer)
    for y, scale in either_order(producer):
        if (norm := _match_plain(y.made_by("Div", "Mul"))) and _is_parameter(scale, norm.x):
            return norm._replace(scale=scale)
    return _match_plain(producer)


def _match_plain(producer: Producer | None) -> _NormMatch | None:
    """x / sqrt(mean(x * x) + epsilon), where x may have had its own mean taken off."""
    if producer is None:
        return None
    if producer.node.type == "Div":
        candidates = [(producer.inputs[0], _under_root(producer.inputs[1]))]
    else:
        candidates = [(x, _under_inverse_root(inverse)) for x, inverse in either_order(producer)]
    return next(
        (_match_centering(norm) for x, radicand in candidates if (norm := _match_rms(radicand)) and norm.x is x), None
    )


def _match_rms(radicand: Tensor | None) -> _NormMatch | None:
    """Matches mean(x * x) + epsilon."""
    if not (radicand and (terms := with_number(radicand.made_by("Add"))) and (averaged := _match_mean(terms[0]))):
        return None
    (squares, axes), epsilon = averaged, terms[1]
    factors = operands(squares, "Mul")
    x = factors[0] if factors and factors[0] is factors[1] else base_of(squares, 2)
    fits_attribute = 0 <= epsilon <= 1 and float(np.float32(epsilon)) == epsilon
    return _NormMatch(x, axes, epsilon) if x and fits_attribute else None


def _match_centering(norm: _NormMatch | None) -> _NormMatch | None:
    if norm and (terms := operands(norm.x, "Sub")) and _match_mean(terms[1]) == (terms[0], norm.axes):
        return norm._replace(x=terms[0], mean=terms[1])
    return norm


def _match_mean(mean: Tensor) -> tuple[Tensor, Sizes] | None:
    return reduced(mean, "ReduceMean", "GlobalAveragePool")


def _under_root(x: Tensor) -> Tensor | None:
    inputs = operands(x, "Sqrt")
    return inputs[0] if inputs else base_of(x, 0.5)


def _under_inverse_root(x: Tensor) -> Tensor | None:
    if inputs := operands(x, "Reciprocal"):
        return _under_root(inputs[0])
    if (inputs := operands(x, "Div")) and (radicand := _under_root(inputs[1])):
        return radicand if number(*inputs) == 1 else None
    return base_of(x, -0.5)


def _is_parameter(candidate: Tensor, x: Tensor) -> bool:
    """Whether to fuse a scale or a bias into the normalisation.

    Data as large as x is not fused, since a residual path would often read the normalised values a second time.
    """
    fits = candidate.dtype == x.dtype and broadcast_shape(candidate.shape, x.shape) == x.shape
    return fits and (candidate.size < x.size or candidate.is_constant)
