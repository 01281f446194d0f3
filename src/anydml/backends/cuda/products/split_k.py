"""Split-K, for a product with few tiles and a long K, as in the gradient of a layer's weights.

Each *chunk* of K has its own programs, and the partial results are added in a fixed order.
"""

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.indexing import Access, every, flat_offset
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.products.hi_lo_split import PADDING, REGISTERS
from anydml.backends.cuda.target import Target
from anydml.core.layout import ceil_div, round_up
from anydml.ir.view import View
from anydml.symbolic import formatted, one_instruction

SHORTEST_CHUNK = 256  # a program takes about as long to multiply this as to start and finish
LONGEST_CHUNK = 8192
TILE = 1024
WARPS = 2
SMALL_RESULT = 1 << 16  # elements; a smaller result has many chunks, so its tiles cover more of them


@one_instruction
def chunk_length(length: int, tiles: int, room: int) -> int:
    """The length of chunk with which the last wave of programs ends soonest. A wave has `room` programs."""

    def duration(chunk: int) -> int:
        waves = ceil_div(tiles * ceil_div(length, chunk), room)
        return waves * (min(chunk, round_up(length, PADDING)) + SHORTEST_CHUNK)

    return min(range(LONGEST_CHUNK, SHORTEST_CHUNK - 1, -PADDING), key=duration)


def launch_split_k_reduction(partials: View, result: View, target: Target) -> Launch:
    """Adds the chunks' results. A loop's kernel would depend on their number, and so on a sequence's length."""
    count = result.count
    height = 32 if result.count < SMALL_RESULT else 4
    width = TILE // height
    k = Builder("reduce_split_k", target, ceil_div(count, width), WARPS, (partials, result))
    positions = k.let("positions", f"{k.program} * {width} + {k.lanes(width, 1)}")
    is_inside = k.let("is_inside", f"{positions} < {k.integer(count)}")
    chunks = k.count(partials.sizes[0])
    sums = k.let("sums", f"tl.zeros({[height, width]}, {type_name(partials.dtype)})")
    source = Access(k, k.input(partials), partials.merge(1))
    with k.loop("first", 0, chunks, height) as first:
        numbers = k.let("numbers", f"{first} + {k.lanes(height, 0)}")
        k.line(f"{sums} += {source.load(numbers, positions, mask=every(is_inside, f'{numbers} < {chunks}'))}")
    address = f"{k.output(result)} + {positions} * 0 + ({flat_offset(k, result, (0, 1), positions)})"
    k.store(address, f"tl.sum({sums}, 0, keep_dims=True)", is_inside)
    return k.launch(formatted("{} as the sum of {} chunks", result.buffer.name, partials.sizes[0]), registers=REGISTERS)
