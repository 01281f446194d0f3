"""Runs a plan's setup, for the back ends that launch kernels."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from anydml.core.arrays import Array
from anydml.ir.plan import Location, Plan
from anydml.ir.view import Buffer


class Block(NamedTuple):
    """Where a buffer lies on a device."""

    address: int
    memory: Any  # keeps it alive


class SetupDevice(Protocol):
    def allocate(self, sizes: Sequence[int]) -> list[Block]: ...

    def place(self, constant: Array) -> Block: ...

    def run(self, launches: Sequence[Any], locations: Mapping[Buffer, Location]) -> None: ...


class Prepared(NamedTuple):
    """All that a plan's steps read, besides the arguments and the scratch. It must outlive every dispatch."""

    locations: Mapping[Buffer, Location]
    memory: Sequence[Any] = ()


def set_up(plan: Plan[Any], device: SetupDevice) -> Prepared:
    blocks = {buffer: device.place(array) for buffer, array in plan.constants.items()}
    written = dict.fromkeys(view.buffer for step in plan.setup for view in step.writes)
    for buffers in [b for b in plan.prepared if b in written], [b for b in written if b not in plan.prepared]:
        blocks.update(zip(buffers, device.allocate([buffer.nbytes for buffer in buffers]), strict=True))
    locations = {buffer: Location(0, block.address) for buffer, block in blocks.items()}
    if plan.setup:
        device.run(plan.setup, locations)
    return Prepared({b: locations[b] for b in plan.prepared}, [blocks[b].memory for b in plan.prepared])
