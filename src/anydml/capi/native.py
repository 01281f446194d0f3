"""Writes an operator's binding rules and its plan as tables, so that the library can dispatch it without Python.

The tables only ever accept. What they do not is judged by the rules themselves, in Python.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from anydml.runtime.binding import Slot
from anydml.runtime.compiled import CompiledOperator

NO_DISTANCE = -(2**63)
IGNORED = (0, 2**64 - 1)  # the rule for an input that a graph does not use: any buffer will do, or none
MAX_NATIVE_SLOTS = 4096  # the library keeps their addresses on the caller's stack
MAX_PAIRED_OUTPUTS = 16  # beyond this, the library sorts the buffers instead of comparing each pair


class NativePlan:
    """The `native_plan` of library/shared.h, with all that it points to."""

    def __init__(
        self,
        ffi: Any,
        compiled: CompiledOperator,
        inputs: Sequence[str],
        outputs: Sequence[str],
        unused: Collection[str],
    ) -> None:
        executable: Any = compiled._executable
        self._ffi, self._compiled, self._entry = ffi, compiled, (entry := executable.native_entry())
        asked = {name: (slot.least_bytes, slot.alignment - 1) for name, slot in compiled._slots.items()}
        asked |= dict.fromkeys(unused, IGNORED)
        self._slots = ffi.new("slot_rule[]", [asked.get(name, (0, 0)) for name in (*inputs, *outputs)])
        # Outputs come last, so each meets all the tensors before it.
        bound = list(enumerate(compiled._slots.values()))
        written = [] if (sorts := len(outputs) > MAX_PAIRED_OUTPUTS) else [item for item in bound if item[1].is_output]
        rules = [self._pair_rule(*output, *other) for output in written for other in bound[: output[0]]]
        self._pairs = ffi.new("pair_rule[]", rules)
        fields = {
            "run": ffi.cast("void (*)(int64_t *)", entry.function),
            "frame": ffi.cast("int64_t *", entry.frame.ctypes.data),
            "frame_words": len(entry.frame),
            "first_address": entry.first_address,
            "scratch_bytes": entry.scratch_bytes,
            "scratch_alignment": entry.scratch_alignment,
            "input_count": len(inputs),
            "output_count": len(outputs),
            "pair_count": len(rules),
            "sorts": sorts,
            "slots": self._slots,
            "pairs": self._pairs,
        }
        self.struct = ffi.new("native_plan *", fields)

    def _pair_rule(self, first: int, output: Slot, second: int, other: Slot) -> tuple[int, ...]:
        allowed = 0 if self._compiled._overlap.allows_in_place(output.name, other.name) else NO_DISTANCE
        return first, second, -other.least_bytes, output.least_bytes, allowed

    def allow(self, buffers: Mapping[str, memoryview]) -> None:
        """After Python has passed these: tensors that interleave as they do need not come to it again."""
        ffi = self._ffi
        addresses = [int(ffi.cast("intptr_t", ffi.from_buffer(buffers[name]))) for name in self._compiled._slots]
        for pair in self._pairs:
            if pair.low < (distance := addresses[pair.second] - addresses[pair.first]) < pair.high:
                pair.allowed = distance
