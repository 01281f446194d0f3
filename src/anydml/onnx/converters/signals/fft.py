"""The discrete Fourier transform as matrix products, in time that grows as n log n.

Signals have the axes part, time and batch. A real one has one part, and a complex one its real and imaginary parts.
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
    """The first bins of the sum over j of x[j] exp(sign 2 pi i j k / n)."""
    parts, length, batch = x.shape
    if length <= LONGEST_DIRECT:
        return _direct(x, bins, sign)
    if (radix := _radix(length)) == 1:
        return _by_convolution(x, bins, sign)
    # Cooley and Tukey's step: short transforms across the signal, a turn of each result, and transforms of the rest.
    rest = length // radix
    first = _direct(x.reshape((parts, radix, rest * batch)), radix, sign).reshape((2, radix, rest, batch))
    _count_table(length)
    turned = _times(first.transpose((0, 2, 1, 3)), _roots(np.outer(np.arange(rest), np.arange(radix)), length, sign))
    second = transform(turned.reshape((2, rest, radix * batch)), -(-bins // radix), sign)
    return second.reshape((2, -1, batch))[:, :bins]


def with_length(x: Tensor, length: int) -> Tensor:
    """Cut short, or followed by zeros."""
    parts, present, batch = x.shape
    return concatenate([x[:, :length], full((parts, max(length - present, 0), batch), 0, x.dtype)], axis=1)


def _radix(length: int) -> int:
    """The divisor that is nearest to sharing the length evenly between the fewest steps, or 1 if none is short."""
    steps = math.ceil(math.log2(length) / math.log2(LONGEST_DIRECT))
    divisors = [number for number in range(2, LONGEST_DIRECT + 1) if length % number == 0]
    return min(divisors, key=lambda number: abs(math.log2(number) - math.log2(length) / steps), default=1)


def _direct(x: Tensor, bins: int, sign: int) -> Tensor:
    parts, length, batch = x.shape
    roots = _roots(np.outer(np.arange(bins), np.arange(length)), length, sign)
    matrix = np.block([[roots.real, -roots.imag], [roots.imag, roots.real]])[:, : parts * length]
    return matmul(_table(matrix, x.dtype), x.reshape((parts * length, batch))).reshape((2, bins, batch))


def _by_convolution(x: Tensor, bins: int, sign: int) -> Tensor:
    """Bluestein's way for a length without short factors: a convolution with a chirp, at a length that has them."""
    length = x.shape[1]
    longer = 1 << (length + bins - 2).bit_length()
    _count_table(longer)
    chirp = _roots(np.arange(length) ** 2, 2 * length, sign)
    response = np.zeros(longer, np.complex128)
    response[np.arange(1 - length, bins)] = chirp[abs(np.arange(1 - length, bins))].conj()
    spectrum = transform(with_length(_times(x, chirp), longer), longer, -1)
    return _times(transform(_times(spectrum, np.fft.fft(response) / longer), bins, 1), chirp[:bins])


def _times(x: Tensor, factors: Complex) -> Tensor:
    """The factors have all the axes between part and batch."""
    real, imaginary = (_table(part[..., None], x.dtype) for part in (factors.real, factors.imag))
    if x.shape[0] == 1:
        return stack([x[0] * real, x[0] * imaginary], axis=0)
    return stack([x[0] * real - x[1] * imaginary, x[0] * imaginary + x[1] * real], axis=0)


def _roots(powers: NDArray[np.int64], order: int, sign: int) -> Complex:
    """Of unity. Whole quarter turns are taken exactly, so that what should be zero is."""
    quarters, rest = np.divmod(4 * (powers % order), order)
    roots: Complex = np.array([1, 1j, -1, -1j])[quarters] * np.exp(0.5j * np.pi * rest / order)
    return roots if sign > 0 else roots.conj()


def _table(values: NDArray[np.float64], dtype: DType) -> Tensor:
    return constant(np.ascontiguousarray(values, dtype))


def _count_table(length: int) -> None:
    current_builder().count_constant(length * np.dtype(np.complex128).itemsize)
