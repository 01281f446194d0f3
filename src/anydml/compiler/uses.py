"""A list of primitives that knows who reads and writes each buffer, so that a rewrite costs no search."""

from collections import defaultdict
from collections.abc import Sequence

from anydml.ir.program import Primitive
from anydml.ir.view import Buffer, Role


class Uses:
    def __init__(self, primitives: Sequence[Primitive]) -> None:
        self.primitives: dict[int, Primitive] = {}  # by their places in the order
        self.readers: dict[Buffer, set[int]] = defaultdict(set)
        self.writers: dict[Buffer, set[int]] = defaultdict(set)
        for place, primitive in enumerate(primitives):
            self.put(place, primitive)

    def put(self, place: int, primitive: Primitive) -> None:
        if place in self.primitives:
            self.remove(place)
        self.primitives[place] = primitive
        for view in primitive.reads:
            self.readers[view.buffer].add(place)
        for view in primitive.writes:
            self.writers[view.buffer].add(place)

    def remove(self, place: int) -> None:
        primitive = self.primitives.pop(place)
        for view in primitive.reads:
            self.readers[view.buffer].discard(place)
        for view in primitive.writes:
            self.writers[view.buffer].discard(place)

    def movable_writer(self, buffer: Buffer) -> int | None:
        """The place of the primitive that alone makes this edge, if it does nothing else and could run later."""
        if buffer.role != Role.EDGE or len(self.writers[buffer]) != 1:
            return None
        (place,) = self.writers[buffer]
        primitive = self.primitives[place]
        is_settled = all(max(self.writers[view.buffer], default=-1) < place for view in primitive.reads)
        return place if is_settled and len(primitive.writes) == 1 else None

    def in_order(self) -> list[Primitive]:
        return [self.primitives[place] for place in sorted(self.primitives)]
