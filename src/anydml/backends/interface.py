"""What a back end is. The layers above know back ends only through these protocols."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, runtime_checkable

from anydml.backends.device_memory import DeviceMemory
from anydml.backends.profile import Profile
from anydml.core.arrays import Array
from anydml.core.progress import tracked
from anydml.ir.plan import AnyStep, Plan
from anydml.ir.program import Primitive


class NativeEntry(NamedTuple):
    """How C code dispatches an executable that is alive: copy the frame, fill in the addresses, call the function."""

    function: int
    frame: Array
    first_address: int  # the index of the first argument's word. The other arguments follow, and then the scratch
    scratch_bytes: int
    scratch_alignment: int


class Runnable(Protocol):
    """A loaded plan. It trusts its arrays: each starts at its buffer's first byte and has been checked.

    They are NumPy arrays, or else lie in the memory of the back end's own device.
    """

    @property
    def nbytes(self) -> int:
        """About how much memory it holds, on the host and its device. Scratch is only borrowed for each dispatch."""

    @property
    def shared(self) -> Mapping[int, int]:
        """The parts of `nbytes` that other executables may hold too: the bytes of each, by its identity."""

    def run(self, *arrays: Any) -> None:
        """Dispatches once. Several threads may call this at a time."""

    def run_at(self, addresses: Sequence[int]) -> None:
        """Dispatches once on the device's own memory, which the caller keeps alive until the work has ended."""


class Executable(Runnable, Protocol):
    """A loaded plan that still knows its steps."""

    def native_entry(self) -> NativeEntry | None:
        """None where a dispatch needs Python."""

    def bind(self, *arrays: Any) -> Callable[[], None]:
        """A function that dispatches on these arrays, and keeps them alive."""

    def profile(self, *arrays: Any) -> Profile:
        """Dispatches many times on arrays as `run` takes them, and times each step where it stands in the plan."""

    def explain(self) -> str: ...


class Backend(Protocol[AnyStep]):
    @property
    def description(self) -> str:
        """The hardware, for `anydml devices`."""

    @property
    def memory(self) -> DeviceMemory | None:
        """None for a back end that works in host memory."""

    @property
    def threads(self) -> int:
        """The most host threads that a dispatch uses."""

    @property
    def optimizes_graphs(self) -> bool:
        """Whether a graph's nodes are fused, folded and laid out before kernels are chosen."""

    @property
    def has_winograd(self) -> bool:
        """Whether it may use Winograd's method, and so must be told which filters are dense."""

    def compiling(self) -> AbstractContextManager[object]:
        """The context in which a whole compilation runs."""

    def group(self, primitives: Sequence[Primitive]) -> Sequence[Any]:
        """Divides the primitives into the smallest groups whose steps can be chosen without a look at the others."""

    def select(self, group: Any) -> list[AnyStep]:
        """Chooses the steps that carry out one group. They depend on nothing but the group and the back end."""

    def load(self, plan: Plan[AnyStep]) -> Executable:
        """Compiles the steps, and runs the setup."""


class Encoded(Protocol):
    def load(self) -> Runnable: ...


@runtime_checkable
class Encoder(Protocol):
    """A back end that can load a plan in two halves, of which the first is pure and so may be recorded."""

    def encode(self, plan: Plan[Any]) -> Encoded:
        """For a plan with no constants and no setup."""


def select_all(backend: Backend[AnyStep], primitives: Sequence[Primitive]) -> list[AnyStep]:
    groups = tracked(backend.group(primitives), "choosing kernels")
    return [step for group in groups for step in backend.select(group)]
