"""The steps of a CUDA plan: kernels as Triton source, and their arguments."""

import enum
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from anydml.core.arrays import Array
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT32
from anydml.ir.program import Primitive
from anydml.ir.view import View


class Supplied(enum.Enum):
    """Arguments that the executable supplies."""

    ROUND = enum.auto()  # the number of this launch among its rounds
    TIMEOUT_FLAG = enum.auto()  # points to an int32 in host memory, which a kernel sets if a wait timed out


# A view stands for the address of its first element, and an array for the address of its copy on the GPU.
Argument: TypeAlias = View | Array | int | Supplied


@dataclass(frozen=True)
class Kernel:
    """All that the compiled code depends on, apart from the target and the alignment of its pointers."""

    name: str
    source: str  # a module that defines the Triton function `name`
    parameter_types: tuple[str, ...]  # as Triton spells them: "*fp16", "i32"
    warps: int
    stages: int
    registers: int | None = None  # A thread's limit. Without one, the assembler saves registers by delaying loads
    # Programmatic dependent launch: the kernel may start before the previous one ends, and waits for it itself.
    dependent_launch: bool = False
    extra_shared_bytes: int = 0  # of dynamic shared memory, which follow Triton's own


class Products(NamedTuple):
    """The matrix arithmetic of a launch, which a profile counts."""

    flops: int
    dtype: DType  # of the operands


NO_PRODUCTS = Products(0, FLOAT32)


@dataclass(frozen=True, eq=False)
class Launch:
    kernel: Kernel
    arguments: tuple[Argument, ...]
    programs: int
    reads: tuple[View, ...]
    writes: tuple[View, ...]
    summary: tuple[Primitive | str, ...]  # for `explain`, which describes each part on lines of its own
    slow_paths: tuple[str, ...] = ()
    rounds: int = 1  # the kernel is launched this many times in succession
    cooperative: bool = False  # the programs wait for each other, so all must be resident at once
    cluster: int = 1  # programs in a thread block cluster, which share their shared memory
    products: Products = NO_PRODUCTS
