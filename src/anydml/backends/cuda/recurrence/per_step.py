"""A recurrence as one launch for each product of each time step. It takes any size and type.

Limited by the L2 cache, from which each step reads all the weights, and the whole operand once for each shard of units.
"""

from dataclasses import replace

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import power_of_two
from anydml.backends.cuda.launch import Launch, Supplied
from anydml.backends.cuda.recurrence.cell_access import CellAccess, Splits
from anydml.backends.cuda.recurrence.layer import GpuLayer
from anydml.backends.cuda.recurrence.plain_step import PlainStep
from anydml.backends.cuda.recurrence.tensor_core_step import (
    ScaledTensorCoreStep,
    StepTile,
    TensorCoreStep,
    operand_parts,
)
from anydml.backends.cuda.target import Target
from anydml.core.layout import ceil_div
from anydml.symbolic import larger

# Chosen on an H100, by GRUs of 2048 units.
EXACT_TILE = StepTile(height=1, width=16, k_block=64)
SMALL_BATCH_TILE = StepTile(height=32, width=16, k_block=256, splits_k=True)
HALF_TILES = (StepTile(height=64, width=32, k_block=64), StepTile(height=64, width=16, k_block=128, stages=4))
SPLIT_TILES = (StepTile(height=128, width=32, k_block=64, warps=8), *HALF_TILES)


def launch_per_step(layer: GpuLayer, target: Target, splits: Splits, reason: str) -> Launch:
    """Without `splits`, each program computes a single row on the CUDA cores."""
    tile = _choose_tile(layer, target, splits[0][0].hi_lo.sizes[1]) if splits else EXACT_TILE
    operands = operand_parts(layer) if splits else None
    views = [*layer.views, *(split.hi_lo for product in splits for split in product), *filter(None, [operands])]
    k = Builder("recurrence_step", target, tile.programs(layer), tile.warps, views)
    shards = k.count(ceil_div(layer.padded, tile.width))
    tiles = k.count(ceil_div(layer.batch, tile.height))
    access = CellAccess(k, layer, f"{k.program} // {shards} // {tiles}")
    rows = k.let("rows", f"{k.program} // {shards} % {tiles} * {tile.height} + {k.lanes(tile.height, 0)}")
    units = k.let("units", f"{k.program} % {shards} * {tile.width} + {k.lanes(tile.width, 1)}")
    if operands:
        kind = ScaledTensorCoreStep if layer.is_scaled else TensorCoreStep
        emitter: PlainStep = kind(k, layer, access, rows, tile, splits, operands)
    else:
        emitter = PlainStep(k, layer, access, rows, tile.width, tile.k_block)
    round_number = k.supplied(Supplied.ROUND)
    count = len(layer.gates)
    with k.block(f"if {round_number} == 0"):
        emitter.emit_start(units)
    for product in range(count):
        with k.block(f"elif ({round_number} - 1) % {count} == {product}"):
            emitter.emit_product(product, k.let("step", k.as_index(f"({round_number} - 1) // {count}")), units)
    slow_path = f"a launch for each step, since {reason}"
    rounds = 1 + count * layer.cells[0].sizes[0]
    return k.launch(layer.recurrent, slow_paths=[slow_path], stages=tile.stages, rounds=rounds, products=layer.products)


def _choose_tile(layer: GpuLayer, target: Target, parts: int) -> StepTile:
    """The largest tile that keeps most of the GPU busy and fits in shared memory."""
    if layer.batch <= SMALL_BATCH_TILE.height:
        tile = replace(SMALL_BATCH_TILE, height=larger(power_of_two(layer.batch), 16))
    else:
        tiles = [tile for tile in (HALF_TILES if parts == 1 else SPLIT_TILES) if tile.height < 2 * layer.batch]
        tile = next((tile for tile in tiles if 4 * tile.programs(layer) >= 3 * target.multiprocessors), tiles[-1])
    tile_rows = layer.operand_parts * tile.height * max(layer.operands) + parts * tile.width * max(
        map(len, layer.gates)
    )
    while 2 * tile_rows * tile.k_block * (tile.stages + 0.25) > target.shared_bytes:
        tile = replace(tile, k_block=tile.k_block // 2)
    return tile
