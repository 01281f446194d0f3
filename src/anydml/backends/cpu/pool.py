"""The worker threads, and the Python function that enters the scheduler. Only CPython's stable C API is used."""

import ctypes
import enum
import functools
import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from anydml.backends.cpu import jit
from anydml.backends.cpu.allocation import aligned_zeros
from anydml.backends.cpu.scheduler import Scheduler
from anydml.backends.cpu.tables import MAX_THREADS, PoolWord, WorkerWord
from anydml.backends.cpu.target import host_target
from anydml.core.alignment import writable_address
from anydml.core.arrays import Array

_METH_NOARGS = 0x4
_METH_FASTCALL = 0x80

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def _c_api(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_new_lock = _c_api("PyThread_allocate_lock", ctypes.c_void_p)
_acquire_lock = _c_api("PyThread_acquire_lock", ctypes.c_int, ctypes.c_void_p, ctypes.c_int)
_start_thread = _c_api("PyThread_start_new_thread", ctypes.c_ulong, ctypes.c_void_p, ctypes.c_void_p)
_new_builtin = _c_api("PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)


class _PyMethodDef(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


class Team(NamedTuple):
    """Another library's OpenMP runtime. Its threads spin between its jobs, so workers of our own would fight them."""

    start: int  # the address of GOMP_parallel, which the runtimes of GNU, LLVM and Intel all have
    number: int  # and of omp_get_thread_num

    @classmethod
    def of_library(cls, path: str) -> "Team | None":
        library = ctypes.CDLL(path)
        names = ("GOMP_parallel", "omp_get_thread_num")
        if not all(hasattr(library, name) for name in names):
            return None
        return cls(*(ctypes.c_size_t.from_buffer(library[name]).value for name in names))


class EntryKind(enum.StrEnum):
    """Which arguments the Python function that dispatches a frame takes."""

    BOUND = "run_bound"  # nothing
    ARRAYS = "run_on_arrays"
    ADDRESSES = "run_at_addresses"


class Pool:
    """The process's one pool, with as many workers as any plan has needed. Idle workers use no CPU."""

    def __init__(self) -> None:
        (self._code,) = jit.load([Scheduler()], host_target())
        self.dispatch = self._code.addresses["dispatch"]  # a C function that takes a frame, and needs no GIL
        flags = {kind: _METH_NOARGS if kind is EntryKind.BOUND else _METH_FASTCALL for kind in EntryKind}
        self._methods = {
            kind: _PyMethodDef(b"run", self._code.addresses[kind], flags[kind], b"Dispatches once.")
            for kind in EntryKind
        }
        self._words = aligned_zeros(PoolWord.WORKERS + MAX_THREADS * WorkerWord.SIZE)
        self._words[PoolWord.GENERATION] = 1
        self.address = self._words.ctypes.data
        self._started = 1  # threads, counting the caller's
        self._max_threads = 1  # over all plans, even those that run on a team
        jit.keep_forever(self)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._restart)

    def make_ready(self, thread_count: int, team: Team | None) -> None:
        """Prepares the threads for a plan: the team's if there is one, or else the workers."""
        with _lock:
            self._max_threads = max(self._max_threads, thread_count)
            if team and self._words[PoolWord.GENERATION] == 1:
                self._words[PoolWord.TEAM_NUMBER] = team.number
                self._words[PoolWord.START_TEAM] = team.start
            else:
                self._start_workers(thread_count)

    def _start_workers(self, thread_count: int) -> None:
        """If the system refuses to start a worker, only speed is lost."""
        while (number := self._started) < thread_count:
            self._started += 1
            worker = self._words[PoolWord.WORKERS + number * WorkerWord.SIZE :]
            semaphore = _new_lock()
            _acquire_lock(semaphore, 0)
            worker[[WorkerWord.SEMAPHORE, WorkerWord.POOL, WorkerWord.NUMBER]] = semaphore, self.address, number
            _start_thread(self._code.addresses["worker"], worker.ctypes.data)

    def _restart(self) -> None:
        """Threads do not survive a fork. A team's runtime would wait for them for ever, so workers replace the team."""
        generation = self._words[PoolWord.GENERATION]
        self._words[: PoolWord.WORKERS + self._started * WorkerWord.SIZE] = 0
        self._words[PoolWord.GENERATION] = generation + 1
        self._started = 1
        self._start_workers(self._max_threads)

    def entry(self, frame: Array, kind: EntryKind, keep_alive: object) -> Callable[..., None]:
        """A builtin function that dispatches the frame, without the GIL."""
        state = (writable_address(frame), None, frame, keep_alive)
        method = self._methods[kind]
        function: Callable[..., None] = _new_builtin(ctypes.addressof(method), state, None)
        return function


_make_pool_once = functools.cache(Pool)


def shared_pool() -> Pool:
    with _lock:  # without the lock, two threads could each make a pool
        return _make_pool_once()
