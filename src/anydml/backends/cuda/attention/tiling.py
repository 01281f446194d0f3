"""How attention is shared out among programs."""

from dataclasses import dataclass

from anydml.backends.cuda.codegen.indexing import power_of_two
from anydml.backends.cuda.target import Target
from anydml.core.layout import ceil_div
from anydml.ir.attention import Attention

LEAST_SIDE = 16  # of a product on the tensor cores
WIDEST_BYTES = 512  # of a head, that are taken at a time
PROGRAMS_PER_MULTIPROCESSOR = 2  # that chunks should make up
SHORTEST_CHUNK = 128  # keys
MOST_CHUNKS = 64


@dataclass(frozen=True)
class Tile:
    rows: int  # queries of one program
    keys: int  # that it takes at a time
    depth: int
    columns: int  # of the values
    warps: int
    stages: int
    chunks: int = 1  # programs that share the keys, where the queries alone would leave the card idle

    def programs(self, a: Attention) -> int:
        batch, groups, _, value_depth = a.value.sizes
        return batch * groups * ceil_div(a.rows, self.rows) * ceil_div(value_depth, self.columns) * self.chunks


def choose_tile(a: Attention, target: Target) -> Tile:
    size = a.query.dtype.itemsize
    depth, columns = (_side(view.sizes[3], WIDEST_BYTES // size) for view in (a.key, a.value))
    rows, keys, warps, stages = _preferred(a, max(depth, columns), target)
    rows, keys = _side(a.rows, rows), _side(a.key.sizes[2], keys)
    warps = warps if rows >= 16 * warps else 4
    while _shared_bytes(a, Tile(rows, keys, depth, columns, warps, stages)) > target.shared_bytes:
        if stages > (2 if keys > LEAST_SIDE else 1):
            stages -= 1
        elif keys > LEAST_SIDE:
            keys //= 2
        elif rows > LEAST_SIDE:
            rows, warps = rows // 2, 4
        else:
            break
    programs = Tile(rows, keys, depth, columns, warps, stages).programs(a)
    chunks = target.multiprocessors * PROGRAMS_PER_MULTIPROCESSOR // programs if rows < 64 else 1
    chunks = max(min(chunks, a.key.sizes[2] // SHORTEST_CHUNK, MOST_CHUNKS), 1)
    return Tile(rows, keys, depth, columns, warps, stages, chunks)


def _side(size: int, most: int) -> int:
    return max(min(power_of_two(size), most), LEAST_SIDE)


def _preferred(a: Attention, width: int, target: Target) -> tuple[int, int, int, int]:
    """Rows, keys, warps and stages."""
    match a.query.dtype.itemsize:
        case 8:
            return 32, 16, 4, 1
        case 4:
            return 64, 32, 4, 2
    return 64, 64, 4, 3


def _shared_bytes(a: Attention, tile: Tile) -> int:
    """At most. Float32 operands are held in two parts as well."""
    size = a.query.dtype.itemsize
    copies = 2 if size == 4 else 0
    operands = tile.keys * (tile.depth + tile.columns) * (tile.stages + copies)
    queries = tile.rows * tile.depth * (max(copies, 1) + tile.stages * (a.key.sizes[3] > tile.depth))
    adjustments = sum(tile.rows * tile.keys * view.dtype.itemsize for view in (a.bias, a.mask) if view)
    return (operands + queries + tile.rows * tile.keys) * size + adjustments * tile.stages
