"""ONNX's Fourier transforms against NumPy's, and what goes with them against ONNX Runtime."""

import numpy as np
import pytest

import anydml as dml
from tests.support.onnx_models import agree, assert_close, model, node, session


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def as_complex(x):
    return x.astype(np.float64) @ [1, 1j][: x.shape[-1]]


def as_parts(z, dtype=np.float32):
    return np.stack([z.real, z.imag], -1).astype(dtype)


def dft(device, x, length=None, **attributes):
    weights = None if length is None else {"length": np.int64(length)}
    proto = model([node("DFT", "x length" if weights else "x", **attributes)], {"x": x}, "y", weights)
    return session(device, proto).run(None, {"x": x})[0]


@pytest.mark.parametrize("length", [1, 15, 400, 2 * 67], ids=["one", "direct", "factored", "a large prime factor"])
def test_both_directions(device, length):
    x = normal(3, length, 2)
    assert_close(dft(device, x), as_parts(np.fft.fft(as_complex(x))), 2e-6)
    assert_close(dft(device, x, inverse=1), as_parts(np.fft.ifft(as_complex(x))), 2e-6)


@pytest.mark.parametrize("length", [15, 128])
def test_one_side_of_a_signal_that_is_cut_or_lengthened(device, length):
    x, spectrum = normal(2, 20, 1), normal(2, 20, 2)
    assert_close(dft(device, x, length, onesided=1), as_parts(np.fft.rfft(x[..., 0], length)), 2e-6)
    expected = np.fft.irfft(as_complex(spectrum), length)[..., None].astype(np.float32)
    assert_close(dft(device, spectrum, length, onesided=1, inverse=1), expected, 2e-6)


def test_a_whole_signal_of_prime_length(device):
    """A DFT matrix of this length would take 40 GB."""
    x = normal(1, 100_003, 1)
    assert_close(dft(device, x, onesided=1), as_parts(np.fft.rfft(as_complex(x))), 2e-6)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 1e-3), (np.float64, 1e-14)])
def test_other_precisions(device, dtype, tolerance):
    x = normal(2, 96, 2).astype(dtype)
    assert_close(dft(device, x), as_parts(np.fft.fft(as_complex(x)), dtype), tolerance)


def test_the_axis_as_an_attribute(device):
    agree(device, node("DFT", "x"), {"x": normal(2, 8, 3, 2)}, opset=17)


@pytest.mark.parametrize(("shape", "onesided"), [((2, 700), 1), ((2, 700, 2), 0)])
def test_short_time_transform(device, shape, onesided):
    weights = {"step": np.int64(100), "window": normal(256)}
    agree(device, node("STFT", "x step window", onesided=onesided), {"x": normal(*shape)}, "y", weights)


@pytest.mark.parametrize("name", ["HannWindow", "HammingWindow", "BlackmanWindow"])
def test_windows(device, name):
    agree(device, node(name, "size", periodic=0), {}, "y", {"size": np.int64(400)})


def test_mel_weights(device):
    weights = {"bands": np.int64(80), "length": np.int64(400), "rate": np.int64(16000)}
    weights |= {"low": np.float32(20), "high": np.float32(8000)}
    agree(device, node("MelWeightMatrix", "bands length rate low high"), {}, "y", weights)


@pytest.mark.parametrize(
    ("shape", "length", "message"),
    [((2, 8, 3), None, "last axis"), ((2, 8, 1), 0, "dft_length"), ((2, 8, 1), 2**40, "at most")],
)
def test_refusals(device, shape, length, message):
    with pytest.raises(dml.ValidationError, match=message):
        dft(device, normal(*shape), length)
