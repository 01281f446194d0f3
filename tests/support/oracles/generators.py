"""The operators that make tensors from numbers, against NumPy and a plain Philox."""

import math

import numpy as np

from anydml import ops
from tests.support.accuracy import epsilon
from tests.support.layouts import numpy_type
from tests.support.oracles import Case, oracle
from tests.support.oracles.movement import draw_scalar


def draw_output(draw, kind):
    return draw.output(draw.data_type(kind), draw.sizes(draw.rank(kind.ranks)))


@oracle(ops.FillValueConstant)
def fill_value_constant(draw, kind):
    value = draw_scalar(draw, output := draw_output(draw, kind))
    desc = kind(OutputTensor=output, ValueDataType=output.DataType, Value=value)
    return Case(desc, {}, {"OutputTensor": np.full(output.Sizes, value, numpy_type(output))})


@oracle(ops.FillValueSequence)
def fill_value_sequence(draw, kind):
    output = draw_output(draw, kind)
    start, delta, dtype = draw_scalar(draw, output), draw_scalar(draw, output), numpy_type(output)
    desc = kind(OutputTensor=output, ValueDataType=output.DataType, ValueStart=start, ValueDelta=delta)
    steps = np.arange(math.prod(output.Sizes)).reshape(output.Sizes)
    if dtype.kind in "iu":
        return Case(desc, {}, {"OutputTensor": steps.astype(dtype) * dtype.type(delta) + dtype.type(start)})
    error = epsilon(dtype) * (abs(start) + abs(steps * delta))
    return Case(desc, {}, {"OutputTensor": start + steps * delta}, {"OutputTensor": error})


@oracle(ops.DiagonalMatrix)
def diagonal_matrix(draw, kind):
    output, offset, value = draw_output(draw, kind), draw.pick([1, 0, -1, 3, -5, 2**31 - 1]), draw.pick([10.75, 1.0])
    y = np.broadcast_to(np.eye(*output.Sizes[-2:], offset) * value, output.Sizes).astype(numpy_type(output))
    return Case(kind(OutputTensor=output, Offset=offset, Value=value), {}, {"OutputTensor": y})


@oracle(ops.DiagonalMatrix1)
def diagonal_matrix1(draw, kind):
    value = draw_scalar(draw, output := draw_output(draw, kind))
    begin, end = (draw.pick([first, -1, 2, -4, 9, -(2**31), 2**31 - 1]) for first in (0, 1))
    tensor = draw.input(output.DataType, output.Sizes) if draw.chance() else None
    x = draw.values(tensor) if tensor else np.zeros(output.Sizes, numpy_type(output))
    below_begin, below_end = (np.tri(*output.Sizes[-2:], int(np.clip(k - 1, -99, 99)), bool) for k in (begin, end))
    is_filled = ~below_begin & below_end if begin <= end else ~below_begin | below_end
    desc = kind(
        InputTensor=tensor,
        OutputTensor=output,
        ValueDataType=output.DataType,
        Value=value,
        DiagonalFillBegin=begin,
        DiagonalFillEnd=end,
    )
    y = np.where(is_filled, np.array(value, x.dtype), x)
    return Case(desc, {"InputTensor": x} if tensor else {}, {"OutputTensor": y})


def words(number):
    return [number >> shift & 0xFFFFFFFF for shift in (0, 32, 64, 96)]


def philox(counter, key):
    """One block, in Python's integers. test_generators.py checks it against the published vectors."""
    (a, b, c, d), (k0, k1) = words(counter), key
    for _ in range(10):
        (high0, low0), (high1, low1) = divmod(a * 0xD2511F53, 2**32), divmod(c * 0xCD9E8D57, 2**32)
        a, b, c, d = high1 ^ b ^ k0, low1, high0 ^ d ^ k1, low0
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return [a, b, c, d]


@oracle(ops.RandomGenerator)
def random_generator(draw, kind):
    sizes = draw.sizes(draw.rank(kind.ranks))
    state_sizes, blocks = (1,) * (len(sizes) - 1) + (6,), -(-math.prod(sizes) // 4)
    counter = draw.pick([int.from_bytes(draw.rng.bytes(16)), 0, 2**32 - 2, 2**64 - 2, 2**96 - 2, 2**128 - 2])
    key = [draw.integer(0, 2**32 - 1) for _ in range(2)]
    desc = kind(
        InputStateTensor=draw.output("uint32", state_sizes),  # which is never broadcast
        OutputTensor=draw.output("uint32", sizes),
        OutputStateTensor=draw.output("uint32", state_sizes) if draw.chance() else None,
    )
    expected = {"OutputTensor": np.resize([philox(counter + block, key) for block in range(blocks)], sizes)}
    if desc.OutputStateTensor:
        expected["OutputStateTensor"] = np.reshape(words(counter + blocks) + key, state_sizes)
    return Case(desc, {"InputStateTensor": np.array(words(counter) + key, np.uint32).reshape(state_sizes)}, expected)
