"""Compiled plans, kept by the kind of call that they serve, within one budget of bytes for the whole process.

The functions and the PyTorch modules use `shared`. An object with plans of its own holds a `PlanCache`, whose entries
go when it does. The newest entry of each cache is outside the budget, so a plan of any size is compiled only once for
a run of like calls, and two large models that alternate do not evict each other.
"""

import contextlib
import itertools
import operator
import os
import threading
import weakref
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

MAX_BYTES = 256 << 20  # on the host and on GPUs together
SHARE_LEFT_BY_EVICTION = 7 / 8  # of the budget, so that not every new plan pays for a sort of all entries


class SizedPlan(Protocol):
    @property
    def nbytes(self) -> int: ...


AnyPlan = TypeVar("AnyPlan", bound=SizedPlan)


@dataclass(slots=True, eq=False)
class _Entry(Generic[AnyPlan]):
    key: Hashable
    plan: AnyPlan
    nbytes: int
    last_use: int


_clock = itertools.count()
_caches: weakref.WeakSet["PlanCache[Any]"] = weakref.WeakSet()
_captured: dict[int, SizedPlan] = {}  # by identity
_lock = threading.RLock()  # for changes. A hit needs none
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class PlanCache(Generic[AnyPlan]):
    """Any thread may use it. Two that miss the same key both compile, and the later plan stays."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry[AnyPlan]] = {}
        self._newest: _Entry[AnyPlan] | None = None
        self._charged_bytes = 0  # of all entries but the newest

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Hashable) -> AnyPlan | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        entry.last_use = next(_clock)
        return entry.plan

    def add(self, key: Hashable, plan: AnyPlan) -> AnyPlan:
        """Returns the plan. Its size is read now, so add it again if it grows."""
        entry = _Entry(key, plan, plan.nbytes, next(_clock))
        with _lock:
            _caches.add(self)
            dropped = [self._remove(key)]
            self._charged_bytes += self._newest.nbytes if self._newest else 0
            self._entries[key] = self._newest = entry
            dropped += _evict()
        del dropped  # only now, since freeing code or a GPU's memory takes other locks
        return plan

    def keep_captured(self, key: Hashable, plan: AnyPlan) -> None:
        """For a plan that a caller's CUDA graph points into. Nothing tells when that graph ends, so the plan stays."""
        with _lock:
            _captured[id(plan)] = plan
            dropped = self._remove(key)
            self._entries[key] = _Entry(key, plan, 0, next(_clock))
        del dropped

    def clear(self) -> None:
        with _lock:
            dropped = [self._remove(key) for key in list(self._entries)]
        del dropped

    def _remove(self, key: Hashable) -> _Entry[AnyPlan] | None:
        entry = self._entries.pop(key, None)
        if entry is self._newest:
            self._newest = None
        elif entry:
            self._charged_bytes -= entry.nbytes
        return entry


def _evict() -> list[_Entry[Any] | None]:
    """The least recently used go first, after any plan so large that it would push out all the others."""
    charged = sum(cache._charged_bytes for cache in _caches)
    if charged <= MAX_BYTES:
        return []
    candidates = [
        (entry.nbytes <= MAX_BYTES, entry.last_use, entry, cache)
        for cache in _caches
        for entry in cache._entries.values()
        if entry.nbytes and entry is not cache._newest
    ]
    evicted = []
    for _, _, entry, cache in sorted(candidates):
        evicted.append(cache._remove(entry.key))
        charged -= entry.nbytes
        if charged <= MAX_BYTES * SHARE_LEFT_BY_EVICTION:
            break
    return evicted


shared: PlanCache[Any] = PlanCache()


def key_of(parts: list[Any], settings: Iterable[Any]) -> tuple[Hashable, ...]:
    """Appends the settings to the parts, so that keys are equal only where the settings mean the same.

    0.0 and -0.0 do not, nor 1, 1.0 and True. One NaN means the same as another.
    """
    for value in settings:
        kind = type(value)
        if value is None or kind is int or kind is str or (kind is float and value % 1 > 0):
            parts.append(value)
        elif kind is bool or (kind is float and value and value == value):
            parts.append((kind, value))
        elif kind is list or kind is tuple:
            parts.append(key_of([], value))
        else:
            parts.append((kind, _contents(value)))
    return tuple(parts)


def _contents(value: Any) -> Hashable:
    if isinstance(value, float):
        return value.hex()
    if isinstance(value, str | int):
        return value
    if isinstance(value, np.generic):  # its repr follows NumPy's print options
        return value.tobytes()
    if isinstance(value, np.ndarray | memoryview):
        return key_of([], [value.tolist()])
    if isinstance(value, list | tuple):
        return key_of([], value)
    if hasattr(value, "__index__"):
        with contextlib.suppress(TypeError):
            return operator.index(value)
    return repr(value)
