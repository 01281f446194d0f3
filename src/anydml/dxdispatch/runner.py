"""Runs a model: loads, compiles and binds all of it first, and only then carries out the commands."""

import contextlib
import math
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from anydml.core.alignment import aligned_bytes
from anydml.core.arrays import Array
from anydml.core.exceptions import ValidationError
from anydml.dxdispatch.bindings import Bindings
from anydml.dxdispatch.model import Command, Dispatch, Dispatchable, Model, OnnxDispatch, Print, WriteFile
from anydml.dxdispatch.options import Options
from anydml.dxdispatch.output import format_resource, resolve_target, write_file
from anydml.dxdispatch.report import Report
from anydml.dxdispatch.resources import Resource, resource_from_result
from anydml.dxdispatch.verify import largest_difference
from anydml.graphs.edge_list import compilable
from anydml.runtime.compiled_operator import CompiledOperator
from anydml.runtime.device import Device
from anydml.schema.fields import Kind

if TYPE_CHECKING:
    from anydml.dxdispatch.onnx_runner import OnnxRunner

_E_FAIL = 0x80004005  # the HRESULT that DxDispatch prints for a failed command


class Runner:
    """Runs a model whose report has no errors. New errors go to that report, and printed text to `write`."""

    def __init__(
        self, model: Model, report: Report, device: Device, options: Options, write: Callable[[str], None]
    ) -> None:
        self._model = model
        self._report = report
        self._device = device
        self._options = options
        self._write = write
        self._memory: dict[str, Array] = {}
        self._operators: dict[str, CompiledOperator] = {}
        self._references: dict[str, CompiledOperator] = {}
        self._bound: dict[str, Callable[[], None]] = {}  # by the command's path
        self._sessions: dict[str, OnnxRunner] = {}
        self._deferred: dict[str, Array] = {}  # the results of ONNX dispatchables

    def run(self) -> None:
        for stage in (self._check_targets, self._load, self._compile_all, self._bind_all, self._run_commands):
            if not self._report.error_count:
                stage()

    def _say(self, line: str) -> None:
        self._write(line + "\n")

    @contextlib.contextmanager
    def _at(self, path: str, label: str | None = None) -> Iterator[None]:
        try:
            with self._report.at(path, label):
                yield
        except MemoryError as error:
            self._report.add("error", path, f"There is not enough memory. {error}".strip())

    def _check_targets(self) -> None:
        for command in self._model.commands:
            if isinstance(command.action, WriteFile):
                with self._at(command.path):
                    self._target(command.action)

    def _target(self, action: WriteFile) -> Path:
        return resolve_target(action.target, self._options.output_folder, self._options.write_anywhere)

    def _load(self) -> None:
        total = sum(resource.size for resource in self._model.resources.values())
        available = _physical_memory()
        total += max(map(self._implicit_bytes, self._model.commands), default=0)
        if available and total > available:  # the system would overcommit, and then kill the process
            self._report.add("error", "resources", f"They take {total} bytes, and this machine has {available}.")
            return
        for name, resource in self._model.resources.items():
            try:
                with self._at(f"resources.{name}"):
                    self._memory[name] = resource.load()
            except (OSError, ValueError) as error:
                self._report.add("error", f"resources.{name}", f"Its file changed while it was being read: {error}")

    def _implicit_bytes(self, command: Command) -> int:
        """The total size of the inputs that an ONNX dispatch allocates, since no resource is bound to them."""
        if not isinstance(action := command.action, OnnxDispatch):
            return 0
        declared = self._model.onnx_dispatchables[action.dispatchable].inputs
        shapes = {name: bound.shape or () for name, bound in action.inputs.items() if not bound.target}
        return sum(math.prod(shape) * declared[name].dtype.itemsize for name, shape in shapes.items())

    def _compile_all(self) -> None:
        for name, found in self._model.onnx_dispatchables.items():  # each is compiled at its dispatches' shapes
            from anydml.dxdispatch.onnx_runner import OnnxRunner

            self._sessions[name] = OnnxRunner(
                found, self._device, self._options, memory=self._memory, deferred=self._deferred, say=self._say
            )
        for name, dispatchable in self._model.dispatchables.items():
            with self._at(dispatchable.desc_path, name):
                start = time.perf_counter()
                self._operators[name] = self._compile(self._device, dispatchable)
                if self._options.timing.verbosity:
                    self._say(f"Initialize '{name}': {1000 * (time.perf_counter() - start):.4f} ms")
                if self._options.explain:
                    self._say(f"Explain '{name}': {self._operators[name].explain()}")
                if self._options.verify:
                    self._references[name] = self._compile(Device("reference"), dispatchable)

    def _compile(self, device: Device, dispatchable: Dispatchable) -> CompiledOperator:
        constants = _buffers(dispatchable.constants, self._memory)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r'(?s)(".*": )?[A-Z0-9_]+: ')  # the report has these already
            return device.compile(compilable(dispatchable.desc), constants=constants, flags=dispatchable.flags)

    def _bind_all(self) -> None:
        for command in self._model.commands:
            if isinstance(action := command.action, Dispatch):
                with self._at(f"{command.path}.bindings", action.dispatchable):
                    buffers = _buffers(action.bindings, self._memory)
                    self._bound[command.path] = self._operators[action.dispatchable].bind(buffers)

    def _run_commands(self) -> None:
        for number, command in enumerate(self._model.commands):
            if self._options.print_commands:
                self._say(f"[StartCmd][{number:04}]\t: {command.text}")
            errors_before = self._report.error_count
            with self._at(command.path):
                self._run_command(command)
            failed = self._report.error_count > errors_before
            if self._options.print_commands:
                self._say(f"[EndCmd][{number:04}]\t: hr={_E_FAIL if failed else 0:#010x} \n")
            if failed and not isinstance(command.action, WriteFile):  # nothing later depends on a written file
                return

    def _run_command(self, command: Command) -> None:
        match action := command.action:
            case Dispatch():
                with _default_sigint_handler():
                    self._dispatch(action, self._bound[command.path])
            case OnnxDispatch(name):
                try:
                    with _default_sigint_handler():
                        self._sessions[name].dispatch(action)
                except ValidationError as error:  # which names a node, and no field of the model file
                    self._report.add("error", command.path, str(error))
            case Print(name, verbose):
                for text in format_resource(name, *self._contents(name), verbose):
                    self._write(text)
            case WriteFile(name):
                target = self._target(action)
                if name in self._deferred and not action.dimensions:
                    action = replace(action, dimensions=self._deferred[name].shape)
                try:
                    write_file(target, *self._contents(name), action)
                except OSError as error:
                    reason = error.strerror or error
                    self._report.add("error", f"{command.path}.targetPath", f"{target} cannot be written: {reason}.")
                else:
                    self._say(f"Resource '{name}' written to '{target}'")

    def _contents(self, name: str) -> tuple[Resource, Array]:
        if name in self._model.resources:
            return self._model.resources[name], self._memory[name]
        if name not in self._deferred:
            raise ValidationError(
                "resource", verb="is the deferred", actual=f'"{name}"', expected="one that a dispatch has filled"
            )
        return resource_from_result(self._deferred[name])

    def _dispatch(self, action: Dispatch, dispatch: Callable[[], None]) -> None:
        name = action.dispatchable
        timing = self._options.timing
        if self._options.verify:
            outputs = self._model.dispatchables[name].desc.tensors(Kind.OUTPUT)
            actual = self._dispatch_on_copies(self._operators[name], action.bindings)
            expected = self._dispatch_on_copies(self._references[name], action.bindings)
            self._say(f"Verify '{name}': {largest_difference(outputs, actual, expected)}")
        if self._options.profile:
            self._say(f"Profile '{name}':\n{self._operators[name].profile(self._copies(action.bindings))}")
        for line in timing.summary(name, timing.measure(dispatch)):
            self._say(line)

    def _dispatch_on_copies(self, op: CompiledOperator, bindings: Bindings) -> dict[str, memoryview]:
        buffers = self._copies(bindings)
        op.bind(buffers)()
        return buffers

    def _copies(self, bindings: Bindings) -> dict[str, memoryview]:
        copies = {}
        for name in {binding.resource for binding in bindings.values() if binding}:
            copies[name] = aligned_bytes(len(self._memory[name]))
            copies[name][:] = self._memory[name]
        return _buffers(bindings, copies)


@contextlib.contextmanager
def _default_sigint_handler() -> Iterator[None]:
    """Lets Ctrl-C end the process. Python's handler would wait for the native call, which needs no cleaning up."""
    is_main = threading.current_thread() is threading.main_thread()
    with contextlib.ExitStack() as stack:
        if is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            previous = signal.signal(signal.SIGINT, signal.SIG_DFL)
            stack.callback(signal.signal, signal.SIGINT, previous)
        yield


def _buffers(bindings: Bindings, memory: Mapping[str, Array]) -> dict[str, memoryview]:
    return {name: memory[bound.resource][bound.offset :].data for name, bound in bindings.items() if bound}


def _physical_memory() -> int | None:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else None
