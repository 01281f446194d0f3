"""What a back end is. The layers above know back ends only through these protocols."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from anydml.backends.profile import Profile
from anydml.core.arrays import Array
from anydml.ir.plan import AnyStep, Plan
from anydml.ir.program import Primitive
from anydml.ir.view import Buffer


class Executable(Protocol):
    """A loaded plan. It trusts its arrays: each starts at its buffer's first byte and has been checked.

    They are NumPy arrays, or else lie in the memory of the back end's own device.
    """

    @property
    def nbytes(self) -> int:
        """About how much memory it holds, on the host and its device. Scratch is only borrowed for each dispatch."""

    def run(self, *arrays: Any) -> None:
        """Dispatches once. Several threads may call this at a time."""

    def bind(self, *arrays: Any) -> Callable[[], None]:
        """A function that dispatches on these arrays, and keeps them alive."""

    def profile(self, *arrays: Any) -> Profile:
        """Dispatches many times on arrays as `run` takes them, and times each step in its place in the plan."""

    def explain(self) -> str: ...


class Backend(Protocol[AnyStep]):
    def select(self, primitives: Sequence[Primitive]) -> list[AnyStep]:
        """Chooses the steps that carry out the primitives."""

    def load(self, plan: Plan[AnyStep], constants: Mapping[Buffer, Array]) -> Executable:
        """Compiles the steps, and runs the setup. The `constants` are the caller's, and lent for the setup only."""
