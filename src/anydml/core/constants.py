"""One immutable copy of each constant for the whole process, which lasts as long as something refers to it.

Nothing here takes a lock, so a fork may come at any time. Threads that race can at worst each keep a copy.
"""

import weakref
from collections.abc import Hashable

import numpy as np

from anydml.core.alignment import aligned_bytes
from anydml.core.arrays import Array, flat_bytes

# A fingerprint adds up the words in this many columns. That is a prime, so equal sums seldom follow from a shape.
FINGERPRINT_COLUMNS = 509
CONSTANTS_PER_FINGERPRINT = 4  # Further ones are not found by their contents, which keeps every search short.
COMPARED_BYTES = 256 << 10  # at a time, so that a comparison needs little memory and can end early

_by_identity = weakref.WeakValueDictionary[int, Array]()
_by_contents = weakref.WeakValueDictionary[Hashable, Array]()


def is_shared_constant(value: object) -> bool:
    return _by_identity.get(id(value)) is value and value is not None


def shared_constant(array: Array, nbytes: int) -> Array:
    """The `nbytes` from the array's first element on, as aligned bytes that never change.

    The result is a copy, unless the array is a shared constant or a view of all of one.
    """
    if is_shared_constant(array) and len(array) == nbytes:
        return array
    base = array.base
    if base is not None and is_shared_constant(base) and len(base) == nbytes and base.ctypes.data == array.ctypes.data:
        return base
    data = flat_bytes(array, int(nbytes))
    fingerprint = len(data), _fingerprint(data)
    keys = [(fingerprint, number) for number in range(CONSTANTS_PER_FINGERPRINT)]
    if (constant := _find(keys, data)) is not None:
        return constant
    copy = _immutable_copy(data)
    if (constant := _find(keys, copy)) is not None:  # Another thread made one meanwhile.
        return constant
    _by_identity[id(copy)] = copy
    _by_contents[next((key for key in keys if key not in _by_contents), keys[-1])] = copy
    return copy


def _fingerprint(data: Array) -> int:
    """A hash of all the bytes, at the speed of memory."""
    whole_rows = len(data) - len(data) % (8 * FINGERPRINT_COLUMNS)
    sums = data[:whole_rows].view(np.uint64).reshape(-1, FINGERPRINT_COLUMNS).sum(0) if whole_rows else data[:0]
    return hash((sums.tobytes(), data[whole_rows:].tobytes()))


def _find(keys: list[tuple[tuple[int, int], int]], data: Array) -> Array | None:
    for key in keys:
        if (constant := _by_contents.get(key)) is not None and _are_equal(constant, data):
            return constant
    return None


def _are_equal(first: Array, second: Array) -> bool:
    chunks = (slice(start, start + COMPARED_BYTES) for start in range(0, len(first), COMPARED_BYTES))
    return all((first[chunk] == second[chunk]).all() for chunk in chunks)


def _immutable_copy(data: Array) -> Array:
    memory = aligned_bytes(len(data), zeroed=False)
    memory[:] = data
    # NumPy cannot make this array writable again, and takes it as the base of all its views, so they keep it alive.
    return np.frombuffer(memory.data.toreadonly(), np.uint8)
