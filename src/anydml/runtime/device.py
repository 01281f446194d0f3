"""Devices, which compile descriptions."""

from collections.abc import Mapping
from typing import Any

from anydml.backends import devices
from anydml.backends.interface import Executable
from anydml.binding.slots import Slot, slots_of
from anydml.compiler import compile_program
from anydml.core import progress
from anydml.core.arrays import Array
from anydml.core.constants import shared_constant
from anydml.core.enums import ExecutionFlags, to_member
from anydml.core.exceptions import ValidationError
from anydml.core.stored import Stored
from anydml.core.tensor import byte_extent
from anydml.core.user_warnings import warn_user
from anydml.core.values import to_bool, to_unsigned
from anydml.graphs.builder import Graph
from anydml.graphs.compiling import compile_network
from anydml.graphs.expression import Expression
from anydml.graphs.network import Network, naming
from anydml.runtime.compiled_operator import CompiledOperator
from anydml.schema.operator import Operator
from anydml.schema.tensor_lists import flatten_lists
from anydml.schema.validation import validate

MAX_THREADS = 1024


class Device(Stored):
    """Where operators run: "cpu" in native kernels, "cuda" on an NVIDIA GPU, or "reference" in float64, rounded once.

    "cuda:1" names a GPU by number, and "cuda" is the one that is current in PyTorch when the device is made.
    `threads` limits the CPU's threads, and None means all that the process may use. With `strict`, everything that
    DirectML documents as refused is refused; without, whatever is well defined runs.
    """

    def __init__(self, name: str = "cpu", *, threads: int | None = None, strict: bool = False) -> None:
        devices.require_device_name(name)
        if threads is not None and not 1 <= (threads := to_unsigned(threads, "threads")) <= MAX_THREADS:
            raise ValidationError("threads", actual=threads, expected=f"1 to {MAX_THREADS}, or None")
        self._name, self._thread_limit, self._strict = name, threads, to_bool(strict, "strict")
        # The front ends use these two. They are not for users.
        self.backend = devices.open_backend(name, threads)
        self.memory = self.backend.memory

    @property
    def name(self) -> str:
        return self._name

    @property
    def threads(self) -> int:
        return self.backend.threads

    @property
    def thread_limit(self) -> int | None:
        """The `threads` argument as it was given."""
        return self._thread_limit

    @property
    def strict(self) -> bool:
        return self._strict

    def __repr__(self) -> str:
        return f"Device({self.name!r}, threads={self.threads}, strict={self.strict})"

    def compile(
        self,
        desc: Operator | Graph | Network,
        *,
        outputs: Mapping[str, Expression] | None = None,
        constants: Mapping[str, Any] | None = None,
        flags: ExecutionFlags | str = ExecutionFlags.NONE,
    ) -> CompiledOperator:
        """Checks and compiles a description, or a graph as far as it leads to the named `outputs`.

        `constants` are inputs that are copied now, and not bound again. Of the flags, only
        ALLOW_HALF_PRECISION_COMPUTATION has an effect: a GPU may then round the state of a float16 recurrence.
        """
        flags = to_member(ExecutionFlags, flags, "flags")
        compiled = desc if outputs is None and isinstance(desc, Operator | Network) else _network_of(desc, outputs)
        built = self._build(compiled, {} if constants is None else constants, flags)
        return CompiledOperator(self, compiled, flags, *built)

    def _build(
        self, desc: Operator | Network, constants: Mapping[str, Any], flags: ExecutionFlags
    ) -> tuple[dict[str, Slot], dict[str, Array], Executable]:
        if isinstance(desc, Operator):
            validate(desc, self.strict)
        else:
            self.check_nodes(desc)
        slots = slots_of(desc, self.strict, self.memory)
        try:
            fixed = self._take_constants(desc, slots, constants)
            with self.backend.compiling(), progress.shown(f"Compiling {desc.type_name}"):
                if isinstance(desc, Network):
                    executable = compile_network(desc, fixed, self.backend, self.backend.optimizes_graphs, flags)
                else:
                    executable = compile_program(desc.program().permitted(flags), fixed, self.backend)
        except ValidationError as error:
            raise error if error.label else error.within(desc.type_name) from None
        if isinstance(desc, Operator):
            for warning in desc.warnings():
                warn_user(warning)
        return {name: slot for name, slot in slots.items() if name not in fixed}, fixed, executable

    def check_nodes(self, network: Network) -> None:
        """For anydml's own use: applies a strict device's rules. The others were checked as each node was added."""
        for node in network.nodes if self.strict else ():
            with naming(node.desc.type_name, node.label):
                validate(node.desc, strict=True)

    def _take_constants(
        self, desc: Operator | Network, slots: Mapping[str, Slot], constants: Mapping[str, Any]
    ) -> dict[str, Array]:
        if not isinstance(constants, Mapping):
            raise ValidationError(
                "constants", verb="is a", actual=type(constants).__name__, expected="a mapping from names to arrays"
            )
        unused = desc.unused_inputs if isinstance(desc, Network) else ()
        constants = {name: value for name, value in flatten_lists(desc, constants).items() if name not in unused}
        inputs = {name: slot for name, slot in slots.items() if not slot.is_output}
        if unknown := [name for name in constants if name not in inputs]:
            raise ValidationError(
                unknown[0], actual="no input to hold constant", expected="one of " + ", ".join(inputs)
            )
        for name, slot in inputs.items():
            if slot.requirements.must_be_constant and name not in constants:
                raise ValidationError(
                    name, actual="not among the constants", expected="it there", why="It is OWNED_BY_DML."
                )
            if name in constants and not slot.requirements.may_be_constant:
                why = "DirectML keeps only the inputs that it owns."
                raise ValidationError(f"{name}.Flags", actual="NONE", expected="OWNED_BY_DML for a constant", why=why)
        return {
            name: shared_constant(inputs[name].take_constant(value), byte_extent(inputs[name].tensor))
            for name, value in constants.items()
        }


def _network_of(graph: object, outputs: Mapping[str, Expression] | None) -> Network:
    if isinstance(graph, Operator):
        why = "A description has its outputs among its fields."
        raise ValidationError(
            "outputs", actual="given", expected="it only with a graph", why=why, operator=graph.type_name
        )
    if not isinstance(graph, Graph):
        raise ValidationError(
            "desc", verb="is a", actual=type(graph).__name__, expected="a description from anydml.ops, or a Graph"
        )
    return graph.network(outputs)
