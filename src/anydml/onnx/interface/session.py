"""ONNX Runtime's InferenceSession, on anydml's kernels."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import onnx

from anydml.backends.device_memory import DeviceArray
from anydml.core.exceptions import ValidationError
from anydml.onnx.errors import Fail, InvalidArgument, as_error_type
from anydml.onnx.evaluation.evaluator import Routine
from anydml.onnx.evaluation.validation import open_checked
from anydml.onnx.execution.runner import StageRunner, TerminationCheck
from anydml.onnx.interface import environment
from anydml.onnx.interface.binding import IOBinding
from anydml.onnx.interface.devices import HOST, OrtDevice, to_device
from anydml.onnx.interface.feeds import take_feed
from anydml.onnx.interface.metadata import ModelMetadata, NodeArg, metadata_of, node_arg
from anydml.onnx.interface.options import RunOptions, SessionOptions, check_options, termination_check, with_overrides
from anydml.onnx.interface.providers import CPU, Provider, ProviderOptions, Providers, choose_provider, provider_of
from anydml.onnx.interface.values import OrtValue, contents_of
from anydml.onnx.model.file import Source, read_file
from anydml.onnx.model.structure import OnnxModel
from anydml.onnx.model.types import Declaration
from anydml.runtime.device import Device

if TYPE_CHECKING:
    from anydml.onnx.execution.cached_model import CachedModel
    from anydml.onnx.execution.run_store import RunStore

Names = Sequence[str] | None


class _Request(NamedTuple):
    """What a routine is made for."""

    outputs: tuple[str, ...]  # none for all
    overridden: tuple[str, ...]  # the inputs that are fed although they have defaults
    on_gpu: bool  # whether the results stay there

    @property
    def is_plain(self) -> bool:
        return not self.overridden and not self.on_gpu


class InferenceSession:
    """A model on one device. Each new combination of shapes is compiled when it is first run.

    Several threads may run it at once, and every run returns arrays of its own. `device` replaces the
    providers and the options' threads. As in ONNX Runtime, other keywords are accepted.
    """

    def __init__(
        self,
        path_or_bytes: Source | OnnxModel,
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
        *,
        device: Device | None = None,
        **others: Any,
    ) -> None:
        self._options = options = SessionOptions() if sess_options is None else sess_options
        check_options(options)
        if device is not None and (not isinstance(device, Device) or providers or options.intra_op_num_threads):
            expected = "an anydml.Device, with neither providers nor intra_op_num_threads"
            raise InvalidArgument("device", actual=repr(device), expected=expected)
        self._model_path = os.fspath(path_or_bytes) if isinstance(path_or_bytes, str | os.PathLike) else None
        provider = provider_of(device) if device else choose_provider(providers, provider_options, options)
        self._model, self._cached_model = _open(path_or_bytes, provider.device)
        body = self._model.body
        self._inputs = {declared.name: with_overrides(declared, options) for declared in body.inputs}
        self._outputs = [with_overrides(declared, options) for declared in body.outputs]
        self._required = tuple(name for name in self._inputs if name not in body.constants)
        self._routines: dict[Hashable, Routine] = {}
        # By output names, for just the required inputs. A request stands in until its routine is needed.
        self._fast_path_routines: dict[tuple[str, ...], Routine | _Request] = {}
        self._use(provider)

    def _use(self, provider: Provider) -> None:
        self._provider, self._runner = (
            provider,
            StageRunner(provider.device, self._model.weight_bytes, environment.seed),
        )
        self._ort_device = OrtDevice("cuda", provider.device) if provider.device.memory else HOST
        self._store: RunStore | None = None
        if self._cached_model and provider.device.name == "cpu":
            from anydml.onnx.execution import run_store

            self._store = run_store.RunStore(self._cached_model, self._runner, settings=self._inputs)

    def get_inputs(self) -> list[NodeArg]:
        return [node_arg(self._inputs[name]) for name in self._required]

    def get_outputs(self) -> list[NodeArg]:
        return list(map(node_arg, self._outputs))

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default. Before version 4 of the format, every weight had to be listed as one."""
        listed = self._inputs.values() if self._model.header.ir_version >= 4 else ()
        return [node_arg(declared) for declared in listed if declared.name in self._model.body.constants]

    def get_modelmeta(self) -> ModelMetadata:
        return metadata_of(self._model)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        chosen = {self._provider.name: dict(self._provider.options)}
        return chosen | {CPU: chosen.get(CPU, {})}

    def set_providers(self, providers: Providers = None, provider_options: ProviderOptions = None) -> None:
        self._use(choose_provider(providers, provider_options, self._options))

    def disable_fallback(self) -> None:
        """Has no effect, since a run that fails is never tried again on another provider."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """Returns an empty file name, since no trace is written."""
        return ""

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run(
        self, output_names: Names, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """Returns the named outputs as NumPy arrays. None and [] both mean all of them."""
        check = None if run_options is None else termination_check(run_options)
        # The fast path. A cached stage implies that arrays of these shapes and types have passed the checks.
        routine = self._fast_path_routines.get(tuple(output_names) if output_names else ())
        if routine and isinstance(input_feed, dict) and len(input_feed) == len(self._required):
            arrays: list[Any] = []
            signature: list[Hashable] = [routine]
            for name in self._required:
                array = input_feed.get(name)
                if type(array) is not np.ndarray or not array.flags.c_contiguous:
                    break
                arrays.append(array)
                signature += array.shape, array.dtype
            else:
                key = tuple(signature)
                try:
                    if self._store and type(routine) is _Request:
                        if (results := self._store.run_loaded(key, arrays, check)) is not None:
                            return results
                    elif stage := self._runner.stages.get(key):
                        if check:
                            check()
                        return self._runner.run_from(stage, key, arrays, None, check)
                except ValidationError as error:
                    raise as_error_type(error, Fail) from error.__cause__
        return self._run_checked(output_names, input_feed, check, keeps_results_on_gpu=False)

    def run_async(
        self,
        output_names: Names,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on a new thread, which passes the results, `user_data` and any error's text to the callback."""
        feeds = dict(input_feed)

        def run() -> None:
            try:
                results = self.run(output_names, feeds, run_options)
                message = ""
            except Exception as error:
                results = []
                message = str(error) or repr(error)
            callback(results, user_data, message)

        threading.Thread(target=run, name="anydml").start()

    def run_with_ort_values(
        self, output_names: Names, input_dict_ort_values: Mapping[str, OrtValue], run_options: RunOptions | None = None
    ) -> list[OrtValue]:
        """Runs on OrtValues. The results are on the session's device."""
        feeds = {name: contents_of(value) for name, value in input_dict_ort_values.items()}
        ort_device = self._ort_device
        results = self._run_on_device(output_names, feeds, run_options, on_gpu=True)
        values = [OrtValue(to_device(result, ort_device.gpu), ort_device) for result in results]
        self._wait_for_outputs(run_options)
        return values

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if getattr(iobinding, "_session", None) is not self:
            raise InvalidArgument(
                "iobinding", actual="of another session", expected="one from this session's io_binding()"
            )
        iobinding._run(run_options)
        self._wait_for_outputs(run_options)

    def _wait_for_outputs(self, run_options: RunOptions | None) -> None:
        """Synchronises unless the options say not to, since callers may read the outputs on any stream."""
        if not (run_options and run_options._entries.get("disable_synchronize_execution_providers") == "1"):
            self._synchronize()

    def _synchronize(self) -> None:
        if (memory := self._runner.device.memory) and not memory.is_capturing():
            memory.synchronize()

    def _run_on_device(
        self, output_names: Names, feeds: Mapping[str, Any], run_options: RunOptions | None, on_gpu: bool
    ) -> list[Any]:
        if not self._ort_device.gpu:
            return self.run(output_names, feeds, run_options)
        return self._run_checked(output_names, feeds, termination_check(run_options), on_gpu)

    def _run_checked(
        self, output_names: Names, feeds: Mapping[str, Any], check: TerminationCheck, keeps_results_on_gpu: bool
    ) -> list[Any]:
        request = self._request(output_names, feeds, keeps_results_on_gpu)
        if (memory := self._runner.device.memory) and (stream := self._provider.users_stream) is not None:
            memory.wait_for(stream)
        arguments = [self._take_feed(name, feeds.get(name)) for name in self._required + request.overridden]
        on_gpu = list(_gpu_arrays(arguments))
        try:
            with on_gpu[0].memory.ordered(on_gpu) if on_gpu else contextlib.nullcontext():
                if self._store:
                    return self._store.call(request, functools.partial(self._routine, request), arguments, check)
                return self._runner.call(self._routine(request), arguments, check=check)
        except ValidationError as error:
            raise as_error_type(error, Fail) from error.__cause__

    def _take_feed(self, name: str, value: Any) -> Any:
        try:
            return take_feed(value, self._declaration(name), self._runner.device)
        except ValidationError as error:
            raise as_error_type(error, InvalidArgument) from None

    def _declaration(self, name: str) -> Declaration:
        if name not in self._inputs:
            raise InvalidArgument(f'The feed "{name}"', actual="no input", expected=f"one of {list(self._required)}")
        return self._inputs[name]

    def _request(self, output_names: Names, feeds: Mapping[str, Any], on_gpu: bool) -> _Request:
        if isinstance(output_names, str):
            raise InvalidArgument("output_names", actual=repr(output_names), expected="a list of names, or None")
        if not isinstance(feeds, Mapping):
            raise InvalidArgument(
                "input_feed", verb="is a", actual=type(feeds).__name__, expected="a dict of arrays by name"
            )
        names = tuple(output_names or ())
        fed = {self._declaration(name).name for name in feeds}
        for name in self._required:
            if feeds.get(name) is None and self._inputs[name].containers[:1] != ("optional",):
                raise InvalidArgument(f'The input "{name}"', actual="not fed", expected=self._inputs[name].type_name)
        request = _Request(names, tuple(sorted(fed.difference(self._required))), on_gpu)
        if request not in self._routines:
            self._positions(names)
            if request.is_plain:
                self._fast_path_routines.setdefault(names, request)
        return request

    def _routine(self, request: _Request) -> Routine:
        if request not in self._routines:
            model = self._cached_model.parsed() if self._cached_model else self._model
            body = model.body.for_outputs(self._positions(request.outputs))
            parameters = self._required + request.overridden
            labels = tuple(self._inputs[name].free_sizes for name in parameters)
            routine = self._routines.setdefault(request, Routine(body, {}, parameters, labels, request.on_gpu))
            if request.is_plain:
                self._fast_path_routines[request.outputs] = routine
        return self._routines[request]

    def _positions(self, output_names: Sequence[str]) -> list[int]:
        declared = [output.name for output in self._outputs]
        if unknown := [name for name in output_names if name not in declared]:
            raise InvalidArgument(f'The name "{unknown[0]}"', actual="no output", expected=f"one of {declared}")
        return [declared.index(name) for name in output_names or declared]


def _open(source: Source | OnnxModel, device: Device) -> tuple[OnnxModel, "CachedModel | None"]:
    """The model as far as the session shows it, and its identity on disk. Only a file's bytes have one, on the CPU."""
    if isinstance(source, OnnxModel):
        return source, None
    if isinstance(source, onnx.ModelProto) or device.name != "cpu":
        return open_checked(source), None
    from anydml.onnx.execution import cached_model  # which loads LLVM

    cached = cached_model.CachedModel(read_file(source))
    return cached.interface, cached


def _gpu_arrays(values: Sequence[Any]) -> Iterable[DeviceArray]:
    for value in values:
        if isinstance(value, list):
            yield from _gpu_arrays(value)
        elif isinstance(value, DeviceArray):
            yield value
