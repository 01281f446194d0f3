"""Where Winograd's method pays, the transform of its weights, and its tasks."""

import math
from collections.abc import Iterator, Sequence

from anydml.backends.cpu.argument_tables import zeros
from anydml.backends.cpu.codegen.memory import Access
from anydml.backends.cpu.convolution.winograd import POINTS, Winograd, transformed_tile_bytes
from anydml.backends.cpu.launch import Argument, Launch, byte_strides
from anydml.backends.cpu.loops import select_loop
from anydml.backends.cpu.products.epilogue import VectorEpilogue
from anydml.backends.cpu.products.microkernel import K_BLOCK, product_nanoseconds
from anydml.backends.cpu.products.packing import pack_batch
from anydml.backends.cpu.products.register_tile import RegisterTile
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE
from anydml.core.layout import ceil_div, round_up
from anydml.ir.convolution import Convolution
from anydml.ir.decompositions.convolutions import CHANNELS, SPATIAL, as_matrix
from anydml.ir.expr import FLOAT32, FLOAT64, Expr, cast
from anydml.ir.loop import Loop
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.view import View, temporary
from anydml.symbolic import formatted, gcd, larger, smaller

MIN_CHANNELS = 16  # with fewer on either side, the transforms cost what the products save
# These were chosen by ResNet-50 on Zen 5.
MIN_TILES = 32  # with fewer, the time goes on fetching the weights, of which there are 16 for every 9
RESIDENT_BYTES = 400 << 10  # of weights that stay in a core's L2 from task to task
TILES_IF_RESIDENT = 24  # tiles to a task, where the weights stay in L2
TILES_IF_STREAMED = 28  # tiles to a task, where each task fetches the weights again
MIN_TASK_TILES = 6  # which fill a register tile


def suits_winograd(convolution: Convolution) -> bool:
    groups, columns, channels, *taps = convolution.weights.sizes
    is_dense = all(
        window_axis.stride == abs(window_axis.dilation) == window_axis.spacing == 1
        for window_axis in convolution.window_axes
    )
    is_known = convolution.accumulator_type == FLOAT32 and convolution.has_dense_filter
    if not (is_known and taps == [3, 3] and is_dense and min(columns, channels) >= MIN_CHANNELS):
        return False
    if groups > 1 and convolution.source.strides[CHANNELS] != 1:
        return False  # Transposing narrow groups would cost what the products save.
    is_plane = all(size > 1 for size in convolution.target.sizes[SPATIAL:])
    return is_plane and convolution.target.count >= 4 * MIN_TILES * groups * columns


def launch_winograd(convolution: Convolution, target: Target, threads: int) -> Iterator[Launch]:
    """The source must have its channels last."""
    source = _by_pixel(convolution.source)
    window_axes = convolution.window_axes
    weights = convolution.weights[:, :, :, *(slice(None, None, window_axis.dilation) for window_axis in window_axes)]
    copies, plain = as_matrix(weights)
    transform, transformed = _transformed(plain.split(1, 3, 3, source.sizes[-1]))
    views = [_by_pixel(view) for view in (convolution.target, *convolution.epilogue.loads)]
    groups, images, height, width, columns = views[0].sizes
    channels = source.sizes[-1]
    lanes = target.lanes(FLOAT32)
    tiles = images, ceil_div(height, 2), ceil_div(width, 2)
    count = math.prod(tiles)

    group_threads = ceil_div(threads, groups)
    is_resident = groups * POINTS * channels * columns * FLOAT32.itemsize <= RESIDENT_BYTES
    row_blocks = ceil_div(count, TILES_IF_RESIDENT if is_resident else TILES_IF_STREAMED)
    row_blocks = round_up(row_blocks, group_threads) if count >= TILES_IF_RESIDENT * group_threads else row_blocks
    if group_threads > 2:  # A small picture is cut finer where its widest panels would leave threads without a task.
        wanted = ceil_div(group_threads, ceil_div(columns, 4 * lanes))
        row_blocks = larger(row_blocks, smaller(wanted, count // MIN_TASK_TILES))
    register_tile = RegisterTile.for_shape(
        target, FLOAT32, ceil_div(count, row_blocks), columns, groups * POINTS * channels
    )
    share = register_tile.round_up_rows(ceil_div(count, row_blocks))
    panels = ceil_div(columns, register_tile.width(target))
    row_blocks = ceil_div(count, share)
    register_tiles = share // register_tile.rows
    panel_row_bytes = register_tile.panel_row_bytes(target)
    block_panels = ceil_div(panels, ceil_div(group_threads, row_blocks))
    column_blocks = ceil_div(panels, block_panels)
    register_tile = register_tile.with_inner_loop(target, gcd(channels, K_BLOCK), 0 if is_resident else register_tiles)

    packings = [
        pack_batch(matrix.split(0, groups, columns), vectors, target, threads)
        for matrix, vectors in ((transformed, register_tile.vectors), (plain, 1))
    ]
    operands = [source, *(packing.outputs[0] for packing in packings), *views]
    row_bytes = round_up(channels, lanes) * FLOAT32.itemsize
    # The tiles of one point lie together, so its matmul reads them in order. Odd numbers of cache lines keep tiles and
    # points in different cache sets.
    pitch = round_up(row_bytes - CACHE_LINE, 2 * CACHE_LINE) + CACHE_LINE
    point_bytes = round_up(share * pitch, 2 * CACHE_LINE) + CACHE_LINE
    epilogue = VectorEpilogue.of(views[0][0], convolution.epilogue.with_axes(lambda view: _by_pixel(view)[0]))
    kernel = Winograd(
        source=Access(source.dtype),
        register_tile=register_tile,
        epilogue=epilogue,
        has_ragged_channels=channels % lanes > 0,
        has_ragged_columns=columns % lanes > 0,
        has_k_blocks=channels > K_BLOCK,
    )
    arguments: dict[str, Argument | Sequence[Argument]] = {
        "operands": operands,
        "group_strides": [byte_strides(view, [0])[0] for view in operands],
        "group_tasks": row_blocks * column_blocks,
        "source_sizes": source.sizes[2:4],
        "source_strides": byte_strides(source, range(1, 4)),
        "starts": [window_axis.start + min(0, 2 * window_axis.dilation) for window_axis in window_axes],
        "zeros": zeros(row_bytes),
        "sizes": [height, width],
        "strides": [stride for view in views for stride in byte_strides(view, range(1, 4))],
        "lane_strides": [byte_strides(view, [-1])[0] for view in views],
        "tiles": tiles,
        "extents": [
            count,
            channels,
            columns,
            block_panels * register_tile.width(target),
            column_blocks,
            ceil_div(panel_row_bytes, register_tiles),
        ],
        "layout": [point_bytes, pitch, POINTS * point_bytes],
        "share": share,
    }
    for loop in (*copies, transform):
        yield from select_loop(loop, target, threads)
    yield from packings
    yield Launch(
        kernel,
        arguments,
        reads=(source, *(packing.outputs[0] for packing in packings), *convolution.epilogue.loads),
        outputs=(convolution.target,),
        tasks=groups * row_blocks * column_blocks,
        nanoseconds=groups * product_nanoseconds(count, POINTS * channels * columns, lanes),
        threads=threads,
        worker_bytes=POINTS * point_bytes + share * transformed_tile_bytes(panel_row_bytes),
        flops=2 * groups * count * POINTS * channels * columns,
        summary=convolution,
    )


def _by_pixel(view: View) -> View:
    """The view with the axes (group, image, row, column, channel)."""
    return view.pick_axes([1, 0, SPATIAL, SPATIAL + 1, CHANNELS])


def _transformed(weights: View) -> tuple[Loop, View]:
    """The filter transform, from (columns, 3, 3, channels) to (columns, 16 * channels). Each value is rounded once."""
    columns, *_, channels = weights.sizes
    points = temporary(formatted("transformed {}", weights.buffer.name), FLOAT32, (columns, 4, 4, channels))

    def filter_transform(g: Sequence[Expr]) -> list[Expr]:
        return [g[0], (g[0] + g[2] + g[1]) * 0.5, (g[0] + g[2] - g[1]) * 0.5, g[2]]

    k = LoopBuilder((columns, channels))
    rows = [filter_transform([cast(k.load(weights[:, i, j]), FLOAT64) for j in range(3)]) for i in range(3)]
    for j, column in enumerate(zip(*rows, strict=True)):
        for i, value in enumerate(filter_transform(column)):
            k.store(points[:, i, j], cast(value, FLOAT32))
    return k.build(), points.merge(2).merge(1)
