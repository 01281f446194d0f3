"""The scan and sort primitives. They work on rows: the 1-D slices along the last axis of their views."""

from collections.abc import Iterator
from dataclasses import dataclass

from anydml.ir.expr import Op, is_integer
from anydml.ir.view import View

MAX_SORTED = 2**32 - 1  # elements in a row, so that kernels can keep their indices in 32 bits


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
        yield (
            (self.source.sizes, self.source.dtype) == (self.target.sizes, self.target.dtype),
            "sizes and types must match",
        )

    def text_lines(self) -> list[str]:
        kind = "exclusive running" if self.exclusive else "running"
        running = f"{kind} {self.reduction}({self.source.buffer.name})"
        return [f"scan over {self.source.sizes}", f"{self.target.buffer.name} = {running}"]


@dataclass(frozen=True)
class Sort:
    """Top-K: the first elements of each sorted row, as many as the targets hold, and their indices in the source.

    The sort is stable in both directions. NaN is above everything else, and the two zeros are equal.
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
        *outer, kept = self.values.sizes
        yield self.source.sizes[:-1] == tuple(outer) and kept <= self.source.sizes[-1], "each row must have a target"
        yield self.source.sizes[-1] <= MAX_SORTED, "an index must fit in 32 bits"
        yield self.values.dtype == self.source.dtype, "the values must keep their type"
        yield self.indices.sizes == self.values.sizes and is_integer(self.indices.dtype), "each value has an index"

    def text_lines(self) -> list[str]:
        first = f"the {self.values.sizes[-1]} {'largest' if self.descending else 'smallest'}"
        targets = f"{self.values.buffer.name}, {self.indices.buffer.name}"
        return [f"sort over {self.source.sizes}", f"{targets} = {first} of {self.source.buffer.name}"]
