"""An array that is built in pieces, without ever being in memory twice."""

import numpy as np

from anydml.core.alignment import CACHE_LINE
from anydml.core.arrays import Array


class GrowingArray:
    """Its pieces go into a bytearray, which the allocator can grow in place."""

    def __init__(self) -> None:
        self._bytes = bytearray()
        self._last: Array | None = None

    @property
    def nbytes(self) -> int:
        return len(self._bytes) + (0 if self._last is None else self._last.nbytes)

    def extend(self, piece: Array) -> None:
        if self._last is not None:
            self._bytes += self._last.tobytes()
        self._last = piece

    def finish(self) -> Array:
        """The pieces' elements. Those of several pieces start on a cache line, so loading need not copy them."""
        assert self._last is not None
        if not self._bytes:
            return self._last.ravel()
        nbytes = self.nbytes
        self._bytes += self._last.tobytes() + bytes(CACHE_LINE)
        whole = np.frombuffer(self._bytes, np.uint8)
        gap = -whole.ctypes.data % CACHE_LINE
        whole.data[gap : gap + nbytes] = whole.data[:nbytes]
        return whole[gap : gap + nbytes].view(self._last.dtype)
