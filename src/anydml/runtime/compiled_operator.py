"""A compiled operator: call it, or bind it once and dispatch many times."""

import functools
import weakref
from collections import Counter
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from anydml.backends.device_memory import DeviceArray
from anydml.backends.interface import Executable
from anydml.backends.profile import Profile
from anydml.binding.arrays import HostOrDeviceArray, converter_to_kind_of, mark_as_written
from anydml.binding.int4 import taking_unpacked
from anydml.binding.overlap import OverlapRules
from anydml.binding.plain_arrays import is_torch_tensor
from anydml.binding.slots import Int4Slot, Slot
from anydml.binding.torch_tensors import rebinding_when_moved
from anydml.core.arrays import Array
from anydml.core.enums import ExecutionFlags
from anydml.core.exceptions import ValidationError
from anydml.core.footprint import footprint
from anydml.core.stored import Stored
from anydml.graphs.network import Network
from anydml.schema.operator import Operator
from anydml.schema.tensor_lists import flatten_lists, group_lists

if TYPE_CHECKING:
    from anydml.runtime.device import Device

_operators = weakref.WeakValueDictionary[int, "CompiledOperator"]()  # all that are alive, by identity


class CompiledOperator(Stored):
    """Made by `Device.compile`. Tensors are passed by field name, as keywords or in one mapping.

    A field that is an array of tensors takes a list, and each of its tensors also has a name such as InputTensors[0].
    A graph's tensors have the names of its inputs and outputs.
    """

    def __init__(
        self,
        device: "Device",
        desc: Operator | Network,
        flags: ExecutionFlags,
        slots: Mapping[str, Slot],
        constants: Mapping[str, Array],
        executable: Executable,
    ) -> None:
        self.device, self.desc, self.slots, self.executable = device, desc, slots, executable
        self.flags = flags
        self.overlap_rules = OverlapRules(desc, device.strict)
        self.unused_inputs = desc.unused_inputs if isinstance(desc, Network) else frozenset()
        self._run = self._taking_any_array(executable.run)
        self._constants = constants  # for pickling
        _operators[id(self)] = self

    def _taking_any_array(self, run: Callable[..., None]) -> Callable[..., None]:
        if any(isinstance(slot, Int4Slot) for slot in self.slots.values()):
            return taking_unpacked(run, sum(not slot.is_output for slot in self.slots.values()))
        return run

    @property
    def nbytes(self) -> int:
        """About how much memory it holds, on the host and its device: constants, tables and code.

        Memory that several operators share is divided equally among them.
        """
        operators = filter(None, (reference() for reference in _operators.valuerefs()))
        users = Counter(part for operator in operators for part in operator._shared())
        own = self.executable.nbytes - sum(self.executable.shared.values()) + footprint(self.desc)
        return own + sum(nbytes // users[part] for part, nbytes in self._shared().items())

    def _shared(self) -> dict[int, int]:
        """What the executable shares, and any constant that it does not read but a pickle needs."""
        constants = list(self._constants.values())
        if isinstance(self.desc, Network):
            edges = (edge for node in self.desc.nodes for edge in node.edges.values())
            constants += [edge.data for edge in edges if edge.data is not None]
        return {**self.executable.shared, **{id(array): array.nbytes for array in constants}}

    def constant_bytes(self) -> dict[str, bytes]:
        return {name: array.tobytes() for name, array in self._constants.items()}

    def __call__(self, tensors: Mapping[str, Any] | None = None, /, **named: Any) -> dict[str, Any]:
        """Dispatches once, and returns the outputs. One that is passed is written, and the others are allocated."""
        return self._call(self._run, tensors, named)

    def profile(self, tensors: Mapping[str, Any] | None = None, /, **named: Any) -> Profile:
        """Each kernel's time, and its share of the hardware's limit. It takes tensors as a call does.

        It dispatches many times, so a tensor that is updated in place is updated as often.
        """
        profiles: list[Profile] = []
        run = self._taking_any_array(lambda *arrays: profiles.append(self.executable.profile(*arrays)))
        self._call(run, tensors, named)
        return profiles[0]

    def _call(
        self, run: Callable[..., None], tensors: Mapping[str, Any] | None, named: dict[str, Any]
    ) -> dict[str, Any]:
        try:
            given = self._gather(tensors, named, allocating=True)
            taken = self._take(given)
            if on_device := [array for array in taken.values() if isinstance(array, DeviceArray)]:
                memory = on_device[0].memory
                with memory.ordered(on_device):
                    return self._dispatch(
                        run, given, taken, functools.partial(memory.to_kind_of, on_device[0]), on_device=True
                    )
            return self._dispatch(
                run, given, taken, converter_to_kind_of(next(iter(given.values()), None)), on_device=False
            )
        except ValidationError as error:
            raise error.within(self.desc.type_name) from None

    def _dispatch(
        self,
        run: Callable[..., None],
        given: Mapping[str, Any],
        taken: Mapping[str, Any],
        to_kind: Callable[[Any], Any],
        on_device: bool,
    ) -> dict[str, Any]:
        # An output in another layout is copied in too, since it may be a cache.
        arrays: dict[str, Any] = {
            name: slot.laid_out(taken[name]) if name in taken else slot.allocate(on_device)
            for name, slot in self.slots.items()
        }
        run(*arrays.values())
        results = {}
        for name, slot in self.slots.items():
            if slot.is_output:
                if name in taken and taken[name] is not arrays[name]:
                    taken[name][...] = arrays[name]
                mark_as_written(given.get(name))
                results[name] = given[name] if name in given else to_kind(arrays[name])
        return self._as_passed(results)

    def _as_passed(self, by_slot: Mapping[str, Any]) -> dict[str, Any]:
        return group_lists(by_slot) if self.desc.list_names() else dict(by_slot)

    def bind(self, tensors: Mapping[str, Any] | None = None, /, **named: Any) -> Callable[[], None]:
        """Checks every tensor once, and returns a function that dispatches on them and keeps them alive.

        Nothing is copied, so each dispatch sees what the arrays hold then. A PyTorch tensor that has moved or
        changed its form is checked and bound again.
        """
        try:
            given = self._gather(tensors, named, allocating=False)
        except ValidationError as error:
            raise error.within(self.desc.type_name) from None
        if movable := {name: value for name, value in given.items() if is_torch_tensor(value)}:
            written = [tensor for name, tensor in movable.items() if self.slots[name].is_output]
            return rebinding_when_moved(list(movable.values()), written, functools.partial(self._bind, given))
        return self._bind(given)

    def _bind(self, given: Mapping[str, Any]) -> Callable[[], None]:
        try:
            taken = self._take(given)
            for name, slot in self.slots.items():
                slot.require_laid_out(taken[name])
        except ValidationError as error:
            raise error.within(self.desc.type_name) from None
        return self.executable.bind(*(taken[name] for name in self.slots))

    def explain(self) -> str:
        """The kernels, their formulas, the scratch memory, and each slow path with its reason."""
        return f"{self.desc.type_name}\n{self.executable.explain()}"

    def __repr__(self) -> str:
        return f"<compiled {self.desc.type_name}({', '.join(self._as_passed(self.slots))})>"

    def _gather(self, tensors: Mapping[str, Any] | None, named: dict[str, Any], allocating: bool) -> dict[str, Any]:
        if tensors is not None and not isinstance(tensors, Mapping):
            why = f"Tensors are passed by name: {', '.join(self._as_passed(self.slots))}."
            raise ValidationError(
                "The positional argument", verb="is a", actual=type(tensors).__name__, expected="a mapping", why=why
            )
        if repeated := named.keys() & (tensors or {}).keys():
            raise ValidationError(min(repeated), verb="is bound", actual="twice", expected="one binding")
        merged = flatten_lists(self.desc, {**(tensors or {}), **named})
        given = {name: value for name, value in merged.items() if value is not None and name not in self.unused_inputs}
        if unknown := [name for name in given if name not in self.slots]:
            name = unknown[0]
            why = "It was given as a constant, so it is bound for good." if name in self.desc.tensors() else ""
            raise ValidationError(name, actual="no tensor to bind", expected="one of " + ", ".join(self.slots), why=why)
        for name, slot in self.slots.items():
            if name not in given and not (allocating and slot.is_output):
                raise ValidationError(name, actual="not bound", expected=f"an array of sizes {slot.tensor.Sizes}")
        return given

    def _take(self, given: Mapping[str, Any]) -> dict[str, HostOrDeviceArray]:
        taken = {name: self.slots[name].take(value) for name, value in given.items()}
        for name, array in taken.items():
            self.slots[name].require_aligned(array)
        self.overlap_rules.check(taken, {name: array for name, array in taken.items() if self.slots[name].is_output})
        return taken
