"""What a case is, and the tensors that cases are made of."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import torch

import anydml as dml

DEVICE = "cuda"
DTYPES = ("float32", "float16")
ROTATION_BYTES = 1 << 30  # far more than any cache holds

Tensors = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Problem:
    """A description and its tensors on the GPU, by field name."""

    desc: dml.ops.Operator
    inputs: Tensors
    outputs: Tensors
    constants: Tensors = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        """The least traffic: each input read once, and each output written once."""
        return sum(tensor.nbytes for tensor in (self.inputs | self.outputs).values())

    def compile(self, device: dml.Device) -> dml.CompiledOperator:
        return device.compile(self.desc, constants={name: value.cpu() for name, value in self.constants.items()})

    def bind(self, op: dml.CompiledOperator) -> Callable[[], None]:
        return op.bind(self.inputs | self.outputs)

    def with_constants_bound(self) -> "Problem":
        return Problem(self.desc, self.inputs | self.constants, self.outputs)


@dataclass(frozen=True, kw_only=True)
class Case:
    operator: ClassVar[str]
    peers: ClassVar[tuple[str, ...]] = ("aten", "compile", "jax")
    is_memory_bound: ClassVar[bool] = True
    has_constants: ClassVar[bool] = False

    dtype: str = "float32"
    speedup: float | None = 1.0  # required: the best peer's time over ours. The default only rules out a cliff
    over_floor: float | None = None  # allowed: our time over the floor

    @property
    def name(self) -> str:
        return f"{self.operator}/{'-'.join(filter(None, self.traits()))}-{self.dtype}"

    def traits(self) -> list[str | bool]:
        """The parts of the name. False ones are left out."""
        raise NotImplementedError

    def problem(self, seed: int = 0) -> Problem:
        """Random inputs, and outputs full of NaN."""
        raise NotImplementedError

    def rotation(self) -> list[Problem]:
        """The problems that one timed graph works through."""
        first = self.problem()
        return [first, *map(self.problem, range(1, math.ceil(ROTATION_BYTES / first.nbytes)))]

    def reference(self, problem: Problem) -> Sequence[torch.Tensor]:
        """The outputs in float64."""
        raise NotImplementedError

    def for_peers(self) -> Self:
        """The case that the peers run."""
        return self

    def aten(self, *inputs: torch.Tensor) -> Sequence[torch.Tensor]:
        raise NotImplementedError

    def to_compile(self, *inputs: torch.Tensor) -> Sequence[torch.Tensor]:
        """What torch.compile is given."""
        return self.aten(*inputs)

    def inductor_options(self) -> list[dict[str, bool]]:
        """Each is tried, and the fastest counts."""
        return [{}, {"coordinate_descent_tuning": True}]

    def jax(self, jax: Any, *inputs: Any) -> Sequence[Any]:
        """JAX has no strides, so its arrays have their axes as they lie in memory."""
        raise NotImplementedError


def empty(sizes: Sequence[int], dtype: str, nhwc: bool = False) -> torch.Tensor:
    """Full of NaN, so that an element left unwritten shows. With `nhwc`, axis 1 is innermost in memory."""
    if nhwc:
        return empty((sizes[0], *sizes[2:], sizes[1]), dtype).movedim(-1, 1)
    return torch.full(tuple(sizes), math.nan, dtype=getattr(torch, dtype), device=DEVICE)


def random_source(seed: int) -> Callable[..., torch.Tensor]:
    """A function that draws tensors. Every process gets the same ones from the same seed."""
    generator = torch.Generator(DEVICE).manual_seed(seed)

    def random(sizes: Sequence[int], dtype: str, nhwc: bool = False, low: float = -1, high: float = 1) -> torch.Tensor:
        return empty(sizes, dtype, nhwc).uniform_(low, high, generator=generator)

    return random


def describe(tensors: Tensors) -> dict[str, dml.TensorDesc]:
    return {
        name: dml.TensorDesc(str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape), tensor.stride())
        for name, tensor in tensors.items()
    }


def relative_errors(outputs: Sequence[torch.Tensor], references: Sequence[torch.Tensor]) -> list[float]:
    """‖output - reference‖ / ‖reference‖ for each output. NaN counts as an infinite error."""
    norm = torch.linalg.vector_norm
    pairs = zip(outputs, references, strict=True)
    errors = (float(norm(output.reshape(right.shape) - right) / norm(right)) for output, right in pairs)
    return [math.inf if math.isnan(error) else error for error in errors]
