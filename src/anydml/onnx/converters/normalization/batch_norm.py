"""Batch normalisation, by given statistics or, in training, by the batch's own."""

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.onnx.converters.composition import apply, apply_multi_output
from anydml.onnx.converters.normalization.statistics import in_parameter_type, per_channel
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor
from anydml.onnx.model.structure import OnnxNode

_NAMES = ("scale", "B", "The mean", "The variance")


@converts("BatchNormalization")
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    node: OnnxNode,
) -> tuple[Tensor, ...]:
    """Without `spatial`, each element of a sample has its own statistics. Until opset 14 the outputs tell the mode."""
    if any(node.outputs[3:]):
        why = "ONNX does not define saved_var, and runtimes disagree on it."
        raise ValidationError(
            "The outputs saved_mean and saved_var", verb="are", actual="present", expected="none", why=why
        )
    data = x if x.rank > 1 else x.reshape((-1, 1))
    given = (scale, bias, mean, variance)
    if spatial:
        reshaped = [per_channel(parameter, data, name) for parameter, name in zip(given, _NAMES, strict=True)]
    else:
        reshaped = [parameter.reshape((1, *data.shape[1:])) for parameter in given]
    if not (training_mode or (node.opset < 14 and any(node.outputs[1:]))):
        parameters = in_parameter_type(data, *reshaped[2:], *reshaped[:2])
        return (apply(dml.batch_normalization, data, *parameters, epsilon=epsilon).reshape(x.shape),)

    parameters = in_parameter_type(data.widened(), *reshaped[:2])
    y, *current = apply_multi_output(dml.batch_normalization_training, data, *parameters, epsilon=epsilon)
    running = (
        (old.astype(new.dtype) * momentum + new.reshape(old.shape) * (1 - momentum)).astype(old.dtype)
        for old, new in zip((mean, variance), current, strict=True)
    )
    return y.reshape(x.shape), *running
