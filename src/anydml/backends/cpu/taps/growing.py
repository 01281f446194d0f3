"""An array that is built in pieces, without being in memory twice."""

import numpy as np

from anydml.core.alignment import aligned_bytes
from anydml.core.arrays import Array

SPARE = 1.05  # times the expected size is reserved. Pages that are never written take no memory


class GrowingArray:
    """If it has several pieces, it starts on a cache line, so loading need not copy it."""

    def __init__(self) -> None:
        self._room: Array = np.empty(0, np.uint8)
        self._size = 0

    def extend(self, piece: Array, progress: float) -> None:
        """`progress` is about what fraction of the whole there will be with this piece."""
        start, self._size = self._size, self._size + piece.size
        if start == 0:
            self._room = piece.ravel()
            return
        if self._size > len(self._room):
            room = aligned_bytes(int(SPARE * self._size / progress) * piece.itemsize, zeroed=False).view(piece.dtype)
            room[:start] = self._room[:start]
            self._room = room
        self._room[start : self._size] = piece.ravel()

    def finish(self) -> Array:
        return self._room[: self._size]
