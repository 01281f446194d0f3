"""The discrete Fourier transform as matrix products, in time that grows as n log n.

Signals have the axes component, time and batch. A real signal has one component, and a complex one two.
With the batch innermost, every step works on long rows, and the results come out in their natural order.
"""

import math

import numpy as np
from numpy.typing import NDArray

from anydml.core.tensor import DType
from anydml.onnx.converters.composition import concatenate, stack
from anydml.onnx.converters.products.matmul import matmul
from anydml.onnx.evaluation.builder import current_builder
from anydml.onnx.evaluation.tensor import Tensor, constant, full

LONGEST_DIRECT = 64  # a longer transform is factored

Complex = NDArray[np.complex128]


def transform(x: Tensor, bins: int, sign: int) -> Tensor:
    """The first `bins` bins of the DFT: the sum over j of x[j] exp(sign 2 pi i j k / n)."""
    components, length, batch = x.shape
    if length <= LONGEST_DIRECT:
        return _direct(x, bins, sign)
    if (radix := _radix(length)) == 1:
        return _bluestein(x, bins, sign)
    # A Cooley-Tukey step: DFTs of the radix, the twiddle factors, and then DFTs of the remaining length.
    rest = length // radix
    first = _direct(x.reshape((components, radix, rest * batch)), radix, sign).reshape((2, radix, rest, batch))
    _count_table(length)
    twiddled = _complex_multiply(
        first.transpose((0, 2, 1, 3)), _roots(np.outer(np.arange(rest), np.arange(radix)), length, sign)
    )
    second = transform(twiddled.reshape((2, rest, radix * batch)), -(-bins // radix), sign)
    return second.reshape((2, -1, batch))[:, :bins]


def with_length(x: Tensor, length: int) -> Tensor:
    """Truncates or zero-pads the signals to a length."""
    components, present, batch = x.shape
    return concatenate([x[:, :length], full((components, max(length - present, 0), batch), 0, x.dtype)], axis=1)


def _radix(length: int) -> int:
    """The radix that factors the length most evenly into the fewest steps, or 1 if it has no small divisor."""
    steps = math.ceil(math.log2(length) / math.log2(LONGEST_DIRECT))
    divisors = [number for number in range(2, LONGEST_DIRECT + 1) if length % number == 0]
    return min(divisors, key=lambda number: abs(math.log2(number) - math.log2(length) / steps), default=1)


def _direct(x: Tensor, bins: int, sign: int) -> Tensor:
    components, length, batch = x.shape
    roots = _roots(np.outer(np.arange(bins), np.arange(length)), length, sign)
    matrix = np.block([[roots.real, -roots.imag], [roots.imag, roots.real]])[:, : components * length]
    return matmul(_table(matrix, x.dtype), x.reshape((components * length, batch))).reshape((2, bins, batch))


def _bluestein(x: Tensor, bins: int, sign: int) -> Tensor:
    """Bluestein's algorithm, for a length without small factors: a convolution with a chirp, at a power of two."""
    length = x.shape[1]
    longer = 1 << (length + bins - 2).bit_length()
    _count_table(longer)
    chirp = _roots(np.arange(length) ** 2, 2 * length, sign)
    response = np.zeros(longer, np.complex128)
    response[np.arange(1 - length, bins)] = chirp[abs(np.arange(1 - length, bins))].conj()
    spectrum = transform(with_length(_complex_multiply(x, chirp), longer), longer, -1)
    return _complex_multiply(
        transform(_complex_multiply(spectrum, np.fft.fft(response) / longer), bins, 1), chirp[:bins]
    )


def _complex_multiply(x: Tensor, factors: Complex) -> Tensor:
    """Multiplies by complex constants, which have all the axes between component and batch."""
    real, imaginary = (_table(part[..., None], x.dtype) for part in (factors.real, factors.imag))
    if x.shape[0] == 1:
        return stack([x[0] * real, x[0] * imaginary], axis=0)
    return stack([x[0] * real - x[1] * imaginary, x[0] * imaginary + x[1] * real], axis=0)


def _roots(powers: NDArray[np.int64], order: int, sign: int) -> Complex:
    """Powers of a root of unity. Multiples of 90 degrees are exact, so that what should be zero is."""
    quarters, rest = np.divmod(4 * (powers % order), order)
    roots: Complex = np.array([1, 1j, -1, -1j])[quarters] * np.exp(0.5j * np.pi * rest / order)
    return roots if sign > 0 else roots.conj()


def _table(values: NDArray[np.float64], dtype: DType) -> Tensor:
    return constant(np.ascontiguousarray(values, dtype))


def _count_table(length: int) -> None:
    current_builder().count_constant(length * np.dtype(np.complex128).itemsize)
