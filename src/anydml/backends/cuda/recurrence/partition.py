"""Shares a layer among the programs of the persistent kernel, if its weights fit in their registers.

The hidden units are cut into blocks of 16, and the batch into tiles of up to 8 rows. A *group* of programs holds all
the weights between them, one *slice* each, and takes some of the tiles.
"""

import enum
from collections.abc import Iterator
from dataclasses import dataclass

from anydml.backends.cuda.codegen.indexing import power_of_two
from anydml.backends.cuda.products.hi_lo_split import part_count
from anydml.backends.cuda.recurrence.layer import GpuLayer
from anydml.backends.cuda.target import Target
from anydml.core.layout import ceil_div

UNIT_GROUP = 16
TILE_ROWS = 8
PAIRED_ROWS = TILE_ROWS // 2
REGISTERS = 224  # of a thread's 255, for its weights and its share of the operand
RESIDENT_WARPS = 8  # that a multiprocessor holds at once, however many registers they use
# Chosen on an H100, by the GRU cases of the benchmark.
SINGLE_CTA_GROUPS = 8  # up to here one program is quicker than several that meet in the L2 cache
UNCLUSTERED_GROUPS = 4  # up to here it is quicker than a cluster too
SMALL_LAYER_GROUPS, SMALL_LAYER_WARPS = 16, 4  # up to so many blocks, programs have so few warps, and may form clusters
M_GROUPS = (1, 2)  # the choices for `Partition.m_groups`


class Scope(enum.StrEnum):
    CTA = "one program"  # each warp has a block of units. In the others, the warps share each sum
    CLUSTER = "a cluster of programs"  # they write to one another's shared memory
    GRID = "programs that meet in the L2 cache"


@dataclass(frozen=True)
class Partition:
    scope: Scope
    warps: int
    m_groups: int  # the blocks of units that a warp multiplies
    k_groups: int  # the blocks of the operand that it multiplies them by
    shards: int
    replicas: int  # for each cell
    tiles: int
    rows: int  # in a tile
    operands: int  # that a warp has room to receive at once

    @property
    def is_paired(self) -> bool:
        """Whether both parts of the rows fit in the 8 columns of one product."""
        return self.rows <= PAIRED_ROWS

    @property
    def is_doubled(self) -> bool:
        """Whether they fit twice, which gives a lone program's idle threads a share of the formulas."""
        return self.scope is Scope.CTA and 2 * self.rows <= PAIRED_ROWS

    @property
    def columns(self) -> int:
        """That each row takes, of the 8 of a product."""
        return 4 if self.is_doubled else 2 if self.is_paired else 1

    @property
    def group_words(self) -> int:
        """The room that a block of an operand takes as it travels."""
        return UNIT_GROUP * (TILE_ROWS if self.scope is Scope.GRID else PAIRED_ROWS)

    @property
    def tiles_per_replica(self) -> int:
        return ceil_div(self.tiles, self.replicas)

    def programs(self, layer: GpuLayer) -> int:
        return len(layer.cells) * self.replicas * self.shards


def partition_layer(layer: GpuLayer, target: Target) -> Partition | None:
    """Narrow slices have the least arithmetic, until a group has so many rows that reading them takes longer."""

    def cost(partition: Partition) -> tuple[int, ...]:
        if partition.scope is Scope.CLUSTER or partition.scope is Scope.CTA:
            return 0, partition.scope is Scope.CTA
        is_crowded = partition.programs(layer) > target.multiprocessors
        return partition.tiles_per_replica, is_crowded, not partition.is_paired

    return min(_choices(layer, target), key=cost, default=None)


def _choices(layer: GpuLayer, target: Target) -> Iterator[Partition]:
    unit_groups, cells = ceil_div(layer.hidden, UNIT_GROUP), len(layer.cells)
    words = 4 * layer.gates[-1].stop * part_count(layer.cells[0].products[0].weights)  # for a block by a block

    def operands(k_groups: int, m_groups: int) -> int:
        return max(layer.operands) if k_groups * (m_groups * words + 4 * max(layer.operands)) <= REGISTERS else 1

    if unit_groups <= SINGLE_CTA_GROUPS and unit_groups * (words + 4) <= REGISTERS:
        rows = min(ceil_div(layer.batch * cells, target.multiprocessors), PAIRED_ROWS)
        tiles = ceil_div(layer.batch, rows)
        yield Partition(
            Scope.CTA, power_of_two(unit_groups), 1, unit_groups, 1, tiles, tiles, rows, operands(unit_groups, 1)
        )
        if unit_groups <= UNCLUSTERED_GROUPS:
            return
    warps = SMALL_LAYER_WARPS if unit_groups <= SMALL_LAYER_GROUPS else RESIDENT_WARPS
    k_groups = ceil_div(unit_groups, warps)
    for m_groups in (m_groups for m_groups in M_GROUPS if k_groups * (m_groups * words + 4) <= REGISTERS):
        shards = ceil_div(unit_groups, m_groups)
        clusters = target.clusters(shards) // cells
        capacities = (
            [(Scope.CLUSTER, clusters)]
            if unit_groups <= SMALL_LAYER_GROUPS and layer.batch <= clusters * PAIRED_ROWS
            else []
        )
        for programs in target.multiprocessors, target.multiprocessors * (RESIDENT_WARPS // warps):
            capacities += [(Scope.GRID, programs // shards // cells)] * (programs >= shards * cells)
        for scope, capacity in capacities:
            tiles_per_replica = ceil_div(layer.batch, capacity * TILE_ROWS)
            rows = ceil_div(layer.batch, capacity * tiles_per_replica)
            tiles = ceil_div(layer.batch, rows)
            yield Partition(
                scope,
                warps,
                m_groups,
                k_groups,
                shards,
                ceil_div(tiles, tiles_per_replica),
                tiles,
                rows,
                operands(k_groups, m_groups),
            )
