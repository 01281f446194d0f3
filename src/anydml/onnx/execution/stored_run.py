"""The stages that one run went through, in a form that another process can run without planning them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anydml.backends.cpu.dispatcher import Dispatcher
from anydml.backends.cpu.image import load_image
from anydml.backends.cpu.image_file import ImageReader, ImageWriter
from anydml.backends.cpu.target import Target
from anydml.onnx.errors import InvalidArgument
from anydml.onnx.evaluation.cuts import LiveValue, RuntimeArray
from anydml.onnx.evaluation.stages import Decision, HostCall, Return
from anydml.onnx.execution.memory import allocator
from anydml.onnx.execution.runner import RunStages, TerminationCheck

MAX_STAGES = 64
MAX_TEMPORARY_BYTES = 64 << 20  # An image's setup holds all its temporaries at once, where a plan's frees them early.


class NotStorable(Exception):
    """A run must be planned by each process."""


def describe_run(visited: RunStages, writer: ImageWriter) -> list[dict[str, Any]]:
    """Describes the stages of one whole run for `StoredRun`."""
    from anydml.backends.cpu.executable import CpuExecutable  # which only a process that plans has imported

    if len(visited) > MAX_STAGES or any(isinstance(stage.end, HostCall) for stage in visited.values()):
        raise NotStorable("Python drives the run.")
    keys: list[Any] = list(visited)
    described = []
    for number, stage in enumerate(visited.values()):
        image = stage.executable.image() if isinstance(stage.executable, CpuExecutable) else None
        if stage.executable and (image is None or image.temporary_bytes > MAX_TEMPORARY_BYTES):
            raise NotStorable("A stage has no image that is cheap to load.")
        outputs = [allocate() for allocate in stage.allocators]
        fields: dict[str, Any] = {
            "image": image and writer.image(image),
            "inputs": stage.inputs,
            "draws_random_numbers": stage.draws_random_numbers,
            "outputs": [(output.shape, output.dtype.name) for output in outputs],
            "errors": [_error_fields(vars(error)) for error in stage.requirement_errors],
            "gives_results": stage.gives_results,
        }
        if isinstance(stage.end, Return):
            fields["results"] = _describe_result(stage.end.results)
        elif isinstance(stage.end, Decision) and not stage.draws_random_numbers:
            _, decided = keys[number + 1]
            fields["decision"] = stage.end.array, writer.blob(decided)
        else:
            raise NotStorable("A run that started again would draw other numbers.")
        described.append(fields)
    return described


def _error_fields(fields: dict[str, Any]) -> dict[str, Any]:
    if not all(value is None or type(value) in (str, int) for value in fields.values()):
        raise NotStorable("JSON would change an error.")
    return fields


def _describe_result(result: LiveValue) -> Any:
    """A list, None, the number of one of the run's arrays, or the shape and type of an empty one."""
    if result is None:
        return None
    if isinstance(result, list):
        return [_describe_result(item) for item in result]
    assert isinstance(result, RuntimeArray)
    return {"shape": result.shape, "dtype": result.dtype.name} if 0 in result.shape else result.number


def _result(described: Any, arrays: Sequence[Any]) -> Any:
    if described is None:
        return None
    if isinstance(described, list):
        return [_result(item, arrays) for item in described]
    return np.empty(**described) if isinstance(described, dict) else arrays[described]


class _StoredStage:
    def __init__(self, fields: dict[str, Any], reader: ImageReader, target: Target) -> None:
        self.dispatcher: Dispatcher | None = None
        self.nbytes = 0
        if fields["image"]:
            image = reader.image(fields["image"])
            self.dispatcher = load_image(image, target)
            self.nbytes = image.prepared_bytes
        self.inputs: list[int] = fields["inputs"]
        self.draws_random_numbers: bool = fields["draws_random_numbers"]
        self.allocators = [allocator(tuple(shape), np.dtype(dtype), None) for shape, dtype in fields["outputs"]]
        self.errors: list[dict[str, Any]] = fields["errors"]
        self.gives_results: bool = fields["gives_results"]
        self.results = fields.get("results")
        self.decision: tuple[int, bytes] | None = None  # an array, and the values that the next stage is for
        if "decision" in fields:
            array, blob = fields["decision"]
            self.decision = array, reader.blob(blob).tobytes()


class StoredRun:
    """Loads each stage when a run first reaches it. Several threads may run it at once."""

    def __init__(self, described: Sequence[dict[str, Any]], reader: ImageReader, target: Target) -> None:
        self._described, self._reader, self._target = described, reader, target
        self._stages: dict[int, _StoredStage] = {}

    @property
    def nbytes(self) -> int:
        return self._reader.nbytes + sum(stage.nbytes for stage in list(self._stages.values()))

    def run(self, arrays: list[Any], random_state: Callable[[], Any], check: TerminationCheck) -> list[Any] | None:
        """The results, or None if the data decides otherwise than it did in the run that was stored."""
        number = 0
        while True:
            if check:
                check()
            stage = self._stages.get(number) or self._load(number)
            outputs = [allocate() for allocate in stage.allocators]
            if stage.dispatcher:
                inputs = [arrays[array] for array in stage.inputs]
                if stage.draws_random_numbers:
                    inputs.append(random_state())
                stage.dispatcher.run(*inputs, *outputs)
            if stage.errors and (broken := outputs.pop().tobytes().find(0)) >= 0:
                raise InvalidArgument(**stage.errors[broken])
            if stage.gives_results:
                return outputs
            arrays = arrays + outputs
            if stage.decision is None:
                return [_result(result, arrays) for result in stage.results or ()]
            array, decided = stage.decision
            if arrays[array].tobytes() != decided:
                return None
            number += 1

    def _load(self, number: int) -> _StoredStage:
        return self._stages.setdefault(number, _StoredStage(self._described[number], self._reader, self._target))
