"""Partitions a layer among the programs of the persistent kernel, if its weights fit in their registers.

The hidden units are cut into *unit groups* of 16, which is both M and K of an `mma.m16n8k16`. The batch is cut into
tiles of up to 8 rows, its N. A *replica* is a set of programs that holds one copy of a cell's weights, a *shard* in
each program. The replicas divide the batch tiles among them.
"""

import enum
from collections.abc import Iterator
from dataclasses import dataclass

from anydml.backends.cuda.codegen.indexing import power_of_two
from anydml.backends.cuda.products.hi_lo_split import part_count
from anydml.backends.cuda.recurrence.layer import GpuLayer
from anydml.backends.cuda.target import Target
from anydml.core.layout import ceil_div
from anydml.symbolic import smaller

UNIT_GROUP = 16
TILE_ROWS = 8
PAIRED_ROWS = TILE_ROWS // 2
REGISTERS = 224  # of a thread's 255, for its weights and its share of the operand
RESIDENT_WARPS = 8  # that a multiprocessor holds at once, however many registers they use
# Chosen on an H100, by the GRU cases of the benchmark.
SINGLE_CTA_GROUPS = 8  # up to this many unit groups, one program is faster than Scope.GRID
UNCLUSTERED_GROUPS = 4  # and up to this many, it is faster than a cluster too
SMALL_LAYER_GROUPS = 16  # up to this many, programs have SMALL_LAYER_WARPS and may form clusters
SMALL_LAYER_WARPS = 4
M_GROUPS = (1, 2)  # the choices for `Partition.m_groups`


class Scope(enum.StrEnum):
    """The extent of a replica, which decides how it exchanges operands. `explain` prints the values."""

    CTA = "one program"  # each warp owns a unit group. In the other scopes, the warps split K
    CLUSTER = "a cluster of programs"  # through distributed shared memory
    GRID = "programs that exchange states through the L2 cache"  # a cooperative launch


@dataclass(frozen=True)
class Partition:
    scope: Scope
    warps: int
    m_groups: int  # unit groups of the result that a warp computes
    k_groups: int  # unit groups of the operand that a warp multiplies
    shards: int  # programs in a replica
    replicas: int  # for each cell
    tiles: int  # of the batch
    rows: int  # in a tile
    operands: int  # how many a warp has registers to receive at once

    @property
    def is_paired(self) -> bool:
        """Whether the high and low parts of all rows fit together in the 8 columns of one `mma`."""
        return self.rows <= PAIRED_ROWS

    @property
    def is_doubled(self) -> bool:
        """Whether both parts fit twice, which gives a single program's idle threads a share of the formulas."""
        return self.scope is Scope.CTA and 2 * self.rows <= PAIRED_ROWS

    @property
    def columns(self) -> int:
        """How many of an `mma`'s 8 columns each row takes."""
        if self.is_doubled:
            return 4
        return 2 if self.is_paired else 1

    @property
    def group_words(self) -> int:
        """The words that one unit group of an operand takes in the exchange."""
        return UNIT_GROUP * (TILE_ROWS if self.scope is Scope.GRID else PAIRED_ROWS)

    @property
    def tiles_per_replica(self) -> int:
        return ceil_div(self.tiles, self.replicas)

    def programs(self, layer: GpuLayer) -> int:
        return len(layer.cells) * self.replicas * self.shards


def partition_layer(layer: GpuLayer, target: Target) -> Partition | None:
    """The fastest partition, or None if the weights do not fit.

    Narrow shards have the least arithmetic, until a replica has so many rows that reading them takes longer.
    """

    def cost(partition: Partition) -> tuple[int, ...]:
        if partition.scope is Scope.CLUSTER:
            return 0, 0
        if partition.scope is Scope.CTA:
            return 0, 1
        is_crowded = partition.programs(layer) > target.multiprocessors
        return partition.tiles_per_replica, is_crowded, not partition.is_paired

    return min(_choices(layer, target), key=cost, default=None)


def _choices(layer: GpuLayer, target: Target) -> Iterator[Partition]:
    unit_groups = ceil_div(layer.hidden, UNIT_GROUP)
    cells = len(layer.cells)
    # A thread's registers for 16 x 16 weights, in all gates and both parts.
    words = 4 * layer.gates[-1].stop * part_count(layer.cells[0].products[0].weights)

    def operands(k_groups: int, m_groups: int) -> int:
        return max(layer.operands) if k_groups * (m_groups * words + 4 * max(layer.operands)) <= REGISTERS else 1

    if unit_groups <= SINGLE_CTA_GROUPS and unit_groups * (words + 4) <= REGISTERS:
        rows = smaller(ceil_div(layer.batch * cells, target.multiprocessors), PAIRED_ROWS)
        tiles = ceil_div(layer.batch, rows)
        yield Partition(
            scope=Scope.CTA,
            warps=power_of_two(unit_groups),
            m_groups=1,
            k_groups=unit_groups,
            shards=1,
            replicas=tiles,
            tiles=tiles,
            rows=rows,
            operands=operands(unit_groups, 1),
        )
        if unit_groups <= UNCLUSTERED_GROUPS:
            return
    warps = SMALL_LAYER_WARPS if unit_groups <= SMALL_LAYER_GROUPS else RESIDENT_WARPS
    k_groups = ceil_div(unit_groups, warps)
    for m_groups in M_GROUPS:
        if k_groups * (m_groups * words + 4) > REGISTERS:
            continue
        shards = ceil_div(unit_groups, m_groups)
        clusters = target.clusters(shards) // cells
        capacities = []  # each scope, with the number of replicas that the GPU holds at once
        if unit_groups <= SMALL_LAYER_GROUPS and layer.batch <= clusters * PAIRED_ROWS:
            capacities.append((Scope.CLUSTER, clusters))
        for programs in target.multiprocessors, target.multiprocessors * (RESIDENT_WARPS // warps):
            if programs >= shards * cells:
                capacities.append((Scope.GRID, programs // shards // cells))
        for scope, capacity in capacities:
            tiles_per_replica = ceil_div(layer.batch, capacity * TILE_ROWS)
            rows = ceil_div(layer.batch, capacity * tiles_per_replica)
            tiles = ceil_div(layer.batch, rows)
            yield Partition(
                scope=scope,
                warps=warps,
                m_groups=m_groups,
                k_groups=k_groups,
                shards=shards,
                replicas=ceil_div(tiles, tiles_per_replica),
                tiles=tiles,
                rows=rows,
                operands=operands(k_groups, m_groups),
            )
