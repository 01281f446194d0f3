"""An anydml_operator: a compiled operator or graph, whose tensors are passed by position, as pointers."""

import copy
import itertools
from collections.abc import Sequence
from typing import Any

from anydml.binding.requirements import requirements_of
from anydml.capi.native import MAX_NATIVE_SLOTS, NativePlan, slot_rule
from anydml.core.enums import ExecutionFlags, TensorFlags, to_member
from anydml.core.exceptions import ValidationError, raise_first
from anydml.graphs.edge_list import EdgeList, compilable, errors
from anydml.graphs.network import Network
from anydml.runtime.compiled_operator import CompiledOperator
from anydml.runtime.device import Device
from anydml.schema.fields import Kind
from anydml.schema.operator import Operator

MAX_BUFFER_BYTES = 2**62  # more than any tensor, and still a size that Python can hold
MAX_LISTED_SLOTS = 16  # A message gives a range for more than this. Outside array fields, only graphs have so many.


class HostedOperator:
    """It is validated at once. With OWNED_BY_DML inputs, it is compiled only when `initialize` brings their values."""

    def __init__(self, ffi: Any, device: Device, desc: Operator | EdgeList, flags: int) -> None:
        self._ffi = ffi
        self._device = device
        self._desc = desc
        self._flags = to_member(ExecutionFlags, flags, "flags")
        self._compilable = compilable(desc)
        raise_first(errors(desc, device.strict))
        self._owned = [name for name, tensor in desc.tensors().items() if TensorFlags.OWNED_BY_DML in tensor.Flags]
        self._inputs = list(desc.all_slots(Kind.INPUT))
        self._outputs = list(desc.all_slots(Kind.OUTPUT))
        self._unused = self._compilable.unused_inputs if isinstance(self._compilable, Network) else frozenset()
        self._texts: list[Any] = []  # the C strings that the struct points to
        self._signature = self._describe()
        self._compiled: CompiledOperator | None = None
        self._native: NativePlan | None = None
        self.struct = ffi.new("anydml_operator *", self._signature)
        if not self._owned:
            self._compile({})

    def _describe(self) -> dict[str, Any]:
        """The fields of the struct that name the operator and its slots."""
        slots = []
        for name in (*self._inputs, *self._outputs):
            tensor = self._desc.tensor(name)
            requirements = None if tensor is None else requirements_of(tensor, self._device.strict)
            rule = slot_rule(requirements, is_ignored=name in self._unused)
            is_owned = tensor is not None and TensorFlags.OWNED_BY_DML in tensor.Flags
            slots.append({"name": self._c_string(name), "rule": rule, "is_owned": is_owned})
        return {
            "name": self._c_string(self._desc.type_name),
            "input_count": len(self._inputs),
            "output_count": len(self._outputs),
            "slots": self._ffi.new("named_slot[]", slots),
        }

    def _c_string(self, text: str) -> Any:
        self._texts.append(self._ffi.new("char[]", text.encode()))
        return self._texts[-1]

    def _compile(self, constants: dict[str, memoryview]) -> None:
        compiled = self._device.compile(self._compilable, constants=constants, flags=self._flags)
        entry = compiled.executable.native_entry()
        if entry and len(self._inputs + self._outputs) <= MAX_NATIVE_SLOTS:
            self._native = NativePlan(self._ffi, compiled, entry, self._inputs, self._outputs, self._unused)
            self.struct.plan = self._native.struct
        self._compiled = compiled

    def initialize(self, request: Any) -> None:
        """DirectML's programs initialise every operator, so one that owns nothing takes no buffers, or null ones."""
        names = self._inputs if self._owned or request.input_count else ()
        constants = self._buffers("inputs", names, request.inputs, request.input_count)
        if not_owned := constants.keys() - self._owned:
            why = "Only inputs that are OWNED_BY_DML are bound at initialisation."
            raise ValidationError(
                min(not_owned), actual="bound", expected="a null buffer", why=why, operator=self._desc.type_name
            )
        if self._owned:
            self._compile(constants)

    def instance(self, request: Any) -> "HostedOperator":
        """Another operator of this description, initialised with its own values for the owned inputs."""
        other = copy.copy(self)
        other.struct = self._ffi.new("anydml_operator *", self._signature)
        other.initialize(request)
        return other

    def dispatch(self, request: Any) -> None:
        if self._compiled is None:
            why = f"It owns {', '.join(self._owned)}."
            raise ValidationError(
                "op",
                actual="not initialised",
                expected="anydml_initialize first",
                why=why,
                operator=self._desc.type_name,
            )
        buffers = self._buffers("inputs", self._inputs, request.inputs, request.input_count)
        buffers |= self._buffers("outputs", self._outputs, request.outputs, request.output_count)
        if buffers.keys() != self._compiled.slots.keys():
            self._compiled.bind(buffers)  # this refuses a missing output, which a call would allocate
        self._compiled(buffers)
        if self._native:
            self._native.allow(buffers)

    def _buffers(self, argument: str, names: Sequence[str], buffers: Any, count: int) -> dict[str, memoryview]:
        """The buffers by slot name, without null ones and those of inputs that a graph does not use."""
        if count != len(names):
            why = (
                f"The slots are {_describe_slots(names)}. A tensor that is absent keeps its slot, with a null pointer."
            )
            raise ValidationError(
                argument, verb="has count", actual=count, expected=len(names), why=why, operator=self._desc.type_name
            )
        if count and not buffers:
            raise ValidationError(argument, actual="null", expected="a pointer", operator=self._desc.type_name)
        return {
            name: memoryview(self._ffi.buffer(buffers[n].data, min(buffers[n].size, MAX_BUFFER_BYTES)))
            for n, name in enumerate(names)
            if buffers[n].data and name not in self._unused
        }


def _describe_slots(names: Sequence[str]) -> str:
    if len(names) > MAX_LISTED_SLOTS and "[" not in "".join(names):
        return f"{names[0]} to {names[-1]}"
    fields = []
    for _, group in itertools.groupby(names, key=lambda name: name.partition("[")[0]):
        first, *others = group
        fields.append(f"{first} to {others[-1]}" if others else first)
    return ", ".join(fields) or "none"
