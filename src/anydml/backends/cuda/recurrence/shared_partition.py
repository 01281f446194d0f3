"""Partitions a float16 layer among the programs of `shared_persistent`, if its weights fit in their shared memory.

The terms are those of `partition`. A *warpgroup* is the four warps that multiply 64 rows together.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from anydml.backends.cuda.recurrence.layer import GpuLayer
from anydml.backends.cuda.recurrence.partition import UNIT_GROUP, Partition
from anydml.backends.cuda.target import Target
from anydml.core.layout import ceil_div

WARPGROUP = 4  # warps
QUADS = 8  # of a warp. The four threads of a quad share two rows of a product
MOST_COLUMNS = 128  # of all a program's gates. More would leave too few registers for the operand
RESERVED_BYTES = 12 << 10  # of shared memory, for the biases and scales, and for Triton's own use
UNIT_GROUPS = (1, 2, 4)
WARPGROUPS = (1, 2)
SMALL_LAYER = 512  # units. With these, or with narrow shards, weights in registers are faster even for two batch tiles

# A model of a step, in microseconds, which is within 12% of an H200's times for GRUs of 512 to 2,048 units.
EXCHANGE_TIME = 1.3
FORMULA_TIME = 0.2  # for one unit group of a warpgroup, and one row of each thread
COLUMN_TIME = 1 / 3600  # for a warpgroup to multiply one column by one unit group
IDLE_COLUMNS = 42  # each `wgmma` takes as long as if it had so many more


@dataclass(frozen=True)
class SharedPartition:
    unit_groups: int  # of a program
    warps: int
    shards: int  # programs in a replica
    replicas: int  # for each cell
    tiles: int  # of the batch. A replica runs all the steps of one tile before the next tile
    rows: int  # in a tile

    @property
    def width(self) -> int:
        """The units of a program."""
        return self.unit_groups * UNIT_GROUP

    def programs(self, layer: GpuLayer) -> int:
        return len(layer.cells) * self.replicas * self.shards

    def step_time(self, layer: GpuLayer) -> float:
        columns = sum(len(gates) * self.width + IDLE_COLUMNS for gates in layer.gates)
        products = COLUMN_TIME * columns * ceil_div(layer.hidden, UNIT_GROUP)
        formulas = FORMULA_TIME * (self.unit_groups * 2 // layer.operand_parts)
        one_tile = EXCHANGE_TIME * len(layer.gates) + self.warps // WARPGROUP * (products + formulas)
        return ceil_div(self.tiles, self.replicas) * one_tile


def partition_in_shared_memory(
    layer: GpuLayer, target: Target, in_registers: Partition | None
) -> SharedPartition | None:
    """The fastest partition, or None if the kernel cannot run this layer, or if `in_registers` is faster."""
    if layer.is_scaled or layer.cells[0].linear_in is not None or not target.has_warpgroup_products:
        return None
    if in_registers:
        is_light = layer.hidden <= SMALL_LAYER or in_registers.m_groups == 1
        if in_registers.tiles_per_replica <= (2 if is_light else 1):
            return None
    return min(_choices(layer, target), key=lambda partition: partition.step_time(layer), default=None)


def _choices(layer: GpuLayer, target: Target) -> Iterator[SharedPartition]:
    all_groups = ceil_div(layer.hidden, UNIT_GROUP)
    for unit_groups in UNIT_GROUPS:
        columns = unit_groups * UNIT_GROUP * layer.gates[-1].stop
        shards = ceil_div(all_groups, unit_groups)
        capacity = target.multiprocessors // shards // len(layer.cells)  # replicas that the GPU holds at once
        fits = 2 * columns * all_groups * UNIT_GROUP + RESERVED_BYTES <= target.shared_bytes
        if columns > MOST_COLUMNS or not fits or not capacity:
            continue
        for warps in (WARPGROUP * count for count in WARPGROUPS):
            tiles_per_replica = ceil_div(layer.batch, capacity * warps * QUADS * 2 // layer.operand_parts)
            rows = ceil_div(layer.batch, capacity * tiles_per_replica)
            tiles = ceil_div(layer.batch, rows)
            yield SharedPartition(unit_groups, warps, shards, ceil_div(tiles, tiles_per_replica), tiles, rows)
