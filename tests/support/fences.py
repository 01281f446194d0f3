"""Puts a guard page beside every buffer: the tensors, and each temporary, table and weight."""

import numpy as np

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
    start, address = CpuExecutable.__init__, LinkedPlan._address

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

    def fenced_address(self, item):
        if not isinstance(item, np.ndarray) or not item.size:
            return address(self, item)
        self._data.append(table := fenced(item.nbytes, item.ravel()))
        return table.ctypes.data

    monkeypatch.setattr(CpuExecutable, "__init__", start_fenced)
    monkeypatch.setattr(LinkedPlan, "_address", fenced_address)
    monkeypatch.setattr(CpuSetup, "allocate", lambda _, sizes: [fenced_block(nbytes) for nbytes in sizes])
    monkeypatch.setattr(CpuSetup, "allocate_temporary", lambda _, nbytes: fenced_block(nbytes))
    monkeypatch.setattr(setup, "_blocks_on", lambda _: {})  # Another plan's results may have no fences.
    monkeypatch.setattr(CpuSetup, "place", lambda _, constant: fenced_block(constant.nbytes, constant))
    for name in "INPUT_PLACEMENTS", "OUTPUT_PLACEMENTS":
        monkeypatch.setattr(guarded, name, [placement])
