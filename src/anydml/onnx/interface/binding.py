"""IOBinding: inputs and outputs that stay where they are from run to run, such as on the GPU."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from anydml.onnx.errors import InvalidArgument
from anydml.onnx.interface.devices import OrtDevice, array_at, dtype_of, find_ort_device, to_device
from anydml.onnx.interface.values import OrtValue

if TYPE_CHECKING:
    from anydml.onnx.interface.options import RunOptions
    from anydml.onnx.interface.session import InferenceSession


class IOBinding:
    """An output that is bound to a device alone gets new memory at each run.

    One that is bound to memory is copied there once the run has succeeded, so it may share that with an input.
    """

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, OrtValue | OrtDevice] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """A session on the CPU reads the array at each run. One on a GPU copies it there now."""
        self._inputs[name] = to_device(self._session._take_feed(name, arr_on_cpu), self._session._ort_device.gpu)

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        """Binds packed memory by its address. The caller keeps it alive."""
        self.bind_ortvalue_input(
            name, _value_at(buffer_ptr, shape, element_type, find_ort_device(device_type, device_id))
        )

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._session._declaration(name)
        self._inputs[name] = _require_value(ortvalue)._contents

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        ort_device = find_ort_device(device_type, device_id)
        if buffer_ptr is None:
            self._bind_output(name, ort_device)
        elif element_type is None or shape is None:
            raise InvalidArgument("buffer_ptr", actual="given alone", expected="element_type and shape with it")
        else:
            self._bind_output(name, _value_at(buffer_ptr, shape, element_type, ort_device))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_output(name, _require_value(ortvalue))

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        self._session._synchronize()

    synchronize_outputs = synchronize_inputs

    def get_outputs(self) -> list[OrtValue]:
        """The outputs, in the order in which they were first bound."""
        return [self._results[name] for name in self._outputs]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [_host_copy(value._contents) for value in self.get_outputs()]

    def _bind_output(self, name: str, target: OrtValue | OrtDevice) -> None:
        self._session._positions([name])
        self._outputs[name] = target
        self._results[name] = target if isinstance(target, OrtValue) else OrtValue(None, target)

    def _run(self, run_options: "RunOptions | None") -> None:
        if not self._outputs:
            raise InvalidArgument("The binding", verb="has", actual="no output", expected="at least one")
        ort_devices = [
            target._ort_device if isinstance(target, OrtValue) else target for target in self._outputs.values()
        ]
        on_gpu = any(ort_device.gpu for ort_device in ort_devices)
        results = self._session._run_on_device(list(self._outputs), self._inputs, run_options, on_gpu)
        for (name, target), result in zip(self._outputs.items(), results, strict=True):
            if isinstance(target, OrtValue):
                target._fill(result, f'The output "{name}"')
            else:
                self._results[name] = OrtValue(to_device(result, target.gpu), target)


def _value_at(address: int, shape: Sequence[int], element_type: Any, ort_device: OrtDevice) -> OrtValue:
    return OrtValue(array_at(address, shape, dtype_of(element_type), ort_device), ort_device)


def _require_value(value: object) -> OrtValue:
    if not isinstance(value, OrtValue):
        raise InvalidArgument("ortvalue", verb="is a", actual=type(value).__name__, expected="an anydml.onnx.OrtValue")
    return value


def _host_copy(contents: Any) -> Any:
    if isinstance(contents, list):
        return [_host_copy(item) for item in contents]
    on_host = to_device(contents, None)
    return on_host.copy() if on_host is contents and contents is not None else on_host
