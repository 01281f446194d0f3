"""Prefetches each step's inputs for the persistent kernel, since a read of global memory lasts several steps."""

from collections.abc import Sequence

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.instructions import prefetch
from anydml.backends.cuda.codegen.shared_memory import SharedMemory
from anydml.backends.cuda.recurrence.cell_access import CellAccess
from anydml.backends.cuda.recurrence.layer import GpuLayer
from anydml.backends.cuda.recurrence.partition import Partition, Scope
from anydml.core.layout import ceil_div
from anydml.ir.expr import FLOAT32

STEPS_AHEAD = 4  # a power of two
RING_WORDS = 6144  # half of the shared memory that a kernel can declare

ElementIndex = tuple[str, str, str]  # an element's row, unit and mask


class PrefetchPipeline:
    """Prefetches into the L2 cache. That is enough for steps whose exchange waits on the L2 cache anyway."""

    def __init__(self, k: Builder, access: CellAccess, steps_ahead: int) -> None:
        self._k, self._access, self._ahead = k, access, steps_ahead

    def _addresses(self, step: str, elements: Sequence[ElementIndex]) -> list[tuple[str, str]]:
        time = self._access.time(f"tl.minimum({step}, {self._access.steps} - 1)")
        return [
            (address, mask) for row, unit, mask in elements for address in self._access.input_addresses(time, row, unit)
        ]

    def start(self, step: str, elements: Sequence[ElementIndex]) -> None:
        """Fills the pipeline, before the first step and before a step that is retried."""

    def take(self, step: str, elements: Sequence[ElementIndex]) -> list[list[str]]:
        """The step's inputs, by element and by gate."""
        time = self._access.time(step)
        return [self._access.load_inputs(time, *element) for element in elements]

    def prefetch_ahead(self, step: str, elements: Sequence[ElementIndex]) -> None:
        """Requests a later step's inputs, once those of `step` are taken."""
        for address, mask in self._addresses(f"{step} + {self._ahead}", elements):
            prefetch(self._k, address, mask)


class SharedRingPipeline(PrefetchPipeline):
    """Copies into a ring buffer in shared memory with `cp.async`, for steps shorter than a read of the L2 cache."""

    def __init__(self, k: Builder, access: CellAccess, step_size: int) -> None:
        super().__init__(k, access, STEPS_AHEAD)
        self._step_size = step_size
        self._ring = SharedMemory(k, FLOAT32, STEPS_AHEAD * self._step_size)

    def start(self, step: str, elements: Sequence[ElementIndex]) -> None:
        self._ring.await_copies(0)
        for before in range(STEPS_AHEAD, 0, -1):
            self.prefetch_ahead(f"({step} - {before})", elements)

    def _slot(self, step: str) -> str:
        return self._ring.locate(f"({step} & {STEPS_AHEAD - 1}) * {self._step_size} + {self._k.lanes(self._k.threads)}")

    def take(self, step: str, elements: Sequence[ElementIndex]) -> list[list[str]]:
        slot = self._slot(step)
        values = [self._ring.load(slot, offset)[0] for offset in range(0, self._step_size, self._k.threads)]
        return _by_element(values, elements)

    def prefetch_ahead(self, step: str, elements: Sequence[ElementIndex]) -> None:
        slot = self._slot(step)
        for number, (address, mask) in enumerate(self._addresses(f"{step} + {self._ahead}", elements)):
            self._ring.start_copy(slot, number * self._k.threads, address, mask)
        self._ring.await_copies(STEPS_AHEAD - 1)


class RegisterPipeline(PrefetchPipeline):
    """Prefetches into the L2 cache, and loads from there into registers one step ahead."""

    def start(self, step: str, elements: Sequence[ElementIndex]) -> None:
        self._next = [
            self._k.let("next", f"tl.load({address}, {mask}, 0)") for address, mask in self._addresses(step, elements)
        ]

    def take(self, step: str, elements: Sequence[ElementIndex]) -> list[list[str]]:
        return _by_element([self._k.let("input", f"{value}.to(tl.float32)") for value in self._next], elements)

    def prefetch_ahead(self, step: str, elements: Sequence[ElementIndex]) -> None:
        for value, (address, mask) in zip(self._next, self._addresses(f"{step} + 1", elements), strict=True):
            self._k.line(f"{value} = tl.load({address}, {mask}, 0)")
        super().prefetch_ahead(step, elements)


def _by_element(values: list[str], elements: Sequence[ElementIndex]) -> list[list[str]]:
    gates = len(values) // len(elements)
    return [values[first : first + gates] for first in range(0, len(values), gates)]


def choose_pipeline(
    k: Builder, access: CellAccess, layer: GpuLayer, partition: Partition, elements: Sequence[ElementIndex]
) -> PrefetchPipeline:
    """Half precision needs the register pipeline: the ring copies whole words, and widening a plain load stalls."""
    inputs = layer.cells[0].inputs
    is_single_cta = partition.scope is Scope.CTA
    words = len(elements) * sum(view.sizes[2] for view in inputs) * k.threads
    is_half = any(view.dtype != FLOAT32 for view in inputs)
    if is_single_cta and not is_half and STEPS_AHEAD * words <= RING_WORDS:
        return SharedRingPipeline(k, access, words)
    if is_single_cta or (is_half and partition.tiles_per_replica == 1):
        return RegisterPipeline(k, access, STEPS_AHEAD)
    return PrefetchPipeline(k, access, ceil_div(STEPS_AHEAD, partition.tiles_per_replica))
