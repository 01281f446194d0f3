"""Puts a guard page beside every buffer: the tensors, and each temporary, table and weight."""

import numpy as np

import anydml as dml
from anydml.backends.cpu.executable import CpuExecutable
from anydml.backends.cpu.setup import CpuSetup
from anydml.backends.setup import Block
from anydml.core.arrays import flat_bytes
from anydml.ir.view import View
from tests.support import guarded


def put_up_fences(monkeypatch, placement):
    start, words, address = CpuExecutable.__init__, CpuExecutable._words, CpuExecutable._address

    def fenced(nbytes, values=None):
        memory = guarded.GuardedBuffer(dml.TensorDesc("uint8", (nbytes,)), placement, guarded.POISON).flat
        if values is not None:
            memory[:] = flat_bytes(values, nbytes)
        return memory

    def fenced_block(nbytes, values=None):
        return Block((memory := fenced(nbytes, values)).ctypes.data, memory)

    def start_fenced(self, plan, *rest):
        self.fenced = {buffer: fenced(buffer.nbytes) for buffer in plan.scratch.offsets}
        start(self, plan, *rest)
        self._kept.append(self.fenced)  # which a binding keeps

    def fenced_words(self, argument):
        if isinstance(argument, View) and argument.buffer in self.fenced:
            return 0, self.fenced[argument.buffer].ctypes.data + argument.offset * argument.dtype.itemsize
        return words(self, argument)

    def fenced_address(self, item):
        if not isinstance(item, np.ndarray) or not item.size:
            return address(self, item)
        self._kept.append(table := fenced(item.nbytes, item.ravel()))
        return table.ctypes.data

    for name, method in ("__init__", start_fenced), ("_words", fenced_words), ("_address", fenced_address):
        monkeypatch.setattr(CpuExecutable, name, method)
    monkeypatch.setattr(CpuSetup, "allocate", lambda _, sizes: [fenced_block(nbytes) for nbytes in sizes])
    monkeypatch.setattr(CpuSetup, "place", lambda _, constant: fenced_block(constant.nbytes, constant))
    for name in "INPUT_PLACEMENTS", "OUTPUT_PLACEMENTS":
        monkeypatch.setattr(guarded, name, [placement])
