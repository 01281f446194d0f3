"""The primitives that work on whole lines: along the last axis of their views, for each index of the others."""

from collections.abc import Iterator
from dataclasses import dataclass

from anydml.ir.expr import Op, is_integer
from anydml.ir.view import View

MAX_SORTED = 2**32 - 1  # elements in a line, so that kernels can keep their indices in 32 bits


@dataclass(frozen=True)
class Scan:
    """target[i] is the sum or product of the source up to i, or if `exclusive` before i. It may run in place."""

    source: View
    target: View
    reduction: Op
    exclusive: bool = False

    @property
    def reads(self) -> tuple[View, ...]:
        return (self.source,)

    @property
    def writes(self) -> tuple[View, ...]:
        return (self.target,)

    def rules(self) -> Iterator[tuple[bool, str]]:
        yield self.reduction in (Op.SUM, Op.PRODUCT_OF), "a scan adds or multiplies"
        yield (self.source.sizes, self.source.dtype) == (self.target.sizes, self.target.dtype), "both must be alike"

    def text_lines(self) -> list[str]:
        running = f"{'exclusive ' * self.exclusive}running {self.reduction}({self.source.buffer.name})"
        return [f"scan over {self.source.sizes}", f"{self.target.buffer.name} = {running}"]


@dataclass(frozen=True)
class Sort:
    """The first elements of each line once it is sorted, as many as the targets hold, and where they were.

    In both directions, equal elements keep their order. NaN is above everything else, and the two zeros are equal.
    """

    source: View
    values: View
    indices: View
    descending: bool

    @property
    def reads(self) -> tuple[View, ...]:
        return (self.source,)

    @property
    def writes(self) -> tuple[View, ...]:
        return self.values, self.indices

    def rules(self) -> Iterator[tuple[bool, str]]:
        *lines, kept = self.values.sizes
        yield self.source.sizes[:-1] == tuple(lines) and kept <= self.source.sizes[-1], "each line must have a target"
        yield self.source.sizes[-1] <= MAX_SORTED, "an index must fit in 32 bits"
        yield self.values.dtype == self.source.dtype, "the values must keep their type"
        yield self.indices.sizes == self.values.sizes and is_integer(self.indices.dtype), "each value has an index"

    def text_lines(self) -> list[str]:
        first = f"the {self.values.sizes[-1]} {'largest' if self.descending else 'smallest'}"
        targets = f"{self.values.buffer.name}, {self.indices.buffer.name}"
        return [f"sort over {self.source.sizes}", f"{targets} = {first} of {self.source.buffer.name}"]
