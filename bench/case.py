"""What a case is, and the arrays that cases are made of."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

import anydml as dml

THREADS = 2
ALIGNMENT = 64
OURS = "anydml"


@dataclass(frozen=True)
class Contender:
    run: Callable[[], Any]  # what is timed
    outputs: Callable[[Any], Sequence[Any]] | None = None  # from what `run` returns, the arrays in DirectML's form
    repeats: int = 1  # how often one call of `run` does the work


@dataclass(frozen=True)
class Problem:
    """A description and its arrays, by field name."""

    desc: dml.ops.Operator
    inputs: dict[str, np.ndarray]
    outputs: dict[str, np.ndarray]
    constants: dict[str, np.ndarray] = field(default_factory=dict)

    def bind(self, device: dml.Device) -> Contender:
        run = device.compile(self.desc, constants=self.constants).bind(self.inputs | self.outputs)
        return Contender(run, lambda _: list(self.outputs.values()))


@dataclass(frozen=True, kw_only=True)
class Case:
    operator: ClassVar[str]
    required: float = 1.0  # the best peer's time over ours; the default only rules out a cliff
    dtype: str = "float32"

    @property
    def name(self) -> str:
        return f"{self.operator}/{self.label}"

    @property
    def label(self) -> str:
        return "-".join(filter(None, [*self.traits(), self.dtype != "float32" and self.dtype]))

    def traits(self) -> list[str | bool]:
        """The parts of the label. False ones are left out."""
        raise NotImplementedError

    def problem(self) -> Problem:
        raise NotImplementedError

    def peers(self, problem: Problem) -> dict[str, Callable[[], Contender]]:
        """How to set up each peer that has this operator."""
        raise NotImplementedError

    def probes(self, problem: Problem) -> list[Contender]:
        """Bare loops that do the least that the operator must. The fastest stands for the hardware's limit."""
        raise NotImplementedError


def spell(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))


def empty(sizes: Sequence[int], dtype: Any, nhwc: bool = False) -> np.ndarray:
    """An aligned array of NaN, so that an element left unwritten shows. With `nhwc`, axis 1 is innermost in memory."""
    if nhwc:
        return np.moveaxis(empty((sizes[0], *sizes[2:], sizes[1]), dtype), -1, 1)
    memory = np.full(math.prod(sizes) * np.dtype(dtype).itemsize + ALIGNMENT, 0xFF, np.uint8)
    return np.ndarray(sizes, dtype, memory, -memory.ctypes.data % ALIGNMENT)


def empty_like(array: np.ndarray) -> np.ndarray:
    return empty(array.shape, array.dtype, nhwc=not array.flags.c_contiguous)


def aligned(array: np.ndarray) -> np.ndarray:
    copy = empty(array.shape, array.dtype)
    copy[...] = array
    return copy


_generator = np.random.default_rng(0)


def random(sizes: Sequence[int], dtype: Any, nhwc: bool = False, low: float = -1, high: float = 1) -> np.ndarray:
    """Random, because memory moves zeros faster."""
    array = empty(sizes, dtype, nhwc)
    array.ravel("K")[:] = _generator.random(array.size, np.float32) * (high - low) + low
    return array


def describe(arrays: dict[str, np.ndarray]) -> dict[str, dml.TensorDesc]:
    return {
        name: dml.TensorDesc(array.dtype, array.shape, [stride // array.itemsize for stride in array.strides])
        for name, array in arrays.items()
    }
