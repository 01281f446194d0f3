"""How attention is shared out among programs."""

from dataclasses import dataclass, replace

from anydml.backends.cuda.attention.softmax import defers_scale
from anydml.backends.cuda.codegen.indexing import power_of_two
from anydml.backends.cuda.target import VECTOR_BYTES, Target
from anydml.core.layout import ceil_div
from anydml.ir.attention import Attention
from anydml.ir.view import View
from anydml.symbolic import larger, smaller

LEAST_SIDE = 16  # of a product on the tensor cores
WIDEST_BYTES = 512  # of a head, in one K-block
PROGRAMS_PER_MULTIPROCESSOR = 2  # that splitting the keys aims for
KEYS_PER_ROW = 8  # the keys that a chunk needs, for each row of its tile, to pay for storing its sums
MOST_CHUNKS = 64

# Rows, keys, warps and stages. All but the last were chosen on an H100, by the attention workloads of the benchmark.
HALF_TILE = (64, 64, 4, 3)
TALL_HALF_TILE = (128, 64, 8, 3)
FLOAT32_TILE = (64, 32, 4, 2)
TALL_FLOAT32_TILE = (128, 64, 8, 1)
LOW_FLOAT32_TILE = (16, 64, 4, 2)
FLOAT64_TILE = (32, 16, 4, 1)
LONG_SEQUENCE = 2048  # keys, from which a tall tile pays in half precision
# Chosen on an H200. With heads of 64, the softmax outlasts the products, and taking turns gains nothing.
PING_PONG_HEAD = 128
PING_PONG_KEYS = 512  # the fewest


@dataclass(frozen=True)
class AttentionTile:
    rows: int  # queries of one program
    keys: int  # in one block
    k_block: int
    columns: int  # of the values
    warps: int
    stages: int
    chunks: int = 1  # programs that share the keys, where the queries alone would leave the GPU idle

    def programs(self, a: Attention) -> int:
        batch, groups, _, value_size = a.value.sizes
        return batch * groups * ceil_div(a.rows, self.rows) * ceil_div(value_size, self.columns) * self.chunks


def choose_tile(a: Attention, target: Target) -> AttentionTile:
    tile = _preferred(a, target)
    while _shared_bytes(a, tile) > target.shared_bytes:
        if tile.stages > (2 if tile.keys > LEAST_SIDE else 1):
            tile = replace(tile, stages=tile.stages - 1)
        elif tile.rows > 64 or tile.keys == LEAST_SIDE:
            tile = replace(tile, rows=tile.rows // 2, warps=4)
        else:
            tile = replace(tile, keys=tile.keys // 2)
    wanted = target.multiprocessors * PROGRAMS_PER_MULTIPROCESSOR // tile.programs(a)
    return replace(tile, chunks=larger(smaller(wanted, a.key.sizes[2] // (KEYS_PER_ROW * tile.rows), MOST_CHUNKS), 1))


def ping_pong_tile(a: Attention, target: Target) -> AttentionTile | None:
    """The tile of `ping_pong`, if that kernel can run this attention and is the faster one."""
    head_size, operands = a.key.sizes[3], (a.query, a.key, a.value, a.target)
    if not (target.has_warpgroup_products and target.has_ptx and a.query.dtype.itemsize == 2 and defers_scale(a)):
        return None
    if head_size != PING_PONG_HEAD or a.value.sizes[3] != head_size or not all(map(_has_vectors, operands)):
        return None
    tile = AttentionTile(rows=128, keys=128, k_block=head_size, columns=head_size, warps=8, stages=3)
    is_large = a.key.sizes[2] >= PING_PONG_KEYS and a.rows >= tile.rows
    return tile if is_large and 2 * tile.programs(a) > target.multiprocessors else None


def _has_vectors(view: View) -> bool:
    return view.strides[-1] == 1 and all(step * view.dtype.itemsize % VECTOR_BYTES == 0 for step in view.steps[:-1])


def _preferred(a: Attention, target: Target) -> AttentionTile:
    size = a.query.dtype.itemsize
    key_count = a.key.sizes[2]
    k_block, columns = (_side(view.sizes[3], WIDEST_BYTES // size) for view in (a.key, a.value))

    def clipped(rows: int, keys: int, warps: int, stages: int) -> AttentionTile:
        return AttentionTile(_side(a.rows, rows), _side(key_count, keys), k_block, columns, warps, stages)

    if size == 8:
        return clipped(*FLOAT64_TILE)
    tall = clipped(*(TALL_HALF_TILE if size == 2 else TALL_FLOAT32_TILE))
    is_long = size == 4 or key_count >= LONG_SEQUENCE
    if columns == 128 and is_long and a.rows >= 128 and tall.programs(a) >= target.multiprocessors:
        return tall
    if size == 2:
        return clipped(*HALF_TILE)
    return clipped(*(FLOAT32_TILE if a.rows > LEAST_SIDE else LOW_FLOAT32_TILE))


def _side(size: int, most: int) -> int:
    return larger(smaller(power_of_two(size), most), LEAST_SIDE)


def _shared_bytes(a: Attention, tile: AttentionTile) -> int:
    """An upper bound on the tile's shared memory."""
    size = a.query.dtype.itemsize
    reloads_queries = a.key.sizes[3] > tile.k_block
    queries = tile.rows * tile.k_block
    scores = tile.rows * tile.keys
    loaded = (tile.keys * (tile.k_block + tile.columns) + (queries if reloads_queries else 0)) * size
    loaded += sum(scores * view.dtype.itemsize for view in (a.bias, a.mask) if view)
    if size == 4:  # the bfloat16 parts replace the last stage
        return loaded * (tile.stages - 1) + 6 * (queries + tile.keys * max(tile.k_block, tile.columns) + scores)
    return loaded * tile.stages + size * (queries + scores)
