"""The reference device: NumPy in float64, with exact integers, rounded once as each output is stored."""

import contextlib
import ctypes
import functools
import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from anydml.backends.profile import KernelProfile, Profile, bytes_touched, names_of
from anydml.backends.reference.memory import Memory
from anydml.backends.reference.primitives import run_primitive
from anydml.core.arrays import Array
from anydml.core.footprint import footprint
from anydml.ir.plan import Plan
from anydml.ir.printer import describe
from anydml.ir.program import Primitive
from anydml.ir.view import Buffer


class ReferenceBackend:
    description = "float64 in NumPy, rounded once"
    memory = None
    threads = 1
    has_winograd = False
    optimizes_graphs = False  # Each node then runs as it was given, which makes this device a check on the passes.

    def compiling(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def group(self, primitives: Sequence[Primitive]) -> Sequence[Primitive]:
        return primitives

    def select(self, group: Primitive) -> list[Primitive]:
        return [group]

    def load(self, plan: Plan[Primitive]) -> "Interpreter":
        return Interpreter(plan)


def _run(primitives: Sequence[Primitive], arrays: dict[Buffer, Array]) -> None:
    with np.errstate(all="ignore"):  # infinities and NaN are values like any other
        for primitive in primitives:
            run_primitive(primitive, Memory(arrays))


class Interpreter:
    def __init__(self, plan: Plan[Primitive]) -> None:
        _run(plan.setup, arrays := dict(plan.constants))
        self._plan = plan
        self._constants = {buffer: arrays[buffer] for buffer in plan.prepared}

    @property
    def nbytes(self) -> int:
        return footprint(self) + sum(self.shared.values())

    @property
    def shared(self) -> Mapping[int, int]:
        return {id(array): array.nbytes for array in self._plan.constants.values()}

    def run(self, *arrays: Array) -> None:
        _run(self._plan.steps, self._constants | dict(zip(self._plan.arguments, arrays, strict=True)))

    def run_at(self, addresses: Sequence[int]) -> None:
        pairs = zip(self._plan.arguments, addresses, strict=True)
        blocks = [(ctypes.c_uint8 * buffer.nbytes).from_address(address) for buffer, address in pairs]
        self.run(*map(np.ctypeslib.as_array, blocks))

    def native_entry(self) -> None:
        return None

    def bind(self, *arrays: Array) -> Callable[[], None]:
        return functools.partial(self.run, *arrays)

    def profile(self, *arrays: Array) -> Profile:
        """Times one dispatch, and gives no limits, since this device is not meant to be quick."""
        memory = self._constants | dict(zip(self._plan.arguments, arrays, strict=True))
        kernels = []
        for step in self._plan.steps:
            start = time.perf_counter()
            _run([step], memory)
            seconds = time.perf_counter() - start
            nbytes = sum(bytes_touched(step.reads + step.writes).values())
            name = type(step).__name__
            writes = names_of(step.writes)
            kernels.append(KernelProfile(name=name, writes=writes, seconds=seconds, flops=0, nbytes=nbytes))
        return Profile(tuple(kernels))

    def explain(self) -> str:
        return "\n".join(map(describe, self._plan.setup + self._plan.steps))
