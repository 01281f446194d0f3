"""Plan images in a file: a JSON document, and the blobs of bytes that it refers to by number.

The reader trusts a file as it trusts the machine code in it, so the caller must have verified its checksum.
"""

import itertools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from anydml.backends.cpu.image import ImageTable, PlanImage
from anydml.backends.cpu.jit import ObjectFile
from anydml.backends.cpu.plan_table import PlanTable
from anydml.core.alignment import CACHE_LINE
from anydml.core.arrays import Array
from anydml.core.layout import round_up

_LENGTH_BYTES = 8
_NUMBERS = ("argument_count", "scratch_bytes", "prepared_bytes", "temporary_bytes")


class ImageWriter:
    """A constant that is the memory of one of the packed arrays in `borrowed` is not written, but referred to."""

    def __init__(self, borrowed: Sequence[Array] = ()) -> None:
        self._blobs: list[Array] = []
        # Negative numbers stand for borrowed arrays.
        self._numbers = {_extent(array): ~number for number, array in enumerate(borrowed)}

    @property
    def nbytes(self) -> int:
        return sum(blob.nbytes for blob in self._blobs)

    def blob(self, data: Array | bytes) -> int:
        array = np.frombuffer(data, np.uint8) if isinstance(data, bytes) else _as_bytes(data)
        number = self._numbers.setdefault(_extent(array), len(self._blobs))
        if number == len(self._blobs):
            self._blobs.append(array)
        return number

    def image(self, image: PlanImage) -> dict[str, Any]:
        return {
            "objects": [(file.name, file.exports, self.blob(file.contents)) for file in image.objects],
            "constants": [self.blob(constant) for constant in image.constants],
            "setup": image.setup and self._table(image.setup),
            "steps": self._table(image.steps),
            **{name: getattr(image, name) for name in _NUMBERS},
        }

    def _table(self, part: ImageTable) -> list[Any]:
        return [self.blob(part.table.words), self.blob(part.table.relocations), part.symbols]

    def file(self, document: Any) -> bytes:
        """The length of the JSON text, that text, and the blobs. Each part is padded to whole cache lines."""
        text = json.dumps([[blob.nbytes for blob in self._blobs], document]).encode()
        parts = [len(text).to_bytes(_LENGTH_BYTES, "little") + text, *(blob.tobytes() for blob in self._blobs)]
        return b"".join(part.ljust(round_up(len(part), CACHE_LINE), b"\0") for part in parts)


class ImageReader:
    """`borrowed` must hold what the writer's did."""

    def __init__(self, file: bytes, borrowed: Sequence[Array] = ()) -> None:
        end = _LENGTH_BYTES + int.from_bytes(file[:_LENGTH_BYTES], "little")
        self._sizes, self.document = json.loads(file[_LENGTH_BYTES:end])
        self._starts = list(itertools.accumulate(round_up(size, CACHE_LINE) for size in [end, *self._sizes]))
        self._file = np.frombuffer(file, np.uint8)
        self._borrowed = borrowed

    @property
    def nbytes(self) -> int:
        return len(self._file)

    def blob(self, number: int) -> Array:
        if number < 0:
            return _as_bytes(self._borrowed[~number])
        start = self._starts[number]
        return self._file[start : start + self._sizes[number]]

    def image(self, fields: dict[str, Any]) -> PlanImage:
        return PlanImage(
            objects=[
                ObjectFile(name, tuple(exports), self.blob(n).tobytes()) for name, exports, n in fields["objects"]
            ],
            constants=[self.blob(number) for number in fields["constants"]],
            setup=fields["setup"] and self._table(*fields["setup"]),
            steps=self._table(*fields["steps"]),
            **{name: fields[name] for name in _NUMBERS},
        )

    def _table(self, words: int, relocations: int, symbols: Sequence[tuple[int, int]]) -> ImageTable:
        table = PlanTable(self.blob(words).view(np.int64), self.blob(relocations).view(np.int64).reshape(-1, 2))
        return ImageTable(table, symbols)


def _as_bytes(array: Array) -> Array:
    return array.ravel().view(np.uint8)


def _extent(array: Array) -> tuple[int, int]:
    return array.ctypes.data, array.nbytes
