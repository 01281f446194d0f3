"""The process holds one immutable copy of each constant, and never takes one constant for another."""

import weakref

import numpy as np
import pytest

from anydml.core import constants
from anydml.core.constants import shared_constant


def shared(array):
    return shared_constant(array, array.nbytes)


@pytest.mark.parametrize("count", [1, 7, 1018, 1019, 100_000])
def test_equal_contents_share_a_copy_that_no_one_can_change(rng, count):
    values = rng.random(count, np.float32)
    constant, original = shared(values), values.tobytes()
    assert shared(values.copy().view(np.int32)) is constant and constant.ctypes.data % 64 == 0
    values[-1] += 1
    assert constant.tobytes() == original and shared(values).tobytes() == values.tobytes()
    with pytest.raises(ValueError, match="WRITEABLE"):
        constant.flags.writeable = True


def test_constants_with_one_fingerprint_are_told_apart(monkeypatch):
    monkeypatch.setattr(constants, "_fingerprint", lambda data: 0)
    arrays = np.zeros((8, 100_000), np.float32)
    arrays[range(1, 8), [0, 1, 65_535, 65_536, 70_000, 99_998, 99_999]] = -0.0
    copies = [shared(array) for array in arrays]
    assert [copy.tobytes() for copy in copies] == [array.tobytes() for array in arrays]
    del copies[0]
    assert shared(arrays[1]) is copies[0] and all(shared(copy) is copy for copy in copies)


def test_a_copy_is_known_without_a_look_at_its_contents(rng, monkeypatch):
    constant = shared(rng.random(600, np.float32))
    matrix = constant.view(np.float32).reshape(20, 30)
    assert shared(matrix[:10]).tobytes() == matrix[:10].tobytes()
    assert shared(matrix[10:]).tobytes() == matrix[10:].tobytes()
    monkeypatch.delattr(constants, "_fingerprint")
    assert shared(constant) is constant and shared(matrix) is constant


def test_a_copy_lasts_as_long_as_any_view_of_it(rng):
    constant = shared(rng.random(600))
    view, reference = constant.view(np.float64)[5:], weakref.ref(constant)
    del constant
    assert reference() is not None
    del view
    assert reference() is None
