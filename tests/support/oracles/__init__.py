"""Random cases for every operator, whose expected values come from outside anydml. Each family has a module here.

An oracle takes a `Draw` and an operator's class, and returns a `Case`.
"""

import functools
import importlib
import pkgutil
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

import anydml as dml
from tests.support import guarded
from tests.support.accuracy import assert_close
from tests.support.layouts import fit, is_four_bit, lay_out, numpy_type, pick, pick_sizes

_ORACLES = {}


@dataclass
class Case:
    desc: dml.ops.Operator
    inputs: dict  # by name, arrays of each tensor's type and sizes
    expected: dict  # likewise, but floats may be wider. A masked element may hold anything
    errors: dict = field(default_factory=dict)  # as for `assert_close`. Without one, floats are correctly rounded


@dataclass
class Draw:
    """The random choices of one case.

    A plain case is small and packed, has every optional tensor, and passes `strict`.
    """

    rng: np.random.Generator
    plain: bool = False
    wanted_rank: int | None = None  # honoured where the operator can have it
    wanted_type: str | None = None  # of the operator's main tensors

    def pick(self, choices):
        """A random choice, or the first one in a plain case."""
        return choices[0] if self.plain else pick(self.rng, choices)

    def chance(self):
        return self.pick([True, False])

    def integer(self, low, high):
        """A random integer from `low` to `high` inclusive."""
        return int(self.rng.integers(low, high + 1))

    def rank(self, ranks):
        if self.wanted_rank in ranks:
            return self.wanted_rank
        return min(ranks, key=lambda rank: abs(rank - 4)) if self.plain else pick(self.rng, ranks)

    def sizes(self, rank, most=2000):
        return ((1,) * rank + (2, 3, 4, 6))[-rank:] if self.plain else pick_sizes(self.rng, rank, most)

    def data_type(self, kind):
        """One of the operator's `data_types`, by its NumPy name."""
        return self.wanted_type or self.other_type(kind.data_types)

    def other_type(self, members):
        names = [member.name.lower() for member in members]
        return self.pick(["float32"] * 3 + [*names, "bfloat16", "float64"] if "float32" in names else names)

    def input(self, dtype, sizes):
        return lay_out(self.rng, dtype, tuple(map(int, sizes)), "packed" if self.plain else "any input")

    def output(self, dtype, sizes):
        return lay_out(self.rng, dtype, tuple(map(int, sizes)), "packed" if self.plain else "any output")

    def values(self, tensor, low=None, high=None):
        """Random values, uniform between the bounds.

        Without bounds, floats are normal and integers cover their type.
        """
        dtype = numpy_type(tensor)
        if dtype.kind in "iu" or is_four_bit(dtype):
            limits = ml_dtypes.iinfo(dtype)
            low, high = (limits.min, limits.max) if low is None else (max(low, limits.min), min(high, limits.max))
            return fit(
                tensor, self.rng.integers(low, high, tensor.Sizes, "i1" if is_four_bit(dtype) else dtype, endpoint=True)
            )
        return fit(
            tensor, self.rng.normal(size=tensor.Sizes) if low is None else self.rng.uniform(low, high, tensor.Sizes)
        )


def oracle(*kinds):
    def register(function):
        _ORACLES.update(dict.fromkeys(kinds, function))
        return function

    return register


@functools.cache
def oracles():
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return _ORACLES


def check(device, case, rng=None):
    """Runs a case on guarded buffers, and returns its outputs."""
    outputs = guarded.run(device, case.desc, case.inputs, rng)
    assert_expected(case, outputs)
    return outputs


def assert_expected(case, outputs):
    assert outputs.keys() == case.expected.keys()
    for name, actual in outputs.items():
        expected = case.expected[name]
        if is_four_bit(actual.dtype):
            actual, expected = actual.astype(np.int8), expected.astype(np.int8)
        if np.ma.isMaskedArray(expected):
            expected = np.where(np.ma.getmaskarray(expected), actual, expected.data)
        if actual.dtype.kind in "iu" and name not in case.errors:
            assert actual.shape == np.shape(expected)
            np.testing.assert_array_equal(actual, expected, err_msg=name)
        else:
            assert_close(actual, expected, case.errors.get(name, 0.0), name)
