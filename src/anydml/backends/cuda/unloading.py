"""Takes kernels that nothing uses off the GPU, without waiting for a stream or disturbing a capture."""

import collections
import ctypes
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anydml.backends.cuda.driver import Context, Function

EVENT_DISABLE_TIMING = 2  # as in cuda.h


class Unloader:
    """Unloads the module of a function that is gone, once the work that was queued by then is done.

    An event on each stream tells when. A function is kept for good if it is launched where no event can follow it: into
    the caller's graph, which may be replayed at any time, or on a stream that its owner may destroy.
    """

    def __init__(self, context: "Context") -> None:
        self.lasting_streams = {0}  # streams that have had work, and are never destroyed
        self.recording_streams: set[int] = set()  # of our own graphs, which hold their functions
        self.unused: collections.deque[int] = collections.deque()  # modules, which the garbage collector adds
        self._context, self._lock = context, threading.Lock()
        self._kept: set[Function] = set()
        self._waiting: list[int] = []  # modules
        self._events: list[ctypes.c_void_p] = []  # the events that those modules wait for

    def note_launch(self, function: "Function", stream: int) -> None:
        if stream in self.recording_streams:
            return
        if stream not in self.lasting_streams or self._context.is_capturing(stream):
            self._kept.add(function)

    def collect(self, current_stream: int) -> None:
        """Unloads the modules that the last call found unused, if their work is done and nothing is capturing."""
        with self._lock, self._context.outside_capture() as cuda:
            if not (self.unused or self._waiting) or self._is_any_capturing(current_stream):
                return
            self._unload_if_done(cuda)
            if self.unused and not self._waiting:
                count = len(self.unused)  # any that are added from here on may have been launched after the events
                self._record_events(cuda)
                if self._is_any_capturing():  # another thread began meanwhile, and may have captured an event
                    self._destroy_events(cuda)
                else:
                    self._waiting = [self.unused.popleft() for _ in range(count)]

    def _unload_if_done(self, cuda: ctypes.CDLL) -> None:
        if not any(map(cuda.cuEventQuery, self._events)):  # each gives 0 once it is reached
            self._destroy_events(cuda)
            while self._waiting:
                cuda.cuModuleUnload(self._waiting.pop())

    def _record_events(self, cuda: ctypes.CDLL) -> None:
        for stream in self.lasting_streams.copy():
            cuda.cuEventCreate(event := ctypes.c_void_p(), EVENT_DISABLE_TIMING)
            self._events.append(event)
            cuda.cuEventRecord(event, stream)

    def _destroy_events(self, cuda: ctypes.CDLL) -> None:
        while self._events:
            cuda.cuEventDestroy_v2(self._events.pop())

    def _is_any_capturing(self, *other_streams: int) -> bool:
        try:
            return any(map(self._context.is_capturing, self.lasting_streams.union(other_streams)))
        except RuntimeError:  # the default stream answers so while a stream that waits for it is captured
            return True
