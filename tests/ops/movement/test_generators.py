"""Fills, diagonals and random bits: the documented examples, published vectors and refusals."""

import numpy as np
import pytest

import anydml as dml
from anydml import ops
from tests.support import guarded
from tests.support.oracles.generators import philox, words
from tests.support.refusals import refused_field, tensor

# The known answers of Random123 (D. E. Shaw Research): the counter and the key, then the block.
PHILOX_VECTORS = [
    ("00000000 " * 6, "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    ("ffffffff " * 6, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    ("243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0", "d16cfe09 94fdcceb 5001e420 24126ea1"),
]


def draw(device, state, count):
    desc = ops.RandomGenerator.describe(tensor(6, dtype="uint32"), sizes=[count]).desc
    return [part.tolist() for part in guarded.run(device, desc, {"InputStateTensor": np.uint32(state)}).values()]


@pytest.mark.parametrize("vector", PHILOX_VECTORS)
def test_published_philox_vectors(device, vector):
    state, block = ([int(word, 16) for word in text.split()] for text in vector)
    assert draw(device, state, 4)[0] == block
    assert philox(sum(word << 32 * number for number, word in enumerate(state[:4])), state[4:]) == block


def test_the_output_state_continues_the_stream(device):
    start = [*words(2**64 - 20_000), 7, 8]
    first, state = draw(device, start, 100_001)
    assert state == [*words(2**64 + 5001), 7, 8]
    whole = draw(device, start, 100_008)[0]
    assert (whole[:100_001], whole[-4:]) == (first, philox(2**64 + 5001, (7, 8)))
    assert draw(device, state, 4)[0] == whole[-4:]


def test_the_random_function():
    bits, state = dml.random_generator(np.zeros(6, np.uint32), sizes=(2, 3))
    assert (bits.shape, bits[0, 0], state.tolist()) == ((2, 3), 0x6627E8D5, [2, 0, 0, 0, 0, 0])


def test_documented_fills():
    assert dml.fill_value_constant(sizes=[2], data_type="uint64", value=2**64 - 1).tolist() == [2**64 - 1] * 2
    assert dml.fill_value_sequence(sizes=[3], data_type="float32", value_start=3, value_delta=2).tolist() == [3, 5, 7]
    falling = dml.fill_value_sequence(sizes=(2, 2), data_type="uint8", value_start=10, value_delta=-2)
    assert falling.tolist() == [[10, 8], [6, 4]]


def test_a_sequence_counts_exactly_past_what_float32_holds():
    y = dml.fill_value_sequence(sizes=[2**24 + 5], data_type="float32", value_start=-(2**24))
    assert y[-5:].tolist() == [0, 1, 2, 3, 4]


def test_documented_diagonals():
    y = dml.diagonal_matrix(sizes=(3, 2), data_type="int8", offset=-1, value=10.6)
    assert y.tolist() == [[0, 0], [10, 0], [0, 10]]
    y = dml.diagonal_matrix1(sizes=(2, 5), data_type="float32", value=7, diagonal_fill_begin=0, diagonal_fill_end=3)
    assert y.tolist() == [[7, 7, 7, 0, 0], [0, 7, 7, 7, 0]]
    x = np.array([[4, 7, 3, 7, 9], [1, 2, 8, 6, 9]], np.float32)
    y = dml.diagonal_matrix1(x, value=0, diagonal_fill_begin=-(2**31), diagonal_fill_end=1)
    assert y.tolist() == [[0, 7, 3, 7, 9], [0, 0, 8, 6, 9]]
    y = dml.diagonal_matrix1(x, value=0, diagonal_fill_begin=1, diagonal_fill_end=0)
    assert y.tolist() == [[4, 0, 0, 0, 0], [0, 2, 0, 0, 0]]
    with pytest.raises(dml.ValidationError, match="both sizes and data_type"):
        dml.diagonal_matrix1(sizes=(2, 5), value=0, diagonal_fill_begin=0, diagonal_fill_end=1)


FILL = ops.FillValueConstant.describe(sizes=[3], data_type="float32", value=1).desc
DIAGONAL = ops.DiagonalMatrix.describe(sizes=(3, 3), data_type="float32").desc
TRIANGLE = ops.DiagonalMatrix1.describe(tensor(3, 3), value=0, diagonal_fill_begin=1, diagonal_fill_end=9).desc
RANDOM = ops.RandomGenerator.describe(tensor(1, 6, dtype="uint32"), sizes=[3]).desc


@pytest.mark.parametrize(
    ("desc", "changes", "field"),
    [
        (FILL, {"ValueDataType": "int32"}, "ValueDataType"),
        (DIAGONAL, {"OutputTensor": (9,)}, "OutputTensor"),
        (TRIANGLE, {"OutputTensor": (3, 4)}, "OutputTensor"),
        (TRIANGLE, {"ValueDataType": "float16"}, "ValueDataType"),
        (RANDOM, {"InputStateTensor": (6, 1)}, "InputStateTensor"),
        (RANDOM, {"OutputStateTensor": (1, 4)}, "OutputStateTensor"),
    ],
)
def test_refusals(desc, changes, field):
    assert refused_field(desc, **changes) == field


@pytest.mark.parametrize(
    ("value", "nearest"),
    [
        (1 + 2**-8 + 2**-40, 1 + 2**-7),
        (1 + 2**-8, 1.0),
        (-(1 + 3 * 2**-8 - 2**-40), -(1 + 2**-7)),
        (2**-134 + 2**-170, 2**-133),
        (float("-inf"), float("-inf")),
        (float("nan"), float("nan")),
    ],
)
def test_a_value_is_rounded_once_to_bfloat16(value, nearest):
    """bfloat16 has 7 bits after the point, and its least number is 2^-133."""
    assert repr(ops.FillValueConstant.describe(sizes=[1], data_type="bfloat16", value=value).desc.Value) == repr(
        nearest
    )
