"""Runs a model stage by stage, and compiles each stage when it is first reached with new shapes or decisions."""

import functools
import itertools
import os
import secrets
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from anydml.backends.interface import Executable
from anydml.core.exceptions import ValidationError
from anydml.onnx.errors import InvalidArgument, as_error_type
from anydml.onnx.evaluation.cuts import Cut, LiveValue, RuntimeArray, ShapeValue, live_arguments
from anydml.onnx.evaluation.evaluator import Routine, name_outputs
from anydml.onnx.evaluation.stages import Decision, HostCall, Return
from anydml.onnx.execution.memory import to_host
from anydml.onnx.execution.planner import Families, Stage, build_stage
from anydml.runtime.device import Device
from anydml.runtime.plan_cache import PlanCache

RunStages: TypeAlias = dict[Hashable, Stage]  # the stages that one run has been through
Observer: TypeAlias = Callable[[Executable, list[Any]], None]
TerminationCheck: TypeAlias = Callable[[], None] | None  # called before each stage, and raises to end the run

# A model's weights are held as they came and as packed, which may take several times their size.
FORMS_OF_A_WEIGHT = 4


class StageRunner:
    """Runs routines on packed arrays, lists of those, or None. Several threads may use one runner at once."""

    def __init__(self, device: Device, weight_bytes: int, seed: int | None = None) -> None:
        self.device = device
        self._weight_bytes = weight_bytes
        self.stages = PlanCache[Stage](allowance=FORMS_OF_A_WEIGHT * weight_bytes)
        self.families = Families(allowance=FORMS_OF_A_WEIGHT * weight_bytes)
        self.observer: Observer | None = None  # sees each executable with its arrays, before it runs
        # However large they are, the stages of one run must not evict one another.
        self._latest_run: RunStages = {}
        self._compiling = threading.Lock()
        self.reseed(secrets.randbits(64) if seed is None else seed)
        _runners.add(self)

    def reseed(self, seed: int) -> None:
        self._random_key = seed
        self._draws = itertools.count()

    def call(
        self,
        routine: Routine,
        arguments: Sequence[Any],
        visited: RunStages | None = None,
        check: TerminationCheck = None,
    ) -> list[Any]:
        if check:
            check()
        visited = {} if visited is None else visited
        arrays: list[Any] = []
        key = (routine, *signature_of(arguments, arrays))
        stage = self._find(key, visited) or self._build(key, _start_of(routine, arguments, len(arrays)), visited)
        return self.run_from(stage, key, arrays, visited, check)

    def run_from(
        self,
        stage: Stage,
        key: Hashable,
        arrays: list[Any],
        visited: RunStages | None = None,
        check: TerminationCheck = None,
    ) -> list[Any]:
        """Runs a stage and all that follow. `key` is the stage's cache key, and `arrays` are the run's so far."""
        while True:
            outputs = [allocate() for allocate in stage.allocators]
            if stage.executable:
                inputs = [arrays[number] for number in stage.inputs]
                if stage.draws_random_numbers:
                    inputs.append(self.random_state())
                if self.observer:
                    self.observer(stage.executable, inputs + outputs)
                stage.executable.run(*inputs, *outputs)
            if stage.requirement_errors and (broken := outputs.pop().tobytes().find(0)) >= 0:
                raise as_error_type(stage.requirement_errors[broken], InvalidArgument)
            if stage.gives_results:
                return outputs
            arrays += outputs
            end = stage.end
            if isinstance(end, Return):
                return [_array_of(result, arrays) for result in end.results]
            if check:
                check()
            visited = {key: stage} if visited is None else visited
            if isinstance(end, Decision):
                decided = to_host(arrays[end.array])
                key = key, decided.tobytes()
                stage = self._find(key, visited) or self._build(key, end.cut.after_decision(decided), visited)
            else:
                stage, key = self._run_host_call(end, key, arrays, visited, check)

    def _run_host_call(
        self, end: HostCall, key: Hashable, arrays: list[Any], visited: RunStages, check: TerminationCheck
    ) -> tuple[Stage, Hashable]:
        """Runs a node from Python, and returns the next stage and its cache key."""
        node = end.cut.body.nodes[end.cut.position]
        try:
            operands = [_array_of(operand, arrays) for operand in end.operands]
            results = end.function(functools.partial(self.call, visited=visited, check=check), operands)
            key = key, *signature_of(results, arrays)
            if stage := self._find(key, visited):
                return stage, key
            values = dict(end.cut.values)
            name_outputs(end.outputs, live_arguments(results, end.cut.array_count), values)
        except ValidationError as error:
            raise node.with_context(error) from error.__cause__
        cut = replace(end.cut, position=end.cut.position + 1, values=values, array_count=len(arrays))
        return self._build(key, cut, visited), key

    def _find(self, key: Hashable, visited: RunStages) -> Stage | None:
        if stage := self.stages.get(key) or self._latest_run.get(key):
            visited[key] = stage
        return stage

    def _build(self, key: Hashable, cut: Cut, visited: RunStages) -> Stage:
        with self._compiling:
            if not (stage := self._find(key, visited)):
                stage = build_stage(cut, self.device, self._weight_bytes, self.families)
                visited[key] = self.stages.add(key, stage)
                self._latest_run = visited
        return stage

    def random_state(self) -> Any:
        """Philox's counter, whose upper half counts the dispatches, and its key."""
        return np.array([0, next(self._draws), self._random_key], np.uint64).view(np.uint32)


_runners = weakref.WeakSet[StageRunner]()


def _unlock_in_child() -> None:
    """Replaces the locks after a fork, since a thread that was compiling does not exist in the child."""
    for runner in _runners:
        runner._compiling = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_in_child)


def signature_of(values: Sequence[Any], arrays: list[Any]) -> list[Hashable]:
    """The shapes and types of values, as part of a cache key. Their arrays are appended to `arrays`."""
    parts: list[Hashable] = []
    for value in values:
        if isinstance(value, list):
            parts.append(("sequence", *signature_of(value, arrays)))
        elif value is None:
            parts.append(None)
        else:
            parts += value.shape, value.dtype
            arrays.append(value)
    return parts


def _start_of(routine: Routine, arguments: Sequence[Any], array_count: int) -> Cut:
    values: dict[str, Any] = dict(routine.known)
    values.update(zip(routine.parameters, live_arguments(arguments, 0, routine.labels), strict=True))
    return Cut(
        body=routine.body,
        position=0,
        values=values,
        array_count=array_count,
        keeps_results_on_gpu=routine.keeps_results_on_gpu,
        depth=routine.depth,
    )


def _array_of(saved: LiveValue, arrays: Sequence[Any]) -> Any:
    if isinstance(saved, RuntimeArray):
        return np.empty(saved.shape, saved.dtype) if 0 in saved.shape else arrays[saved.number]
    if isinstance(saved, ShapeValue):
        return np.array(saved.elements, saved.dtype).reshape(saved.shape)
    if isinstance(saved, list):
        return [_array_of(item, arrays) for item in saved]
    return None if saved is None else saved.read().copy()
