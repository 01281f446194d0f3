"""Puts arrays in the memory of a CUDA device, whether it has a GPU or the interpreter."""

import ctypes
import weakref

import numpy as np
import torch

from anydml.backends.cuda import dlpack

lent_memory = {}  # the ranges of addresses that interpreted kernels may touch


class Pretended:
    """A NumPy array that tells DLPack that it is on a GPU, which for the interpreter it is."""

    def __init__(self, array, gpu=0):
        self.array, self.gpu = array, gpu
        lent_memory[key := object()] = np.lib.array_utils.byte_bounds(array)
        weakref.finalize(self, lent_memory.pop, key)

    def __dlpack_device__(self):
        return 2, self.gpu

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        is_bfloat16 = self.array.dtype.name == "bfloat16"  # beyond NumPy's DLPack
        capsule = (self.array.view(np.uint16) if is_bfloat16 else self.array).__dlpack__(max_version=(1, 0))
        pointer = ctypes.cast(
            dlpack._pointer_in(capsule, b"dltensor_versioned"), ctypes.POINTER(dlpack._VersionedTensor)
        )
        tensor = pointer.contents.tensor
        tensor.device[:], tensor.code = self.__dlpack_device__(), 4 if is_bfloat16 else tensor.code
        return capsule


class Mirror:
    """A copy of some host bytes on the device. The interpreter uses them where they lie."""

    def __init__(self, card, memory):
        self._memory = memory
        self._copy = None if card.device.type == "cpu" else torch.from_numpy(memory).to(card.device)

    def view(self, flat):
        """The device's counterpart of a flat array over the host bytes."""
        if self._copy is None:
            return Pretended(flat)
        start = flat.ctypes.data - self._memory.ctypes.data
        return self._copy[start : start + flat.nbytes].view(getattr(torch, flat.dtype.name))

    def bring_back(self):
        if self._copy is not None:
            self._memory[:] = self._copy.cpu().numpy()
