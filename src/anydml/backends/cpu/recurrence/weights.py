"""Chooses the form in which a recurrence multiplies its weights, and packs them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from anydml.backends.cpu.codegen.memory import Access
from anydml.backends.cpu.launch import Argument, Launch, byte_strides
from anydml.backends.cpu.products.microkernel import MIN_TILE_ROWS, tile_rows
from anydml.backends.cpu.products.packing import pack
from anydml.backends.cpu.products.unpacked import repays_packing, unpacked_kernel, weight_stride
from anydml.backends.cpu.recurrence.layout import PanelLayout, UnpackedLayout
from anydml.backends.cpu.target import Target
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT32, compute_type
from anydml.ir.recurrent import Cell, Product, Recurrent
from anydml.ir.view import View
from anydml.symbolic import one_instruction

ROWS_FOR_A_THREAD = 6  # with this many, multiplying takes longer than fetching all the weights
RESIDENT_BYTES = 800 << 10  # of weights that stay in L2 from step to step; chosen by GRUs of 256 units on Zen 5
TALL_TILE_ROWS = 16  # from here, an LSTM gains 5% on Zen 5 from tall tiles of one gate, which load fewer weights
SUMS_AT_ONCE = 8  # two FMA units with a latency of four cycles; chosen by the batch-1 GRUs on Zen 3
UNITS_IN_L1 = 64  # with more, AVX-512 waits on the cache however many sums there are, unless the weights are narrow
MAX_STREAMS = 4  # panels at once; chosen by GRUs of 48 to 1,024 units on Sapphire Rapids


class Weights(NamedTuple):
    """How the kernel reaches the weights and the biases."""

    products: tuple[PanelLayout, ...] | tuple[UnpackedLayout, ...]
    arguments: dict[str, Sequence[Argument]]
    reads: list[View]
    launches: list[Launch]  # that pack them
    unit_multiple: int  # of a task's slice


def unpacked_weights(recurrent: Recurrent, lanes: int) -> Weights | None:
    """None unless the weights change at each dispatch, and are used too little to repay packing them."""
    if not recurrent.has_non_constant_weights:
        return None
    cells = recurrent.cells
    steps, batch, _ = cells[0].sizes
    skips = all(cell.starts_without_product for cell in cells)
    products = cells[0].products
    used_steps = steps - 1 if skips and len(products) == 1 else steps
    code = [kernel for product in products if (kernel := unpacked_kernel(product.weights))]
    if len(code) < len(products) or repays_packing(products[0].weights, used_steps, batch):
        return None
    layouts = tuple(
        UnpackedLayout(
            gates=p.weights.sizes[0],
            operands=len(p.operands),
            bias=Access.along(p.bias, -1) if p.bias else None,
            skips_first_step=skips and number == 0,
        )
        for number, p in enumerate(products)
    )
    strides: list[int] = []
    for product in products:
        strides += *byte_strides(product.weights, [0, 1]), weight_stride(product.weights)
        strides += byte_strides(product.bias, [0, 1]) if product.bias else [0, 0]
    every = [product for cell in cells for product in cell.products]
    arguments: dict[str, Sequence[Argument]] = {
        "code": code,
        "weights": [product.weights for product in every],
        "biases": [product.bias or 0 for product in every],
        "weight_strides": strides,
    }
    reads = [view for product in every for view in (product.weights, product.bias) if view]
    return Weights(layouts, arguments, reads, [], lanes)


def packed_weights(
    layouts: tuple[PanelLayout, ...], cells: Sequence[Sequence[Product]], target: Target, threads: int
) -> Weights:
    """Each cell has a product for each layout. The micro-kernels are left out, since they depend on the tasks."""
    packs = [
        pack(weights, bias, panels.vectors, target, threads, panels.together, panels.dtype)
        for products in cells
        for product, panels in zip(products, layouts, strict=True)
        for weights, bias in _matrices(product, panels)
    ]
    arguments: dict[str, Sequence[Argument]] = {
        "weights": [packed.weights for packed in packs],
        "biases": [packed.bias for packed in packs],
    }
    reads = [view for packed in packs for view in packed.views]
    launches = [launch for packed in packs for launch in packed.launches]
    unit_multiple = target.lanes(layouts[0].dtype) * math.lcm(*(panels.width for panels in layouts))
    return Weights(layouts, arguments, reads, launches, unit_multiple)


def panel_layout(product: Product, rows: int, target: Target) -> PanelLayout:
    """Chooses a product's panels. With few rows, it takes more vectors to keep the FMA units busy."""
    gates, units, _ = product.weights.sizes
    operands = max(len(product.operands), 1)
    dtype = _packed_type(product.weights.dtype, rows, target)
    if operands < gates:
        if rows >= MIN_TILE_ROWS > tile_rows(target, gates):  # as for an LSTM's four gates in 16 registers
            return PanelLayout(dtype, gates, operands, 3, interleaves_gates=False)
        if gates > 3 and rows >= TALL_TILE_ROWS:
            return PanelLayout(dtype, gates, operands, 2, interleaves_gates=False)
        waits_on_sums = rows == 1 and (target.vector_bytes < 64 or dtype.itemsize == 2 or units <= UNITS_IN_L1)
        together = max(SUMS_AT_ONCE // gates, 1) if waits_on_sums else 1
        return PanelLayout(
            dtype, gates, operands, gates, interleaves_gates=True, together=together, has_one_row=together > 1
        )
    return PanelLayout(dtype, gates, operands, 2 if rows >= ROWS_FOR_A_THREAD else 4, interleaves_gates=False)


def widened(panels: PanelLayout, rows: int, units: int, target: Target) -> PanelLayout:
    """The layout for tasks of this many rows, whose units are all multiples of `units`. It needs no other packing.

    Intel's cores fetch from L2 quicker in several streams, so few rows take as many panels at once as fit in one tile.
    """
    if not (panels.interleaves_gates and target.is_intel and target.vector_bytes == 64):
        return panels
    together = _most_together(target, panels.vectors, panels.together, rows, units // target.lanes(panels.dtype))
    if together == 1:
        return panels
    return replace(panels, together=together, has_one_row=bool(rows == 1), prefetches=False)


@one_instruction
def _most_together(target: Target, vectors: int, least: int, rows: int, panels: int) -> int:
    counts = (count for count in range(least, MAX_STREAMS + 1) if panels % count == 0)
    return max((count for count in counts if rows <= tile_rows(target, vectors * count)), default=least)


def recurrent_layouts(cell: Cell, target: Target) -> tuple[PanelLayout, ...]:
    layouts = [panel_layout(product, cell.sizes[1], target) for product in cell.products]
    nbytes = sum(product.weights.count for product in cell.products) * layouts[0].dtype.itemsize
    return tuple(replace(panels, is_in_l2=nbytes <= RESIDENT_BYTES) for panels in layouts)


def _packed_type(dtype: DType, rows: int, target: Target) -> DType:
    """Half-precision weights stay narrow where fetching them takes longer than widening them.

    AMD's processors widen float16 beside their multiply-adds, so for them it is free, except on the first ones.
    """
    if dtype != np.float16:
        return dtype if rows == 1 else compute_type(dtype)
    if target.is_early_zen:
        return FLOAT32
    is_free = target.is_x86 and not target.is_intel
    return dtype if target.converts_float16 and (is_free or rows < MIN_TILE_ROWS) else FLOAT32


def _matrices(product: Product, panels: PanelLayout) -> list[tuple[View, View | None]]:
    """The weights and the bias that each operand meets."""
    if panels.interleaves_gates:
        return [(product.weights, product.bias)]
    return [(product.weights[gate], product.bias and product.bias[gate]) for gate in range(panels.gates)]
