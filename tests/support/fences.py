"""Puts a guard page beside every buffer: the tensors, and each temporary, table and weight."""

import anydml as dml
from anydml.backends import setup
from anydml.backends.cpu.executable import CpuExecutable
from anydml.backends.cpu.linking import LinkedPlan
from anydml.backends.cpu.setup import CpuSetup
from anydml.backends.setup import Block
from anydml.core.arrays import flat_bytes
from anydml.ir.plan import Location
from tests.support import guarded


def put_up_fences(monkeypatch, placement):
    start = CpuExecutable.__init__

    def fenced(nbytes, values=None):
        memory = guarded.GuardedBuffer(dml.TensorDesc("uint8", (nbytes,)), placement, guarded.POISON).flat
        if values is not None:
            memory[:] = flat_bytes(values, nbytes)
        return memory

    def fenced_block(nbytes, values=None):
        return Block((memory := fenced(nbytes, values)).ctypes.data, nbytes, memory)

    def start_fenced(self, plan, prepared, *rest):
        scratch = {buffer: fenced(buffer.nbytes) for buffer in plan.scratch.offsets}
        locations = {buffer: Location(0, memory.ctypes.data) for buffer, memory in scratch.items()}
        start(self, plan, prepared._replace(locations={**prepared.locations, **locations}), *rest)
        self._data.extend(scratch.values())  # which a binding keeps

    def place_fenced(self, tables):
        copies = [fenced(table.nbytes, table.ravel()) if table.size else table for table in tables]
        self._data.extend(copies)
        return [copy.ctypes.data for copy in copies]

    monkeypatch.setattr(CpuExecutable, "__init__", start_fenced)
    monkeypatch.setattr(LinkedPlan, "_place", place_fenced)
    monkeypatch.setattr(CpuSetup, "allocate", lambda _, sizes: [fenced_block(nbytes) for nbytes in sizes])
    monkeypatch.setattr(CpuSetup, "allocate_temporary", lambda _, nbytes: fenced_block(nbytes))
    monkeypatch.setattr(setup, "_blocks_on", lambda _: {})  # Another plan's results may have no fences.
    monkeypatch.setattr(CpuSetup, "place", lambda _, constant: fenced_block(constant.nbytes, constant))
    for name in "INPUT_PLACEMENTS", "OUTPUT_PLACEMENTS":
        monkeypatch.setattr(guarded, name, [placement])
