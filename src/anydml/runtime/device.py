"""Devices, which compile descriptions."""

import contextlib
import functools
import re
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from anydml.backends.cuda import discovery
from anydml.compiler import compile_program
from anydml.core import progress
from anydml.core.enums import ExecutionFlags, TensorFlags, to_member
from anydml.core.errors import ValidationError
from anydml.core.values import to_bool, to_unsigned
from anydml.graphs.compiling import compile_network
from anydml.graphs.network import Network, naming
from anydml.ir.plan import Array, Backend, Executable
from anydml.ops.operator import Operator
from anydml.ops.validation import validate
from anydml.runtime.binding import Slot, slots_of
from anydml.runtime.compiled import CompiledOperator
from anydml.runtime.lists import without_lists

if TYPE_CHECKING:
    from anydml.backends.cuda.card import Card
    from anydml.runtime.expression import Expression
    from anydml.runtime.graph import Graph

HOST_DEVICES = ("cpu", "reference")
GPU_NAME = re.compile(r"cuda(?::(0|[1-9][0-9]{0,8}))?")
MAX_THREADS = 1024


class Device:
    """Where operators run: "cpu" in native kernels, "cuda" on an NVIDIA GPU, or "reference" in float64, rounded once.

    "cuda:1" names a GPU by number, and "cuda" is the one that is current in PyTorch when the device is made.
    `threads` limits the CPU's threads, and None means all that the process may use. With `strict`, everything that
    DirectML documents as refused is refused; without, whatever is well defined runs.
    """

    def __init__(self, name: str = "cpu", *, threads: int | None = None, strict: bool = False) -> None:
        gpu = GPU_NAME.fullmatch(name) if isinstance(name, str) else None
        if not gpu and name not in HOST_DEVICES:
            raise ValidationError(None, "The device", repr(name), "'cpu', 'reference', 'cuda' or one such as 'cuda:1'")
        if threads is not None and not 1 <= (threads := to_unsigned(threads, "threads")) <= MAX_THREADS:
            raise ValidationError(None, "threads", threads, f"1 to {MAX_THREADS}, or None")
        self._name, self._thread_limit, self._strict = name, threads, to_bool(strict, "strict")
        self._backend: Backend[Any]
        self._card: Card | None = None
        # Each back end is imported only when asked for, which keeps `import anydml` quick.
        if name == "cpu":
            from anydml.backends.cpu import CpuBackend

            self._backend = cpu = CpuBackend(threads)
            self._threads = cpu.threads
        elif gpu:
            self._card = discovery.open_card(int(gpu[1]) if gpu[1] else None)
            from anydml.backends.cuda.backend import CudaBackend

            self._backend, self._threads = CudaBackend(self._card), 1
        else:
            from anydml.backends.reference import ReferenceBackend

            self._backend, self._threads = ReferenceBackend(), 1

    @property
    def name(self) -> str:
        return self._name

    @property
    def threads(self) -> int:
        return self._threads

    @property
    def strict(self) -> bool:
        return self._strict

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Device, self._name, threads=self._thread_limit, strict=self._strict), ()

    def __repr__(self) -> str:
        return f"Device({self.name!r}, threads={self.threads}, strict={self.strict})"

    def compile(
        self,
        desc: "Operator | Graph",
        *,
        outputs: "Mapping[str, Expression] | None" = None,
        constants: Mapping[str, Any] | None = None,
        flags: ExecutionFlags | str = ExecutionFlags.NONE,
    ) -> CompiledOperator:
        """Checks and compiles a description, or a graph as far as it leads to the named `outputs`.

        `constants` are inputs that are copied now, and not bound again. The flags only grant permissions, and no
        device needs one.
        """
        to_member(ExecutionFlags, flags, "flags")
        compiled = desc if outputs is None and isinstance(desc, Operator) else _network_of(desc, outputs)
        return CompiledOperator(self, compiled, *self._build(compiled, {} if constants is None else constants))

    def _build(
        self, desc: Operator | Network, constants: Mapping[str, Any], frames_to_user: int = 2
    ) -> tuple[dict[str, Slot], dict[str, Array], Executable]:
        """A warning points at the user's call, which is `frames_to_user` frames above this one."""
        if isinstance(desc, Operator):
            validate(desc, self.strict)
        elif self.strict:  # the other rules were checked as each node was added
            for node in desc.nodes:
                with naming(node.desc.type_name, node.label):
                    validate(node.desc, strict=True)
        slots = slots_of(desc, self.strict, self._card)
        try:
            fixed = self._take_constants(desc, slots, constants)
            on_card = self._card.compiling() if self._card else contextlib.nullcontext()
            with on_card, progress.shown(f"Compiling {desc.type_name}"):
                if isinstance(desc, Network):
                    executable = compile_network(desc, fixed, self._backend, optimise=self.name != "reference")
                else:
                    executable = compile_program(desc.program(), fixed, self._backend)
        except ValidationError as error:
            raise error if error.label else error.within(desc.type_name) from None
        for advice in desc.advice() if isinstance(desc, Operator) else ():
            warnings.warn(advice, stacklevel=1 + frames_to_user)
        return {name: slot for name, slot in slots.items() if name not in fixed}, fixed, executable

    def _take_constants(
        self, desc: Operator | Network, slots: Mapping[str, Slot], constants: Mapping[str, Any]
    ) -> dict[str, Array]:
        if not isinstance(constants, Mapping):
            raise ValidationError(None, "constants", type(constants).__name__, "a mapping from names to arrays", "is a")
        unused = desc.unused_inputs if isinstance(desc, Network) else ()
        constants = {name: value for name, value in without_lists(desc, constants).items() if name not in unused}
        inputs = {name: slot for name, slot in slots.items() if not slot.is_output}
        for name in (name for name in constants if name not in inputs):
            raise ValidationError(None, name, "no input to hold constant", "one of " + ", ".join(inputs))
        for name, slot in inputs.items():
            owned = TensorFlags.OWNED_BY_DML in slot.tensor.Flags
            if owned and name not in constants:
                raise ValidationError(None, name, "not among the constants", "it there", why="It is OWNED_BY_DML.")
            if self.strict and name in constants and not owned:
                why = "DirectML keeps only the inputs that it owns."
                raise ValidationError(None, f"{name}.Flags", "NONE", "OWNED_BY_DML for a constant", why=why)
        return {name: inputs[name].take_constant(value) for name, value in constants.items()}


def _network_of(graph: object, outputs: "Mapping[str, Expression] | None") -> Network:
    from anydml.runtime.graph import Graph  # which imports the functions, and they a device

    if isinstance(graph, Operator):
        why = "A description has its outputs among its fields."
        raise ValidationError(graph.type_name, "outputs", "given", "it only with a graph", why=why)
    if not isinstance(graph, Graph):
        raise ValidationError(None, "desc", type(graph).__name__, "a description from anydml.ops, or a Graph", "is a")
    return graph._network(outputs)
