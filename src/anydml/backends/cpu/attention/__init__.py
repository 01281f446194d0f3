"""Kernels for attention."""

from collections.abc import Iterator, Sequence

from anydml.backends.cpu.argument_tables import table_of, zeros
from anydml.backends.cpu.attention.kernel import TILE_ROWS, FusedAttention, Workspace
from anydml.backends.cpu.attention.products import KEY_BLOCK, AttentionProducts, DirectProducts, PackedProducts
from anydml.backends.cpu.codegen.memory import Access, strided_slow_paths
from anydml.backends.cpu.launch import Argument, Launch, byte_strides
from anydml.backends.cpu.products.microkernel import MicroKernel, panel_vectors, product_nanoseconds
from anydml.backends.cpu.target import Target
from anydml.core.layout import ceil_div, round_up
from anydml.ir.attention import Attention
from anydml.ir.expr import compute_type
from anydml.ir.view import temporary
from anydml.symbolic import gcd, one_instruction, smaller

# With more queries, packing the keys and values pays. Chosen by decoding from 2048 keys on a Skylake Xeon.
MAX_DIRECT_ROWS = 16
# A task's queries and their sums take this much, and stay in a core's L2 while the keys pass.
TASK_BYTES = 400 << 10
SPANS = 64  # For few queries, the heads' keys are cut into this many spans in all, for threads to share.


def select_attention(attention: Attention, target: Target, threads: int) -> Iterator[Launch]:
    a = attention
    dtype = compute_type(a.query.dtype)
    batch, groups, keys, head_size = a.key.sizes
    value_head_size = a.value.sizes[3]
    lanes = target.lanes(dtype)
    products = _choose_products(a, target)
    padded_head_size = round_up(head_size, lanes)
    padded_value_head_size = round_up(value_head_size, products.value_vectors * lanes)
    max_rows = TASK_BYTES // ((padded_head_size + padded_value_head_size) * dtype.itemsize)
    task_rows = _task_rows(batch * groups, a.rows, max_rows, threads)
    workspace = Workspace.of(task_rows, padded_head_size, padded_value_head_size, dtype)
    row_blocks = ceil_div(a.rows, task_rows)
    # Spans fix the order of the sums, so only the number of tasks that share them depends on the thread count.
    spans = _span_count(batch * groups, keys) if isinstance(products, DirectProducts) else 1
    span_tasks = smaller(spans, threads // gcd(batch * groups, threads))
    sizes = batch * groups, spans, a.rows, 2 * lanes + padded_value_head_size
    partials = [temporary("attention by spans", dtype, sizes)] if spans > 1 else []
    rounds = smaller(span_tasks, 2)
    arguments: dict[str, Argument | Sequence[Argument]] = {
        "sizes": [groups, a.group_size, a.rows, keys, task_rows, row_blocks],
        "spans": [spans, span_tasks, rounds - 1],
        "partials": partials or [0],
        "head_sizes": [head_size, value_head_size, padded_head_size, padded_value_head_size],
        "numbers": table_of([a.scale, a.masked_score], dtype),
        "workspace": list(workspace),
    }
    for name in "query", "key", "value", "target", "bias", "mask", "past_lengths":
        if view := getattr(a, name):
            arguments |= {name: view, f"{name}_strides": byte_strides(view, range(len(view.sizes)))}
    if isinstance(products, PackedProducts):
        arguments["code"] = [MicroKernel(dtype, products.key_vectors), MicroKernel(dtype, products.value_vectors)]
        arguments["zeros"] = zeros(products.key_vectors * lanes, dtype)
    query = Access.along(a.query, -1)
    result = Access.along(a.target, -1)
    bias, mask = (Access.along(view, -1) if view else None for view in (a.bias, a.mask))
    yield Launch(
        FusedAttention(
            query=query, target=result, bias=bias, mask=mask, is_causal=a.past_lengths is not None, products=products
        ),
        arguments,
        reads=a.reads,
        outputs=(*a.writes, *partials),
        tasks=batch * groups * row_blocks * span_tasks,
        rounds=rounds,
        nanoseconds=batch
        * groups
        * product_nanoseconds(a.rows + 8, keys * (padded_head_size + padded_value_head_size), lanes),
        threads=threads,
        worker_bytes=workspace.end,
        flops=a.flops,
        summary=a,
        slow_paths=strided_slow_paths([view for view in a.reads + a.writes if view.sizes[3:] > (1,)]),
    )


def _choose_products(a: Attention, target: Target) -> AttentionProducts:
    """The thread count has no part in this choice, since the two kinds of product add in different orders."""
    key = Access.along(a.key, -1)
    value = Access.along(a.value, -1)
    lanes = target.lanes(a.key.dtype)
    head_size = a.key.sizes[3]
    value_head_size = a.value.sizes[3]
    if a.rows > MAX_DIRECT_ROWS:
        value_vectors, key_vectors = (panel_vectors(target, size, lanes) for size in (value_head_size, KEY_BLOCK))
        return PackedProducts(key, value, value_vectors, key_vectors)
    value_vectors = target.registers // 8
    is_whole = head_size % lanes == 0 and value_head_size % (value_vectors * lanes) == 0
    height = min(a.rows if a.rows <= 2 else 4, lanes)
    return DirectProducts(key, value, value_vectors, height=height, is_whole=is_whole)


@one_instruction
def _span_count(groups: int, keys: int) -> int:
    return min(ceil_div(SPANS, groups), ceil_div(keys, KEY_BLOCK))


@one_instruction
def _task_rows(groups: int, rows: int, max_rows: int, threads: int) -> int:
    """Each task packs all its keys again, so tasks are as few as keep the threads evenly busy."""
    tiles = ceil_div(rows, TILE_ROWS)

    def duration(task_tiles: int) -> float:
        return ceil_div(groups * ceil_div(tiles, task_tiles), threads) * (task_tiles + 0.3)

    return min(range(min(tiles, max(max_rows // TILE_ROWS, 1)), 0, -1), key=duration) * TILE_ROWS
