"""Tables of a FlatBuffer that may be damaged. The flatbuffers package has no verifier, so each read is checked here."""

import struct
from collections.abc import Iterator
from typing import Any

import flatbuffers
import numpy as np
from flatbuffers import number_types

from anydml.core.arrays import Array

# Many offsets may point to the same bytes, so a small file could describe a vast graph. Reading therefore has a
# budget in bytes. Files that share only names and tensors stay well within it.
BUDGET_PER_BYTE = 4
LEAST_BUDGET = 1 << 18
COST_OF_A_VISIT = 16


class DamagedFile(Exception):
    """The message is a sentence that says how the file is damaged."""


class _CheckedBytes:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self._budget = LEAST_BUDGET + BUDGET_PER_BYTE * len(data)

    def require(self, start: int, size: int) -> None:
        """Checks that a range lies within the file."""
        if not 0 <= start <= len(self.data) - size:
            raise DamagedFile(f"It leads to bytes {start} to {start + size}, and has only {len(self.data)}.")

    def visit(self, start: int, size: int) -> None:
        """Checks a range, and charges it to the budget."""
        self.require(start, size)
        self._budget -= COST_OF_A_VISIT + size
        if self._budget < 0:
            raise DamagedFile("Its offsets lead to the same bytes over and over.")


def root_table(data: bytes) -> "FlatBufferTable":
    file = _CheckedBytes(data)
    file.require(0, 4)
    return FlatBufferTable(file, flatbuffers.Table(data, 0).Indirect(0))


class FlatBufferTable:
    """Fields are known by their numbers in the schema. A string or a vector that is absent reads as empty."""

    def __init__(self, file: _CheckedBytes, position: int) -> None:
        file.visit(position, 4)
        self._file = file
        self._table = flatbuffers.Table(file.data, position)

    def has(self, field: int) -> bool:
        return bool(self._position(field, 1))

    def number(self, field: int, code: str) -> Any:
        """`code` is the number's type, as the struct module spells it."""
        position = self._position(field, struct.calcsize(code))
        return struct.unpack_from("<" + code, self._file.data, position)[0] if position else 0

    def member(self, field: int, codes: str) -> tuple[Any, ...]:
        """A struct that is the value of a union."""
        position = self._target(field)
        self._file.require(position, struct.calcsize("<" + codes))
        return struct.unpack_from("<" + codes, self._file.data, position)

    def table(self, field: int) -> "FlatBufferTable":
        return FlatBufferTable(self._file, self._target(field))

    def tables(self, field: int) -> Iterator["FlatBufferTable"]:
        return (FlatBufferTable(self._file, self._table.Indirect(position)) for position in self._items(field))

    def string(self, field: int) -> str:
        return self._text(self._target(field)) if self.has(field) else ""

    def strings(self, field: int) -> list[str]:
        return [self._text(self._table.Indirect(position)) for position in self._items(field)]

    def array(self, field: int, code: str) -> Array:
        """A vector of numbers, as a view of the file's bytes."""
        dtype = np.dtype("<" + code)
        start, count = self._vector(self._target(field), dtype.itemsize) if self.has(field) else (0, 0)
        return np.frombuffer(self._file.data, dtype, count, start)

    def _position(self, field: int, size: int) -> int:
        """The field's position in the file, or 0 if it is absent."""
        try:
            offset = self._table.Offset(4 + 2 * field)
        except (struct.error, TypeError):  # the package's two ways of saying that an offset is out of range
            raise DamagedFile(f"The table at byte {self._table.Pos} has its list of fields outside the file.") from None
        position: int = self._table.Pos + offset if offset else 0
        self._file.require(position, size)
        return position

    def _target(self, field: int) -> int:
        if not (position := self._position(field, 4)):
            raise DamagedFile(f"The table at byte {self._table.Pos} lacks field {field}.")
        return int(self._table.Indirect(position))

    def _vector(self, position: int, item_size: int) -> tuple[int, int]:
        """The position of a vector's first item, and the number of items."""
        self._file.require(position, 4)
        count = self._table.Get(number_types.UOffsetTFlags, position)
        self._file.visit(position + 4, count * item_size)
        return position + 4, count

    def _items(self, field: int) -> range:
        start, count = self._vector(self._target(field), 4) if self.has(field) else (0, 0)
        return range(start, start + 4 * count, 4)

    def _text(self, position: int) -> str:
        start, length = self._vector(position, 1)
        return self._file.data[start : start + length].decode(errors="backslashreplace")
