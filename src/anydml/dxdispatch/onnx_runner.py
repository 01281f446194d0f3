"""Dispatches an ONNX model on a model file's resources. It needs the onnx package."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from anydml.backends.interface import Executable
from anydml.core.arrays import Array
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import DType
from anydml.dxdispatch.bindings import Binding
from anydml.dxdispatch.model import OnnxBinding, OnnxDispatch, OnnxDispatchable
from anydml.dxdispatch.onnx_reader import check_range
from anydml.dxdispatch.options import Options
from anydml.dxdispatch.verify import difference
from anydml.ir.expr import BOOL
from anydml.onnx.interface.session import InferenceSession
from anydml.runtime.device import Device

SEED = 0  # of the inputs that nothing is bound to, and of the model's own random numbers
SHOWN_ELEMENTS = 8


class OnnxRunner:
    """`deferred` holds the results that deferred resources stand for."""

    def __init__(
        self,
        dispatchable: OnnxDispatchable,
        device: Device,
        options: Options,
        memory: Mapping[str, Array],
        deferred: dict[str, Array],
        say: Callable[[str], None],
    ) -> None:
        self._dispatchable = dispatchable
        self._options = options
        self._say = say
        self._memory = memory
        self._deferred = deferred
        self._session = InferenceSession(dispatchable.model, dispatchable.options, device=device)

    def dispatch(self, action: OnnxDispatch) -> None:
        name = action.dispatchable
        timing = self._options.timing
        rng = np.random.default_rng(SEED)
        inputs = {tensor: self._input(tensor, binding, rng) for tensor, binding in action.inputs.items()}
        booleans = [tensor for tensor in inputs if self._dispatchable.inputs[tensor].dtype == BOOL]

        def feeds() -> dict[str, Array]:
            """A resource holds a boolean as a byte, and any byte but 0 is true."""
            return inputs | {tensor: np.asarray(inputs[tensor] != 0) for tensor in booleans}

        results = self._first_run(name, feeds())
        for tensor, binding in action.outputs.items():
            _check_output(tensor, binding, results[tensor])
        if self._options.print_onnx_bindings:
            self._print_bindings(action, feeds(), results)
        if self._options.verify:
            self._verify(name, feeds(), results)

        def run() -> None:
            results.update(zip(self._dispatchable.outputs, self._run(self._session, feeds()), strict=True))
            for tensor, binding in action.outputs.items():
                self._store(tensor, binding, results[tensor])

        for line in timing.summary(name, timing.measure(run)):
            self._say(line)
        for tensor, result in _tensors(results) if action.shows_results else ():
            self._say(f"Output '{tensor}': {result.dtype}{list(result.shape)} {_preview(result)}".rstrip())

    def _run(self, session: InferenceSession, feeds: Mapping[str, Array]) -> list[Any]:
        return session.run(list(self._dispatchable.outputs), feeds)

    def _first_run(self, name: str, feeds: Mapping[str, Array]) -> dict[str, Any]:
        """The first run compiles, so it is not timed, and its results are stored in no resource."""
        stages: dict[Executable, list[Any]] = {}  # each once, however often a loop runs it
        start = time.perf_counter()
        runner = self._session._runner
        runner.reseed(SEED)
        if self._options.explain or self._options.profile:
            runner.observer = lambda executable, arrays: stages.update({executable: stages.get(executable, arrays)})
        results = self._run(self._session, feeds)
        runner.observer = None
        if self._options.timing.verbosity:
            self._say(f"Initialize '{name}': {1000 * (time.perf_counter() - start):.4f} ms")
        for number, (executable, arrays) in enumerate(stages.items(), 1):
            title = f"'{name}', stage {number} of {len(stages)}" if len(stages) > 1 else f"'{name}'"
            if self._options.explain:
                self._say(f"Explain {title}: {executable.explain()}")
            if self._options.profile:
                self._say(f"Profile {title}:\n{executable.profile(*(array.copy() for array in arrays))}")
        return dict(zip(self._dispatchable.outputs, results, strict=True))

    def _verify(self, name: str, feeds: Mapping[str, Array], results: Mapping[str, Any]) -> None:
        reference = InferenceSession(self._dispatchable.model, self._dispatchable.options, device=Device("reference"))
        reference._runner.reseed(SEED)
        actual = dict(_tensors(results))
        expected = dict(_tensors(dict(zip(results, self._run(reference, feeds), strict=True))))
        shapes = [{tensor: array.shape for tensor, array in side.items()} for side in (actual, expected)]
        if shapes[0] != shapes[1]:
            self._say(f"Verify '{name}': the shapes are {shapes[0]}, where the reference device gives {shapes[1]}")
            return
        differences = [difference(tensor, array, expected[tensor]) for tensor, array in actual.items() if array.size]
        self._say(f"Verify '{name}': {max(differences, key=lambda found: found.error, default='no elements')}")

    def _input(self, name: str, binding: OnnxBinding, rng: np.random.Generator) -> Array:
        """Where nothing is bound, floats are random from 0 to 1, and all else is 1, which suits masks and lengths."""
        dtype = self._dispatchable.inputs[name].dtype
        shape = binding.shape
        if binding.values is not None:
            return binding.values.copy()
        if isinstance(binding.target, str):
            result = self._deferred[binding.target]
            with contextlib.suppress(ValueError):
                return result if shape is None else result.reshape(shape)
            raise ValidationError(
                f'The input "{name}"', verb="has shape", actual=shape, expected=f"one of {result.size} elements"
            )
        if shape is None:
            raise ValidationError(
                f'The input "{name}"', verb="has", actual="no declared rank", expected="--shape for it"
            )
        if binding.target:
            return self._view(binding.target, shape, dtype)
        return np.ones(shape, dtype) if dtype.kind in "biu" else rng.random(shape, np.float32).astype(dtype, copy=False)

    def _store(self, name: str, binding: OnnxBinding, result: Array) -> None:
        _check_output(name, binding, result)
        if isinstance(binding.target, str):
            self._deferred[binding.target] = result
        elif binding.target:
            self._view(binding.target, result.shape, result.dtype)[...] = result

    def _view(self, binding: Binding, shape: tuple[int, ...], dtype: DType) -> Array:
        return np.ndarray(shape, np.uint8 if dtype == BOOL else dtype, self._memory[binding.resource], binding.offset)

    def _print_bindings(self, action: OnnxDispatch, feeds: Mapping[str, Array], results: Mapping[str, Any]) -> None:
        for side, bindings, arrays in ("Input", action.inputs, feeds), ("Output", action.outputs, results):
            for name, binding in bindings.items():
                kind = "deferred" if isinstance(binding.target, str) else "explicit" if binding.target else "implicit"
                for tensor, array in _tensors({name: arrays[name]}):
                    onnx_name = {"float32": "float", "float64": "double"}.get(array.dtype.name, array.dtype.name)
                    self._say(f"{side} Tensor '{tensor}':\n  Resource  = {kind}\n  Data Type = {onnx_name.upper()}")
                    self._say(f"  Shape     = [{','.join(map(str, array.shape))}]\n")


def _check_output(name: str, binding: OnnxBinding, result: Any) -> None:
    if binding.target is None and binding.shape is None:
        return
    field = f'The output "{name}"'
    if not isinstance(result, np.ndarray):
        raise ValidationError(field, actual="a sequence, or absent", expected="a tensor")
    if binding.shape not in (None, result.shape):
        raise ValidationError(
            field, verb="has shape", actual=list(result.shape), expected=f"{list(binding.shape or ())}, as bound"
        )
    if isinstance(binding.target, Binding):
        check_range(binding.target, result.shape, result.dtype, field)


def _tensors(results: Mapping[str, Any]) -> Iterator[tuple[str, Array]]:
    """The named tensors among the results, with each sequence flattened into its tensors."""
    for name, result in results.items():
        if isinstance(result, list):
            yield from _tensors({f"{name}[{number}]": item for number, item in enumerate(result)})
        elif result is not None:
            yield name, result


def _preview(array: Array) -> str:
    """The array's first few elements, as text."""
    elements = array.reshape(-1)[:SHOWN_ELEMENTS].tolist()
    texts = [str(value) if array.dtype.kind in "biu" else f"{value:g}" for value in elements]
    if array.size > SHOWN_ELEMENTS:
        texts.append("...")
    return ", ".join(texts)
