"""Shares a layer among the programs of the persistent kernel, if its weights fit in their registers.

The hidden units are cut into blocks of 16, and the batch into tiles of up to 8 rows. A *group* of programs holds all
the weights between them, one *slice* each, and takes some of the tiles.
"""

from dataclasses import dataclass

from anydml.backends.cuda.codegen.indexing import power_of_two
from anydml.backends.cuda.products.cells import Layer
from anydml.backends.cuda.products.splitting import part_count
from anydml.core.layout import ceil_div

BLOCK = 16
TILE_ROWS = 8
REGISTERS = 224  # of a thread's 255, for its weights and its share of the operand
# Chosen on an H100, by the GRU cases of the benchmark.
ALONE_BLOCKS = 4  # up to here one program is quicker than several
FEW_WARPS, MANY_WARPS = 4, 8
FEW_BLOCKS = 16
WIDTHS = (1, 2)


@dataclass(frozen=True)
class Sharing:
    is_alone: bool  # a group is one program, and each warp has a block of units. Otherwise the warps share each sum
    warps: int
    width: int  # the blocks of units that a warp multiplies
    depth: int  # the blocks of the operand that it multiplies them by
    slices: int
    groups: int  # for each cell
    tiles: int
    rows: int  # in a tile

    @property
    def is_paired(self) -> bool:
        """Whether both parts of the rows fit in the 8 columns of one product."""
        return self.rows <= TILE_ROWS // 2


def share_layer(layer: Layer, multiprocessors: int) -> Sharing | None:
    blocks, room = ceil_div(layer.hidden, BLOCK), max(multiprocessors // len(layer.cells), 1)
    words = 4 * layer.gates[-1].stop * part_count(layer.cells[0].products[0].weights)  # for a block by a block
    if blocks <= ALONE_BLOCKS and blocks * (words + 4) <= REGISTERS:
        rows = min(ceil_div(layer.batch, room), TILE_ROWS // 2)
        tiles = ceil_div(layer.batch, rows)
        return Sharing(True, power_of_two(blocks), 1, blocks, 1, tiles, tiles, rows)
    warps = FEW_WARPS if blocks <= FEW_BLOCKS else MANY_WARPS
    depth, choices = ceil_div(blocks, warps), []
    for width in WIDTHS:
        slices = ceil_div(blocks, width)
        if depth * (width * words + 4) <= REGISTERS and slices * len(layer.cells) <= multiprocessors:
            turns = ceil_div(layer.batch, room // slices * TILE_ROWS)
            rows = ceil_div(layer.batch, room // slices * turns)
            tiles = ceil_div(layer.batch, rows)
            choices.append(Sharing(False, warps, width, depth, slices, ceil_div(tiles, turns), tiles, rows))
    # Narrow slices have the least arithmetic, until a group has so many rows that reading them takes longer.
    return min(choices, key=lambda sharing: ceil_div(sharing.tiles, sharing.groups), default=None)
