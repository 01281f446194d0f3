"""Def-use information: a list of primitives with the readers and writers of each buffer, to save searches."""

from collections import defaultdict
from collections.abc import Sequence

from anydml.ir.program import Primitive
from anydml.ir.view import Buffer, Role


class Uses:
    def __init__(self, primitives: Sequence[Primitive]) -> None:
        self.primitives: dict[int, Primitive] = {}  # by position in the program
        self.readers: dict[Buffer, set[int]] = defaultdict(set)
        self.writers: dict[Buffer, set[int]] = defaultdict(set)
        for position, primitive in enumerate(primitives):
            self.put(position, primitive)

    def put(self, position: int, primitive: Primitive) -> None:
        if position in self.primitives:
            self.remove(position)
        self.primitives[position] = primitive
        for view in primitive.reads:
            self.readers[view.buffer].add(position)
        for view in primitive.writes:
            self.writers[view.buffer].add(position)

    def remove(self, position: int) -> None:
        primitive = self.primitives.pop(position)
        for view in primitive.reads:
            self.readers[view.buffer].discard(position)
        for view in primitive.writes:
            self.writers[view.buffer].discard(position)

    def movable_writer(self, buffer: Buffer) -> int | None:
        """The position of the primitive that alone writes this edge, if it does nothing else and could run later."""
        if buffer.role != Role.EDGE or len(self.writers[buffer]) != 1:
            return None
        (position,) = self.writers[buffer]
        primitive = self.primitives[position]
        inputs_are_final = all(max(self.writers[view.buffer], default=-1) < position for view in primitive.reads)
        return position if inputs_are_final and len(primitive.writes) == 1 else None

    def in_order(self) -> list[Primitive]:
        return [self.primitives[position] for position in sorted(self.primitives)]
