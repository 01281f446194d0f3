"""Delayed scaling: keeps each row of an operand in float16's range, as a state decays or a gradient vanishes.

Before its hi/lo split, a row is multiplied by a power of two, its *factor*. Its *max exponent* is then the exponent of
its largest element, biased as in float16. The senders of a row cannot wait for that reduction, so they choose the
factor from the row's previous operand. If the max exponent turns out to be out of range, the product *fails* and is
retried with a better factor.
"""

from typing import NamedTuple

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.floats import magnitude_bits
from anydml.backends.cuda.codegen.indexing import Access, every, power_of_two
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.products.hi_lo_split import REGISTERS
from anydml.backends.cuda.recurrence.cell_access import CellViews
from anydml.backends.cuda.recurrence.layer import GpuLayer
from anydml.backends.cuda.target import Target

WARPS = 16
TILE = 16384

USABLE_MAX_EXPONENTS = (15, 15 + 14)
# A factor changes only to keep the max exponent in this range, so that a row has room to grow again after a dip.
WANTED_MAX_EXPONENTS = (15 + 7, 15 + 12)
OVERFLOW = 31  # the max exponent of infinity
OVERFLOW_BACKOFF = 16  # how far an overflow lowers the factor's exponent
LARGEST_EXPONENT = 253  # biased, of a factor whose inverse is a normal number too
STATE_EXPONENT = 127 + 10  # of the first factor, for states of about 1
GRADIENT_POWER = 11  # the first factor brings a row's largest incoming gradient to this power of two


class MaxExponent(NamedTuple):
    value: str
    is_nonzero: str  # a row of zeros has no max exponent
    saturates: bool  # it was read from float16, so 0 and OVERFLOW also stand for everything beyond them


def max_exponent_of(k: Builder, largest: str, exponent: str) -> MaxExponent:
    """Takes the largest `magnitude_bits` of the unscaled row, and the exponent of its factor."""
    return MaxExponent(
        k.let("max_exponent", f"({largest} >> 23) + {exponent} - {2 * 127 - 15}"), f"({largest} != 0)", saturates=False
    )


def next_exponent(k: Builder, exponent: str, max_exponent: MaxExponent) -> tuple[str, str]:
    """The exponent of the next factor, and whether the product fails. It fails only if another factor is better."""
    value = max_exponent.value
    low, high = WANTED_MAX_EXPONENTS
    least, most = USABLE_MAX_EXPONENTS
    change = f"tl.minimum(tl.maximum({value}, {low}), {high}) - {value}"
    change = (
        f"tl.where({value} == {OVERFLOW}, {-OVERFLOW_BACKOFF}, {change})" if max_exponent.saturates else f"({change})"
    )
    new = k.let("exponent", f"tl.minimum(tl.maximum({exponent} + {change}, 1), {LARGEST_EXPONENT})")
    new = k.let("exponent", f"tl.where({max_exponent.is_nonzero}, {new}, {exponent})")
    return new, k.let("fails", f"(({value} < {least}) | ({value} > {most})) & ({new} != {exponent})")


def has_errors(max_exponent: str) -> str:
    """Whether the split may have rounded the row. A smaller row that did not fail is zero, or as good as zero."""
    return f"({max_exponent} >= {USABLE_MAX_EXPONENTS[0]})"


def first_exponent(k: Builder, layer: GpuLayer, cell: str, rows: str) -> str:
    if layer.cells[0].linear_in is None:
        return k.let("exponent", f"({rows} * 0).to(tl.int32) + {STATE_EXPONENT}")
    return Access(k, k.input(layer.exponents), layer.exponents).load(cell, rows)


def factor_of(k: Builder, exponent: str) -> str:
    return k.let("factor", f"({exponent} << 23).to(tl.float32, bitcast=True)")


def inverse_of(k: Builder, factor: str) -> str:
    return k.let("inverse", f"({254 << 23} - {factor}.to(tl.int32, bitcast=True)).to(tl.float32, bitcast=True)")


def launch_scaling(layer: GpuLayer, target: Target, linear_in: int) -> Launch:
    """Chooses each row's first factor in a gradient, from the largest incoming gradient.

    A gradient may be of any size, and each row of a ragged batch starts at its own step, where a fixed guess would
    fail.
    """
    k = Builder("scale_rows", target, len(layer.cells) * layer.batch, WARPS, layer.views)
    batch = k.count(layer.batch)
    hidden = k.integer(layer.hidden)
    width = min(power_of_two(layer.hidden), TILE)
    views = CellViews(k, layer, f"{k.program} // {batch}")
    row = k.let("row", f"{k.program} % {batch}")
    source = views.access_to([c.inputs[linear_in] for c in layer.cells])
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
    exponent = f"tl.minimum({2 * 127 + GRADIENT_POWER} - (tl.max({largest}) >> 23), {LARGEST_EXPONENT})"
    k.store(f"{k.output(layer.exponents)} + {k.program}", exponent)
    return k.launch("a power of two for each row, which brings its gradients into range", registers=REGISTERS)
