"""Fourier transforms, and the matrix that takes their bins to the mel scale."""

import math

import numpy as np

from anydml.core.exceptions import ValidationError
from anydml.ir.expr import FLOAT64
from anydml.onnx.converters.signals.fft import transform, with_length
from anydml.onnx.evaluation.builder import current_builder
from anydml.onnx.evaluation.operand_checks import require_one_type, require_shape
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, computed, constant
from anydml.onnx.model.types import to_dtype
from anydml.schema.arguments import to_axis

_MEL_CORNER_HERTZ = 700


@converts("DFT", since=17)
def dft_by_attribute(
    x: Tensor, dft_length: Tensor | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Tensor:
    return dft(x, dft_length, constant(axis), inverse=inverse, onesided=onesided)


@converts("DFT", since=20)
def dft(
    x: Tensor, dft_length: Tensor | None = None, axis: Tensor | None = None, *, inverse: int = 0, onesided: int = 0
) -> Tensor:
    _check_components(x)
    if (time := to_axis(axis.item() if axis else -2, x.rank)) == x.rank - 1:
        raise ValidationError(
            "axis", actual=time, expected="any but the last, which holds the real and imaginary parts"
        )
    gives_real = inverse and onesided
    default_length = 2 * (x.shape[time] - 1) if gives_real else x.shape[time]
    length = dft_length.item() if dft_length else default_length
    _require_positive("dft_length", length)
    others = x.shape[:time] + x.shape[time + 1 : -1]
    signals = x.widened().move_axis(time, 0).move_axis(-1, 0).reshape((x.shape[-1], x.shape[time], math.prod(others)))
    if gives_real:
        y = _real_signals(signals, length) / length
    elif inverse:
        y = transform(with_length(signals, length), length, 1) / length
    else:
        y = transform(with_length(signals, length), length // 2 + 1 if onesided else length, -1)
    return y.reshape((*y.shape[:2], *others)).move_axis(0, -1).move_axis(0, time).astype(x.dtype)


def _real_signals(spectra: Tensor, length: int) -> Tensor:
    """The inverse real DFT. A bin and its conjugate add up to twice its real part, but DC and Nyquist have none."""
    bins = length // 2 + 1
    current_builder().count_constant(bins * FLOAT64.itemsize)
    multiples = constant(np.where(2 * np.arange(bins) % length, 2, 1)[:, None], spectra.dtype)
    return transform(with_length(with_length(spectra, bins) * multiples, length), length, 1)[:1]


@converts("STFT")
def short_time_dft(
    x: Tensor,
    frame_step: Tensor,
    window: Tensor | None = None,
    frame_length: Tensor | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    x = x[..., None] if x.rank == 2 else x  # as PyTorch exports a real signal
    _check_components(x)
    batch, samples, components = x.shape
    step = frame_step.item()
    default_length = window.size if window else samples
    length = frame_length.item() if frame_length else default_length
    _require_positive("frame_step", step)
    if not 1 <= length <= samples:
        raise ValidationError("The frame's length", actual=length, expected=f"1 to the signal's {samples}")
    require_shape("The window", window, (length,))
    count = (samples - length) // step + 1
    strides = samples * components, min(step, samples) * components, components, 1
    frames = computed(x.widened().packed().reinterpret((batch, count, length, components), strides))
    if window:
        require_one_type(x, window)
        frames = frames * window.widened()[:, None]
    return dft(frames, onesided=onesided).astype(x.dtype)


@converts("MelWeightMatrix")
def mel_weight_matrix(
    bands: Tensor,
    dft_length: Tensor,
    sample_rate: Tensor,
    lower_edge_hertz: Tensor,
    upper_edge_hertz: Tensor,
    *,
    output_datatype: int = 1,
) -> Tensor:
    """Triangles between whole bins. As ONNX has it, their corners stop one step short of the upper edge."""
    dtype = to_dtype(output_datatype, "output_datatype")
    count = bands.item()
    length = dft_length.item()
    rate = sample_rate.item()
    for name, value in ("num_mel_bins", count), ("dft_length", length), ("sample_rate", rate):
        _require_positive(name, value)
    bins = length // 2 + 1
    edges = (float(lower_edge_hertz.item()), float(upper_edge_hertz.item()))
    if not 0 <= edges[0] <= edges[1] or (length + 1) * edges[1] / rate >= bins:
        raise ValidationError(
            "The edges", verb="are", actual=edges, expected=f"two in order, from 0 to half the rate of {rate}"
        )
    current_builder().count_constant(4 * bins * count * FLOAT64.itemsize)  # with the steps on the way
    low, high = np.log1p(np.divide(edges, _MEL_CORNER_HERTZ))
    hertz = _MEL_CORNER_HERTZ * np.expm1(np.linspace(low, high, count + 2, endpoint=False))
    corners = np.floor((length + 1) * hertz / rate)
    offsets = np.arange(bins)[:, None] - corners[1:-1]
    widths = np.where(offsets < 0, np.diff(corners)[:-1], np.diff(corners)[1:])
    return constant(np.maximum(1 - abs(offsets) / np.maximum(widths, 1), 0).astype(dtype))


def _check_components(x: Tensor) -> None:
    if x.rank < 2 or x.shape[-1] not in (1, 2):
        raise ValidationError(
            "The input", verb="has shape", actual=x.shape, expected="a last axis of 1 if it is real, or else 2"
        )


def _require_positive(name: str, value: int) -> None:
    if value < 1:
        raise ValidationError(name, actual=value, expected="at least 1")
