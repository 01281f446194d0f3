"""Pauses Python's garbage collector while a large graph is planned."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Planning makes millions of objects, few of them in cycles, and each burst sets off a walk over the whole heap.

    Of several threads, only one that found the collector running starts it again.
    """
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()
