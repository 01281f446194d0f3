"""The kernel that runs after a recurrence, with one program for each row of the batch.

It recomputes in plain IEEE arithmetic each row whose `precision_flags` say that it may be wrong. Only this kernel
writes the final states, since they may overwrite the initial ones.
"""

import math

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.formulas import constant
from anydml.backends.cuda.codegen.indexing import power_of_two
from anydml.backends.cuda.launch import Launch, Supplied
from anydml.backends.cuda.recurrence.cell_access import CellAccess
from anydml.backends.cuda.recurrence.layer import GpuLayer
from anydml.backends.cuda.recurrence.plain_step import PlainStep
from anydml.backends.cuda.recurrence.precision_flags import RECOMPUTE
from anydml.backends.cuda.target import Target
from anydml.ir.view import View

WARPS = 8
WIDTH = 256  # units that are checked or copied at a time
# The tile of weights with which a row is recomputed.
UNITS = 32
K_BLOCK = 64


def launch_finalize(layer: GpuLayer, target: Target, statuses: View | None) -> Launch:
    """A zero in `statuses` means that a wait timed out. Then all outputs become NaN, and the timeout flag is set."""
    k = Builder("finalize_recurrence", target, len(layer.cells) * layer.batch, WARPS, layer.views)
    batch = k.count(layer.batch)
    hidden = k.integer(layer.hidden)
    access = CellAccess(k, layer, f"{k.program} // {batch}")
    row = k.let("row", f"{k.program} % {batch} + tl.zeros([1, 1], tl.int32)")
    has_timed_out = k.let("has_timed_out", f"{batch} < 0")
    if statuses:
        lanes = k.lanes(power_of_two(statuses.count))
        words = f"tl.load({k.input(statuses)} + {lanes}, {lanes} < {k.count(statuses.count)}, 1)"
        has_timed_out = k.let("has_timed_out", f"tl.min({words}) == 0")
    nan = constant(k, math.nan, layer.states.dtype)

    def tile_of_units(first: str) -> tuple[str, str]:
        units = k.let("units", f"{first} + {k.lanes(WIDTH, 1)}")
        return units, f"{units} < {hidden}"

    flags = k.let("flags", f"tl.zeros([1, {WIDTH}], tl.int32)")
    with k.loop("first", 0, hidden, WIDTH) as first:
        units, mask = tile_of_units(first)
        k.line(f"{flags} |= {access.flags.load(access.number, row, units, mask=mask)}")
    either = k.function("either", "a, b", "a | b")
    flags = k.let("flags", f"tl.reduce({flags}, None, {either})")
    with k.block(f"if {has_timed_out}"):
        if statuses:
            k.store(k.supplied(Supplied.TIMEOUT_FLAG), "1")
        with k.loop("time", access.steps) as time, k.loop("first", 0, hidden, WIDTH) as first:
            units, mask = tile_of_units(first)
            for address in access.output_addresses(time, row, units):
                k.store(address, nan, mask)
    with k.block(f"elif {flags} == {RECOMPUTE}"):
        _emit_recomputation(k, layer, access, row)
    finals = access.finals()
    with k.loop("first", 0, hidden, WIDTH) as first:
        units, mask = tile_of_units(first)
        for number, final in enumerate(finals):
            if final:
                state = access.states.load(access.number, 0, number, row, units, mask=mask)
                final.store(f"tl.where({has_timed_out}, {nan}, {state})", row, units, mask=mask)
    return k.launch("the final states, and any row that float16 parts could not hold, recomputed")


def _emit_recomputation(k: Builder, layer: GpuLayer, access: CellAccess, row: str) -> None:
    emitter = PlainStep(k, layer, access, row, UNITS, K_BLOCK)
    hidden = k.integer(layer.hidden)
    with k.loop("first", 0, hidden, UNITS) as first:
        emitter.emit_start(k.let("units", f"{first} + {k.lanes(UNITS, 1)}"))
    k.barrier()
    with k.loop("step", access.steps) as step:
        for product in range(len(layer.gates)):
            with k.loop("first", 0, hidden, UNITS) as first:
                emitter.emit_product(product, step, k.let("units", f"{first} + {k.lanes(UNITS, 1)}"))
            k.barrier()
