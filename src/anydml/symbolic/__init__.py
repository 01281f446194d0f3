"""Record and replay: plan once with symbols for the sizes, and reuse that plan for other sizes.

A *symbol* stands for a number and knows its value in the call that is being recorded. Arithmetic on it goes onto a
*tape*. A comparison gives its ordinary answer, and leaves a *guard* on the tape that demands the same answer. Whatever
else needs the value, such as `range`, NumPy, a hash or a format, *pins* the symbol with a guard that demands that very
value. A symbol is no subclass of int or float, so there is no other way to its value.

If all the guards hold for other inputs, the recorded function would take the same path for them. Replaying the tape
then gives exactly what calling it would. A needless pin or guard costs only time. See docs/architecture.md.
"""

from anydml.symbolic.calls import float_sum, formatted, gcd, items_of, larger, one_instruction, opaque_result, smaller
from anydml.symbolic.replayer import Replayer
from anydml.symbolic.structures import Unchanging, has_symbols, pinned
from anydml.symbolic.symbols import as_float, as_int, is_symbol
from anydml.symbolic.tape import is_recording, outside_recording

__all__ = [
    "Replayer",
    "Unchanging",
    "as_float",
    "as_int",
    "float_sum",
    "formatted",
    "gcd",
    "has_symbols",
    "is_recording",
    "is_symbol",
    "items_of",
    "larger",
    "one_instruction",
    "opaque_result",
    "outside_recording",
    "pinned",
    "smaller",
]
