"""Operator descriptions: one frozen dataclass for each DML_*_OPERATOR_DESC, with DirectML's own field names."""

from anydml.ops.activations import (
    ActivationCelu,
    ActivationElu,
    ActivationGelu,
    ActivationHardSigmoid,
    ActivationIdentity,
    ActivationLeakyRelu,
    ActivationLinear,
    ActivationParametricSoftplus,
    ActivationRelu,
    ActivationScaledElu,
    ActivationScaledTanh,
    ActivationShrink,
    ActivationSigmoid,
    ActivationSoftplus,
    ActivationSoftsign,
    ActivationTanh,
    ActivationThresholdedRelu,
)
from anydml.ops.normalization import (
    BatchNormalization,
    BatchNormalizationGrad,
    BatchNormalizationTraining,
    BatchNormalizationTrainingGrad,
)
from anydml.ops.operator import Operator
from anydml.ops.recurrent import Gru
from anydml.ops.resampling import Resample, Resample1, Resample2, ResampleGrad, ResampleGrad1

__all__ = [
    "ActivationCelu",
    "ActivationElu",
    "ActivationGelu",
    "ActivationHardSigmoid",
    "ActivationIdentity",
    "ActivationLeakyRelu",
    "ActivationLinear",
    "ActivationParametricSoftplus",
    "ActivationRelu",
    "ActivationScaledElu",
    "ActivationScaledTanh",
    "ActivationShrink",
    "ActivationSigmoid",
    "ActivationSoftplus",
    "ActivationSoftsign",
    "ActivationTanh",
    "ActivationThresholdedRelu",
    "BatchNormalization",
    "BatchNormalizationGrad",
    "BatchNormalizationTraining",
    "BatchNormalizationTrainingGrad",
    "Gru",
    "Operator",
    "Resample",
    "Resample1",
    "Resample2",
    "ResampleGrad",
    "ResampleGrad1",
]
