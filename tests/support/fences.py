"""Puts a guard page beside every buffer: the tensors, and each temporary, table and weight."""

import numpy as np

import anydml as dml
from anydml.backends.cpu.executable import CpuExecutable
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

    def start_fenced(self, plan, constants, *rest):
        written = (*plan.persistent.offsets, *plan.scratch.offsets, *plan.setup_scratch.offsets)
        self.fenced = {buffer: fenced(buffer.nbytes, constants.get(buffer)) for buffer in (*written, *constants)}
        start(self, plan, constants, *rest)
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
    for name in "INPUT_PLACEMENTS", "OUTPUT_PLACEMENTS":
        monkeypatch.setattr(guarded, name, [placement])
