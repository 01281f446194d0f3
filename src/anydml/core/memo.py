"""Remembers the latest results of a pure function, up to a number of bytes."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

MAX_BYTES = 4 << 20  # for each function
ENTRY_BYTES = 2000  # for a key and a result's Python objects


def memoized(function: Function) -> Function:
    """As `functools.lru_cache` for positional arguments. A result that holds arrays must have `nbytes`."""
    results: dict[Hashable, tuple[Any, int]] = {}
    lock = threading.Lock()
    held = 0

    @functools.wraps(function)
    def call(*arguments: Hashable) -> Any:
        nonlocal held
        if entry := results.get(arguments):
            return entry[0]
        result = function(*arguments)
        nbytes = ENTRY_BYTES + getattr(result, "nbytes", 0)
        # Never waiting keeps this safe in a forked child, and in a signal handler.
        if nbytes <= MAX_BYTES and lock.acquire(blocking=False):
            try:
                if arguments not in results:
                    results[arguments] = result, nbytes
                    held += nbytes
                while held > MAX_BYTES:
                    held -= results.pop(next(iter(results)))[1]
            finally:
                lock.release()
        return result

    return cast(Function, call)
