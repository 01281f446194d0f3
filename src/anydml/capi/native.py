"""Writes an operator's binding rules and its plan as tables, so that the library can dispatch it without Python.

The tables can only accept a binding. Any other goes to Python, where the binding rules themselves judge it.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from anydml.backends.interface import NativeEntry
from anydml.binding.requirements import BufferRequirements
from anydml.binding.slots import Slot
from anydml.runtime.compiled_operator import CompiledOperator

NO_DISTANCE = -(2**63)  # a pair's `allowed` where no overlap is allowed
MAX_NATIVE_SLOTS = 4096  # the library keeps their addresses on the caller's stack
MAX_PAIRED_OUTPUTS = 16  # beyond this, the library sorts the buffers instead of comparing each pair


def slot_rule(requirements: BufferRequirements | None, is_ignored: bool) -> dict[str, int]:
    """The `slot_rule` of library/shared.h. A slot without requirements takes no buffer."""
    if is_ignored or requirements is None:
        return {"is_ignored": is_ignored}
    return {"bytes": requirements.least_bytes, "alignment_mask": requirements.alignment - 1}


class NativePlan:
    """The `native_plan` of library/shared.h, with all that it points to."""

    def __init__(
        self,
        ffi: Any,
        compiled: CompiledOperator,
        entry: NativeEntry,
        inputs: Sequence[str],
        outputs: Sequence[str],
        unused: Collection[str],
    ) -> None:
        self._ffi = ffi
        self._compiled = compiled
        self._entry = entry
        self._slots = ffi.new("slot_rule[]", [self._slot_rule(name, unused) for name in (*inputs, *outputs)])
        checks_by_sorting = len(outputs) > MAX_PAIRED_OUTPUTS
        pair_rules = [] if checks_by_sorting else self._pair_rules()
        self._pairs = ffi.new("pair_rule[]", pair_rules)
        fields = {
            "run": ffi.cast("void (*)(int64_t *)", entry.function),
            "frame": ffi.cast("int64_t *", entry.frame.ctypes.data),
            "frame_words": len(entry.frame),
            "first_address": entry.first_address,
            "scratch_bytes": entry.scratch_bytes,
            "scratch_alignment": entry.scratch_alignment,
            "input_count": len(inputs),
            "output_count": len(outputs),
            "pair_count": len(pair_rules),
            "checks_by_sorting": checks_by_sorting,
            "slots": self._slots,
            "pairs": self._pairs,
        }
        self.struct = ffi.new("native_plan *", fields)

    def _slot_rule(self, name: str, unused: Collection[str]) -> dict[str, int]:
        slot = self._compiled.slots.get(name)
        return slot_rule(slot.requirements if slot else None, is_ignored=name in unused)

    def _pair_rules(self) -> list[dict[str, int]]:
        """Outputs come last, so pairing each with all the tensors before it covers every pair that has an output."""
        bound = list(self._compiled.slots.values())
        return [
            self._pair_rule(first, output, second, other)
            for first, output in enumerate(bound)
            if output.is_output
            for second, other in enumerate(bound[:first])
        ]

    def _pair_rule(self, first: int, output: Slot, second: int, other: Slot) -> dict[str, int]:
        allowed = 0 if self._compiled.overlap_rules.allows_in_place(output.name, other.name) else NO_DISTANCE
        return {
            "first": first,
            "second": second,
            "low": -other.requirements.least_bytes,
            "high": output.requirements.least_bytes,
            "allowed": allowed,
        }

    def allow(self, buffers: Mapping[str, memoryview]) -> None:
        """Records how the tensors of a binding that Python accepted interleave, so that C accepts that next time."""
        ffi = self._ffi
        addresses = [int(ffi.cast("intptr_t", ffi.from_buffer(buffers[name]))) for name in self._compiled.slots]
        for pair in self._pairs:
            distance = addresses[pair.second] - addresses[pair.first]
            if pair.low < distance < pair.high:
                pair.allowed = distance
