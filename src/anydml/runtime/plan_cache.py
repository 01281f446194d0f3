"""Compiled plans, kept by the kind of call that they serve, within one budget of bytes for the whole process.

The functions and the PyTorch modules use `shared`. An object with plans of its own holds a `PlanCache`, whose entries
go when it does. The newest entry of each cache is outside the budget, so a plan of any size is compiled only once for
a run of like calls, and two large models that alternate do not evict each other.

Plans may share memory, such as packed weights. A cache is charged once for each such part, and only as far as the parts
together exceed both those of its newest entry and its own allowance.
"""

import contextlib
import itertools
import operator
import os
import threading
import weakref
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

MAX_BYTES = 256 << 20  # on the host and on GPUs together
SHARE_LEFT_BY_EVICTION = 7 / 8  # of the budget, so that not every new plan pays for a sort of all entries


class SizedPlan(Protocol):
    """It may also have `shared`, as an executable does. Without that, all its bytes count as its own."""

    @property
    def nbytes(self) -> int: ...


AnyPlan = TypeVar("AnyPlan", bound=SizedPlan)


@dataclass(slots=True, eq=False)
class _Entry(Generic[AnyPlan]):
    key: Hashable
    plan: AnyPlan
    nbytes: int  # without the shared parts
    last_use: int
    shared: Mapping[int, int]


_clock = itertools.count()
_caches: weakref.WeakSet["PlanCache[Any]"] = weakref.WeakSet()
_captured: dict[int, SizedPlan] = {}  # by identity
_charged_bound = 0  # at least the bytes that all the caches are charged, so that few additions must add those up
_lock = threading.RLock()  # for changes. A hit needs none
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class PlanCache(Generic[AnyPlan]):
    """Any thread may use it. Two that miss the same key both compile, and the later plan stays."""

    def __init__(self, allowance: int = 0) -> None:
        """`allowance` is how many shared bytes are outside the budget, for an owner whose plans all need them."""
        self._allowance = allowance
        self._user_counts = Counter[int]()  # the entries that hold each shared part
        self._shared_bytes = 0
        self._entries: dict[Hashable, _Entry[AnyPlan]] = {}
        self._newest: _Entry[AnyPlan] | None = None
        self._own_bytes = 0  # of all entries but the newest

    @property
    def _charged_bytes(self) -> int:
        if self._shared_bytes <= self._allowance:
            return self._own_bytes
        exempt = max(self._allowance, sum(self._newest.shared.values()) if self._newest else 0)
        return self._own_bytes + max(self._shared_bytes - exempt, 0)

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
        shared: Mapping[int, int] = getattr(plan, "shared", {})
        entry = _Entry(key, plan, plan.nbytes - sum(shared.values()), next(_clock), shared)
        with _lock:
            _caches.add(self)
            charged_before = self._charged_bytes
            dropped = [self._remove(key)]
            self._own_bytes += self._newest.nbytes if self._newest else 0
            if shared:
                self._shared_bytes += sum(nbytes for part, nbytes in shared.items() if part not in self._user_counts)
                self._user_counts.update(shared.keys())
            self._entries[key] = self._newest = entry
            dropped += _evict(self._charged_bytes - charged_before)
        del dropped  # only now, since freeing code or a GPU's memory takes other locks
        return plan

    def keep_captured(self, key: Hashable, plan: AnyPlan) -> None:
        """For a plan that a caller's CUDA graph points into. Nothing tells when that graph ends, so the plan stays."""
        with _lock:
            _captured[id(plan)] = plan
            charged_before = self._charged_bytes
            dropped = [self._remove(key)]
            self._entries[key] = _Entry(key, plan, 0, next(_clock), {})
            if self._charged_bytes > charged_before:  # The newest entry's shared parts were exempt.
                dropped += _evict(self._charged_bytes - charged_before)
        del dropped

    def clear(self) -> None:
        with _lock:
            dropped = [self._remove(key) for key in list(self._entries)]
        del dropped

    def _unshared_bytes(self, entry: _Entry[AnyPlan]) -> int:
        """The bytes that an entry could share, and that no other entry holds."""
        return sum(nbytes for part, nbytes in entry.shared.items() if self._user_counts[part] == 1)

    def _remove(self, key: Hashable) -> _Entry[AnyPlan] | None:
        entry = self._entries.pop(key, None)
        if entry is None:
            return None
        if entry is self._newest:
            self._newest = None
        else:
            self._own_bytes -= entry.nbytes
        for part, nbytes in entry.shared.items():
            self._user_counts[part] -= 1
            if not self._user_counts[part]:
                del self._user_counts[part]
                self._shared_bytes -= nbytes
        return entry


def _evict(added_bytes: int) -> list[_Entry[Any] | None]:
    """The least recently used go first, after any plan so large that it would push out all the others."""
    global _charged_bound
    _charged_bound += max(added_bytes, 0)
    if _charged_bound <= MAX_BYTES:
        return []
    charged = _charged_bound = sum(cache._charged_bytes for cache in _caches)
    if charged <= MAX_BYTES:
        return []
    candidates = [
        (entry.nbytes + cache._unshared_bytes(entry) <= MAX_BYTES, entry.last_use, entry, cache)
        for cache in _caches
        for entry in cache._entries.values()
        if (entry.nbytes or entry.shared) and entry is not cache._newest
    ]
    evicted = []
    for _, _, entry, cache in sorted(candidates):
        charged -= cache._charged_bytes
        evicted.append(cache._remove(entry.key))
        charged += cache._charged_bytes
        if charged <= MAX_BYTES * SHARE_LEFT_BY_EVICTION:
            break
    _charged_bound = charged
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
