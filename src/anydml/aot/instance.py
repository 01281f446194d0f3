"""The layout of an instance, which is one block of memory."""

import enum
from collections.abc import Sequence

from anydml.aot.interface import Interface, StatePair
from anydml.aot.tables import Base, PlanTables
from anydml.backends.cpu.allocation import HUGE_PAGE
from anydml.compiler.memory import ALIGNMENT
from anydml.core.layout import round_up
from anydml.core.tensor import byte_extent


class InstanceWord(enum.IntEnum):
    ALLOCATION = 0  # what malloc gave
    STEPS = 1  # the address of its level's list of steps
    STATE_SIDE = 2  # the offset of the copy of the state that the next run reads, from the first copy
    BASES = 3  # then each base's address


class InstanceLayout:
    """Offsets in bytes: the words, two copies of the state, the scratch, and room for copies of the inputs.

    A run reads one copy of the state and writes the other, and then they change roles. State that is updated in
    place has one copy, which follows those two.
    """

    def __init__(self, interface: Interface, levels: Sequence[PlanTables], in_place: Sequence[StatePair]) -> None:
        network = interface.network
        self.argument_bases = {name: 1 + number for number, name in enumerate([*network.inputs, *network.outputs])}
        self.first_own_base = 1 + len(self.argument_bases)
        base_count = self.first_own_base + Base.FIRST_UNIT + max(len(level.units) for level in levels)
        self._end = 0
        self._reserve(8 * (InstanceWord.BASES + base_count))

        self.state_start = self._end
        self.state = {pair: self._reserve(byte_extent(pair.tensor)) for pair in interface.state if pair not in in_place}
        self.state_bytes = self._end - self.state_start
        self._reserve(self.state_bytes)
        self.state_in_place = {pair: self._reserve(byte_extent(pair.tensor)) for pair in in_place}
        self.scratch = self._reserve(max(level.scratch_bytes for level in levels))
        self.always_used_bytes = self._end

        read = {name: tensor for name, tensor in interface.inputs.items() if name in network.inputs}
        self.input_copies = {name: self._reserve(byte_extent(tensor)) for name, tensor in read.items()}
        self.nbytes = self._end
        self.alignment = HUGE_PAGE if self.always_used_bytes >= HUGE_PAGE else ALIGNMENT

    def _reserve(self, nbytes: int) -> int:
        start = self._end
        self._end += round_up(nbytes, ALIGNMENT)
        return start
