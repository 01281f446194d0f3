"""Collects one kernel's source and its arguments, and makes a launch of them."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from anydml.backends.cuda.launch import NO_PRODUCTS, Argument, Kernel, Launch, Products, Supplied
from anydml.backends.cuda.target import VECTOR_BYTES, WARP, Target
from anydml.core import layout
from anydml.core.arrays import Array
from anydml.core.tensor import DType
from anydml.ir.expr import BOOL, Expr, argument_bits, compute_type
from anydml.ir.program import Primitive
from anydml.ir.view import View
from anydml.symbolic import gcd, larger

_IMPORTS = "import triton\nimport triton.language as tl\nfrom triton.language.extra import libdevice\n"
INT32_INDEX_LIMIT = 2**30  # elements; it leaves 32-bit indices room to overshoot in masked lanes


def type_name(dtype: DType) -> str:
    return "tl.int1" if dtype == BOOL else f"tl.{dtype.name}"


def _pointer_type(dtype: DType) -> str:
    return "*bf16" if dtype.name == "bfloat16" else f"*{dtype.kind.replace('f', 'fp')}{8 * dtype.itemsize}"


def _largest_index(view: View) -> int:
    """The largest index that addressing `view` needs. A pointer includes the view's offset, but a counter adds it."""
    offset = abs(view.offset) if view.is_counter else 0
    return larger(view.count, layout.extent(view.sizes, view.strides) + offset)


class Builder:
    """Writes one kernel. Names never come from a buffer, so no text of a user's reaches the source."""

    def __init__(
        self, name: str, target: Target, programs: int, warps: int, views: Sequence[View], defers_wait: bool = False
    ) -> None:
        """Indices have 64 bits if one of `views` needs them. With `defers_wait`, call `await_earlier_kernel` later."""
        self.target = target
        self.programs = programs
        self.warps = warps
        self.threads = warps * WARP
        largest_index = larger(*map(_largest_index, views))
        self.index_type = np.dtype(np.int64 if largest_index > INT32_INDEX_LIMIT else np.int32)
        # The code knows no larger factor of a size, since that would only make more kernels.
        self._longest_vector = VECTOR_BYTES // min((v.dtype.itemsize for v in views if not v.is_counter), default=1)
        self._name = name
        self._numbers = itertools.count()
        self._indent = 1
        self._parameters: dict[str, tuple[str, Argument]] = {}
        self._formula_parameters: dict[Expr, str] = {}
        self._integers: list[tuple[int, int, str]] = []  # no dictionary, since hashing a size would pin it
        self._functions: dict[str, str] = {}
        self._prologue: list[str] = []
        self._lines: list[str] = []
        self._reads: list[View] = []
        self._writes: list[View] = []
        self.declared_bytes = 0  # of static shared memory
        self.extra_shared_bytes = 0  # see `Kernel`
        if not defers_wait:
            self.await_earlier_kernel()
        self.program = self.let("program", self.as_index("tl.program_id(0)"))

    def input(self, view: View, hint: str = "source") -> str:
        self._reads.append(view)
        return self._parameter(hint, _pointer_type(view.dtype), view)

    def output(self, view: View, hint: str = "target") -> str:
        self._writes.append(view)
        return self._parameter(hint, _pointer_type(view.dtype), view)

    def table(self, values: Array) -> str:
        return self._parameter("table", _pointer_type(values.dtype), np.ascontiguousarray(values))

    def supplied(self, which: Supplied) -> str:
        return self._parameter(which.name.lower(), "*i32" if which is Supplied.TIMEOUT_FLAG else "i32", which)

    def count(self, value: int, hint: str = "count") -> str:
        """A run-time integer, on which the code does not depend at all."""
        return self._parameter(hint, _pointer_type(self.index_type)[1:], value)

    def unsigned(self, value: int, hint: str) -> str:
        """As `count`, with 32 bits and no sign."""
        return self._parameter(hint, "u32", value)

    def integer(self, value: int, vector: int = 0) -> str:
        """A run-time size or stride. The code knows only if it is 0 or 1, and enough of its factors to use vectors.

        Each factor that is known makes more kernels, so pass `vector` where vectors can be no longer than that.
        Equal numbers share one parameter, which lets the compiler share the arithmetic on them.
        """
        if value in (0, 1):
            return str(value)
        multiple = self.vector_within(value, vector)
        for earlier, earlier_multiple, name in self._integers:
            if earlier_multiple == multiple and earlier == value:
                return name
        name = self.count(value // multiple, "integer")
        self._integers.append((value, multiple, name))
        self._prologue.append(f"    {name} *= {multiple}")
        return name

    def vector_within(self, *numbers: int) -> int:
        """The length of the longest vector that divides all these sizes or strides."""
        return functools.reduce(gcd, numbers, self._longest_vector)

    def stride(self, value: int, *multiples: int) -> str:
        """A stride that varies with a sequence's length. The code knows only the factors it shares with `multiples`."""
        known = self.vector_within(value, *multiples)
        return f"({self.count(value // known, 'stride')} * {known})"

    def formula_parameter(self, node: Expr) -> str:
        """A parameter of a formula, on whose value the code does not depend at all."""
        if node not in self._formula_parameters:
            width = 8 * node.dtype.itemsize
            bits = self._parameter("bits", f"i{max(width, 32)}", argument_bits(node.value, node.dtype))
            self._formula_parameters[node] = name = self.name("parameter")
            self._prologue.append(f"    {name} = {bits}.to(tl.int{width}).to({type_name(node.dtype)}, bitcast=True)")
        return self._formula_parameters[node]

    def _parameter(self, hint: str, kind: str, argument: Argument) -> str:
        name = self.name(hint)
        self._parameters[name] = kind, argument
        return name

    def function(self, name: str, parameters: str, result: str) -> str:
        """Defines a helper function, for the kernel to call or to pass to a reduction."""
        self._functions[name] = f"@triton.jit\ndef {name}({parameters}):\n    return {result}\n"
        return name

    def name(self, hint: str) -> str:
        return f"{hint}_{next(self._numbers)}"

    def line(self, text: str) -> None:
        self._lines.append("    " * self._indent + text)

    def let(self, hint: str, expression: str) -> str:
        name = self.name(hint)
        self.line(f"{name} = {expression}")
        return name

    def let_several(self, hint: str, count: int, expression: str) -> list[str]:
        names = [self.name(hint) for _ in range(count)]
        self.line(f"{', '.join(names)} = {expression}")
        return names

    @contextmanager
    def block(self, heading: str) -> Iterator[None]:
        self.line(f"{heading}:")
        self._indent += 1
        yield
        self._indent -= 1

    @contextmanager
    def loop(self, hint: str, *bounds: str | int) -> Iterator[str]:
        counter = self.name(hint)
        with self.block(f"for {counter} in range({', '.join(map(str, bounds))})"):
            yield self.let(hint, self.as_index(counter)) if self.index_type.itemsize > 4 else counter

    def as_index(self, value: str) -> str:
        return f"tl.cast({value}, tl.int64)" if self.index_type.itemsize > 4 else value

    def lanes(self, length: int, axis: int | None = None) -> str:
        """The indices from 0 up to `length`, as a vector or along one axis of a tile."""
        narrow = f"tl.arange(0, {length})"
        lanes = self.as_index(narrow)
        if self.index_type.itemsize > 4 and self.target.has_ptx:
            # LLVM vectorizes a plain widening with what leads to it, and may then leak an unused lane into a used one.
            wide = f'tl.inline_asm_elementwise("cvt.u64.u32 $0, $1;", "=l,r", [{narrow}], tl.int64, True, 1)'
            lanes = f"tl.max_contiguous(tl.multiple_of({wide}, {length}), {length})"
        return lanes + {None: "", 0: "[:, None]", 1: "[None, :]"}[axis]

    def load(self, address: str, dtype: DType, mask: str | None = None) -> str:
        """Loads and widens to the compute type. Masked lanes get zero."""
        masking = f", mask={mask}, other=0" if mask else ""
        return self.let("loaded", f"tl.load({address}{masking}).to({type_name(compute_type(dtype))})")

    def store(self, address: str, value: str, mask: str | None = None) -> None:
        """Rounds to the type that the address points to."""
        self.line(f"tl.store({address}, {value}, mask={mask})")

    def barrier(self) -> None:
        """Synchronises the program's threads, and makes their earlier stores visible to one another."""
        self.line("tl.debug_barrier()")

    def await_earlier_kernel(self) -> None:
        """The wait of a programmatic dependent launch. Before it, the previous kernel may still run: only prefetch."""
        if self.target.has_dependent_launch:
            self.line("tl.extra.cuda.gdc_wait()")

    def admit_next_kernel(self) -> None:
        """Lets the next kernel start now and run up to its wait. It takes up room meanwhile, so it should be small."""
        if self.target.has_dependent_launch:
            self.line("tl.extra.cuda.gdc_launch_dependents()")

    def launch(
        self,
        *summary: Primitive | str,
        slow_paths: Iterable[str] = (),
        stages: int = 1,
        registers: int | None = None,
        rounds: int = 1,
        cooperative: bool = False,
        cluster: int = 1,
        products: Products = NO_PRODUCTS,
    ) -> Launch:
        heading = f"@triton.jit\ndef {self._name}({', '.join(self._parameters)}):"
        source = "\n".join([_IMPORTS, *self._functions.values(), heading, *self._prologue, *self._lines, ""])
        kinds, arguments = zip(*self._parameters.values(), strict=True)
        kernel = Kernel(
            name=self._name,
            source=source,
            parameter_types=kinds,
            warps=self.warps,
            stages=stages,
            registers=registers,
            dependent_launch=self.target.has_dependent_launch,
            extra_shared_bytes=self.extra_shared_bytes,
        )
        return Launch(
            kernel=kernel,
            arguments=arguments,
            programs=self.programs,
            reads=tuple(self._reads),
            writes=tuple(self._writes),
            summary=summary,
            slow_paths=tuple(slow_paths),
            rounds=rounds,
            cooperative=cooperative,
            cluster=cluster,
            products=products,
        )
