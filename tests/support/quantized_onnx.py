"""Seeded operands for ONNX's quantised operators, and the comparison of their rounded results."""

import ml_dtypes
import numpy as np


def _generator(shape, kind):
    return np.random.default_rng([kind, *shape])


def reals(shape):
    return np.asarray(_generator(shape, 0).standard_normal(shape), np.float32)


def scales(shape):
    return np.asarray(_generator(shape, 1).uniform(0.03, 0.1, shape), np.float32)


def integers(shape, dtype):
    limits = ml_dtypes.iinfo(dtype)
    return np.asarray(_generator(shape, 2).integers(limits.min, limits.max + 1, shape)).astype(dtype)


def parameters(name, dtype, shape=()):
    """A scale and a zero point, under the name with s and z after it."""
    return {f"{name}s": scales(shape), f"{name}z": integers(shape, dtype)}


def assert_within_a_step(actual, expected, share=0.01):
    """A value within float32's rounding of a half may go either way, so a small fraction may differ, by one."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    steps = np.abs(actual.astype(np.int64) - expected)
    assert steps.max() <= 1
    assert steps.mean() <= share
