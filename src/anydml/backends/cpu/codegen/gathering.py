"""Gathers and scatters. Where the displacement is the same in every lane, they become plain loads and stores."""

import functools
import operator
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from anydml.backends.cpu.codegen.memory import MAX_SPACING, Access, LaneStep, lane_mask, vector_type
from anydml.backends.cpu.codegen.values import I32, VOID, Conjunction, Type, Uniform, Value, concatenate


@dataclass(frozen=True)
class IndirectAccess:
    """One vector's worth of a gather or a scatter. `address` and `stride` are those of the view's own elements."""

    access: Access
    address: Value
    stride: Value
    displacement: Value
    condition: Value
    count: Value | None

    @property
    def conditions(self) -> list[Value]:
        """The conditions that must all hold for a lane to touch memory."""
        parts = self.condition.parts if isinstance(self.condition, Conjunction) else [self.condition]
        return [part for part in parts if not part.literal]

    def load(self) -> Value:
        access = self.access
        lanes = self.displacement.type.lanes
        if not isinstance(self.displacement, Uniform):
            return self._gather(self._mask(self.conditions))
        if access.step == LaneStep.STRIDED and not access.spacing:
            return access.load(self._start(), lanes, self.stride, self._mask(self.conditions))
        uniform, by_lane = self._split_conditions()
        start = self._start() if uniform is None else uniform.select(self._start(), self._zeros())
        if access.step != LaneStep.BROADCAST:
            return access.load(start, lanes, self.stride, self._mask(by_lane) if by_lane else self.count)
        # Unless some lane may read it, the element may lie outside the buffer.
        mask = self._mask(by_lane) if by_lane else None
        value = access.load(start if mask is None else mask.any().select(start, self._zeros()), lanes)
        return value if mask is None else mask.select(value, 0)

    def store(self, value: Value) -> None:
        f = value.function
        access = self.access
        if isinstance(self.displacement, Uniform) and access.step != LaneStep.BROADCAST:
            uniform, by_lane = self._split_conditions()
            with nullcontext() if uniform is None else f.when(uniform):
                access.store(self._start(), value, self.stride, self._mask(by_lane) if by_lane else self.count)
            return
        bits = access.to_stored(value)
        addresses = self._addresses()
        mask = self._mask(self.conditions)
        name = f"llvm.masked.scatter.{bits.type.suffix}.{addresses.type.suffix}"
        f.call(name, VOID, bits, addresses, f.constant(1, I32), self._every_lane() if mask is None else mask)

    def _gather(self, mask: Value | None) -> Value:
        f = self.address.function
        addresses = self._addresses()
        stored = vector_type(self.access.dtype, addresses.type.lanes)
        if stored.bits >= 32 and f.target.has("avx2"):
            name = f"llvm.masked.gather.{stored.suffix}.{addresses.type.suffix}"
            mask = self._every_lane() if mask is None else mask
            return self.access.from_stored(
                f.call(name, stored, addresses, f.constant(1, I32), mask, f.constant(0, stored))
            )
        if mask is not None:  # LLVM would branch for each lane
            addresses = mask.select(addresses, self._zeros().splat(stored.lanes))
        elements = [f.load(Type(stored.element, 1), addresses.lane(lane)) for lane in range(stored.lanes)]
        return self.access.from_stored(concatenate(elements))

    def _start(self) -> Value:
        assert isinstance(self.displacement, Uniform)
        return self.address + self.displacement.single.lane(0).convert("sext", "i64") * self.access.dtype.itemsize

    def _addresses(self) -> Value:
        f = self.address.function
        offsets = self.displacement
        element = vector_type(self.access.dtype, 0)
        lanes = f.constant(range(offsets.type.lanes), offsets.type)
        if self.access.step == LaneStep.CONTIGUOUS:
            offsets += lanes
        elif self.access.step == LaneStep.STRIDED:
            stride = self.stride >> self.access.dtype.itemsize.bit_length() - 1
            offsets = offsets.convert("sext", "i64") + lanes.convert("sext", "i64") * stride.splat(lanes.type.lanes)
        return f.emit(offsets.type.of("ptr"), f"getelementptr {element}, {self.address}, {offsets}")

    def _split_conditions(self) -> tuple[Value | None, list[Value]]:
        """The conjunction of the uniform conditions, if there are any, and the conditions that differ by lane."""
        uniform = [c.single.lane(0) for c in self.conditions if isinstance(c, Uniform)]
        by_lane = [c for c in self.conditions if not isinstance(c, Uniform)]
        return functools.reduce(operator.and_, uniform) if uniform else None, by_lane

    def _mask(self, conditions: Sequence[Value]) -> Value | None:
        masks = list(conditions)
        if self.count is not None:
            masks.append(lane_mask(self.count, self.displacement.type.lanes))
        return functools.reduce(operator.and_, masks) if masks else None

    def _every_lane(self) -> Value:
        return self.address.function.constant(1, self.displacement.type.of("i1"))

    def _zeros(self) -> Value:
        """An address from which a vector of zeros can be loaded, in either direction."""
        reach = self.displacement.type.lanes * MAX_SPACING * 8
        return self.address.function.zeros(2 * reach) + reach
