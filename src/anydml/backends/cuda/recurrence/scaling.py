"""Finds a power of two for each row of a gradient's recurrence, which brings its operands into float16's range.

The largest gradient that comes into a row is taken to between 4 and 8. That leaves room to grow 2^13 times on the way
back through time, and what fades keeps its value down to about 2^-38 of it.
"""

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.floats import magnitude_bits
from anydml.backends.cuda.codegen.indexing import every, power_of_two
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.products.splitting import REGISTERS
from anydml.backends.cuda.recurrence.cells import LayerViews
from anydml.backends.cuda.recurrence.layer import Layer
from anydml.backends.cuda.target import Target

WARPS = 16
TILE = 16384


def launch_scaling(layer: Layer, target: Target, linear_in: int) -> Launch:
    k = Builder("scale_rows", target, len(layer.cells) * layer.batch, WARPS, layer.views)
    batch, hidden, width = k.count(layer.batch), k.integer(layer.hidden), min(power_of_two(layer.hidden), TILE)
    views = LayerViews(k, layer, f"{k.program} // {batch}")
    row, source = k.let("row", f"{k.program} % {batch}"), views.reach([c.inputs[linear_in] for c in layer.cells])
    length = views.length(row, None)
    steps = k.let("steps", f"tl.minimum({length}, {views.steps}).to({views.steps}.dtype)") if length else views.steps
    largest = k.let("largest", f"tl.zeros([{TILE // width}, {width}], tl.int32)")
    with k.loop("first", 0, hidden, width) as first_unit:
        units = k.let("units", f"{first_unit} + {k.lanes(width, 1)}")
        for state in views.initial_states(row, units, f"{units} < {hidden}"):
            k.line(f"{largest} = tl.maximum({largest}, {magnitude_bits(state)})")
        with k.loop("first", 0, steps, TILE // width) as first_time:
            times = k.let("times", f"{first_time} + {k.lanes(TILE // width, 0)}")
            mask = every(f"{times} < {steps}", f"{units} < {hidden}")
            for address in views.gate_addresses(source, times, row, units):
                k.line(f"{largest} = tl.maximum({largest}, {magnitude_bits(k.load(address, source.view.dtype, mask))})")
    exponent = k.let("exponent", f"tl.minimum(256 - (tl.max({largest}) >> 23), 253)")
    k.store(f"{k.output(layer.factors)} + {k.program}", f"({exponent} << 23).to(tl.float32, bitcast=True)")
    return k.launch("a power of two for each row, which brings its gradients into range", registers=REGISTERS)
