"""Keeps a CPU session's costly runs on disk, so that a later process starts without planning.

The costly run is the first that a session plans for a request, since new shapes then replay its record. A session
looks on disk only until that run. It then drops what it has loaded, because planned stages share their packed weights
and loaded ones do not.
"""

import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from anydml.backends.cpu import CpuBackend
from anydml.backends.cpu.cache import CacheEntry, Kind
from anydml.backends.cpu.image_file import ImageReader, ImageWriter
from anydml.onnx.evaluation.evaluator import Routine
from anydml.onnx.execution.cached_model import CachedModel
from anydml.onnx.execution.runner import RunStages, StageRunner, TerminationCheck, signature_of
from anydml.onnx.execution.stored_run import NotStorable, StoredRun, describe_run

WORTH_STORING_SECONDS = 0.01
MAX_FILE_BYTES = 32 << 20  # A run that derives more than this from its model's weights is not stored.
MAX_LOADED_BYTES = 16 << 20  # A session that holds more than this loads no further run.


class RunStore:
    """`settings` is all else about the session that a plan depends on.

    A request is what a routine is made for: the outputs that are wanted, and the defaults that are overridden. Its
    `repr` must identify it. A run's key is its request and then its arguments' signature.
    """

    def __init__(self, model: CachedModel, runner: StageRunner, settings: object) -> None:
        backend = runner.device.backend
        assert isinstance(backend, CpuBackend)
        self._model, self._runner, self._target = model, runner, backend.target
        self._settings = repr((backend.target, backend.threads, runner.device.strict, settings))
        self._loaded: dict[Hashable, StoredRun] = {}
        self._planned: set[Hashable] = set()  # the requests whose routines have been made
        self._completed: set[Hashable] = set()  # those of them that have had a whole run

    def run_loaded(self, key: tuple[Hashable, ...], arrays: list[Any], check: TerminationCheck) -> list[Any] | None:
        """The results, if a loaded run serves. An observer needs whole executables, and so planned stages."""
        run = self._loaded.get(key)
        if run is None or self._runner.observer:
            return None
        return run.run(arrays, self._runner.random_state, check)

    def call(
        self, request: Hashable, routine: Callable[[], Routine], arguments: Sequence[Any], check: TerminationCheck
    ) -> list[Any]:
        """Runs from disk if it can. `routine` makes the request's routine, which needs the parsed model."""
        if request in self._completed:
            return self._runner.call(routine(), arguments, check=check)
        arrays: list[Any] = []
        key = (request, *signature_of(arguments, arrays))
        if key not in self._loaded and request not in self._planned and not self._runner.observer:
            self._load(key)
        if (results := self.run_loaded(key, arrays, check)) is not None:
            return results
        self._planned.add(request)
        self._loaded = {}
        visited: RunStages = {}
        start = time.perf_counter()
        results = self._runner.call(routine(), arguments, visited, check)
        self._completed.add(request)
        if time.perf_counter() - start >= WORTH_STORING_SECONDS:
            self._store(key, visited)
        return results

    def _entry(self, key: Hashable) -> CacheEntry:
        return self._model.entry(Kind.PLAN, self._settings + repr(key))

    def _load(self, key: Hashable) -> None:
        if sum(run.nbytes for run in list(self._loaded.values())) > MAX_LOADED_BYTES:
            return
        if (file := self._entry(key).read()) is None:
            return
        reader = ImageReader(file, self._model.borrowed_weights)
        if reader.document["model"] == self._model.digest():
            self._loaded[key] = StoredRun(reader.document["stages"], reader, self._target)
            self._model.note_as_checked()

    def _store(self, key: Hashable, visited: RunStages) -> None:
        writer = ImageWriter(self._model.borrowed_weights)
        try:
            stages = describe_run(visited, writer)
        except NotStorable:
            return
        if writer.nbytes <= MAX_FILE_BYTES and (digest := self._model.digest()) is not None:
            self._entry(key).write(writer.file({"model": digest, "stages": stages}))
            self._model.note_as_checked()
