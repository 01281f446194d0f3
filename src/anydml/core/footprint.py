"""How much host memory some objects keep alive."""

import enum
import gc
import sys
import types

import numpy as np

from anydml.core.constants import is_shared_constant

_SHARED = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, enum.Enum, np.dtype)
_OVERHEAD = 32  # for each object: the allocator's rounding, and the attributes that `getsizeof` leaves out


def footprint(*roots: object, skipping: tuple[type, ...] = ()) -> int:
    """The bytes of every object that is reachable from the roots, each counted once.

    Classes, modules and functions are shared by the whole process, so they do not count. Nor do shared constants,
    nor the instances of the classes in `skipping`.
    """
    seen: set[int] = set()
    waiting = list(roots)
    uncounted = _SHARED + skipping
    total = 0
    while waiting:
        if id(item := waiting.pop()) in seen:
            continue
        seen.add(id(item))
        if not isinstance(item, uncounted) and not (type(item) is np.ndarray and is_shared_constant(item)):
            total += sys.getsizeof(item) + _OVERHEAD  # which includes an array's elements, if it owns them
            waiting += [item.base] if isinstance(item, np.ndarray) else gc.get_referents(item)
    return total
