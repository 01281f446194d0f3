"""Where a stage starts, and which of the numbers there are symbols while it is recorded.

That choice follows from the model and the call alone, never from earlier calls, since it may change a result's bits.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

from anydml.core.layout import Sizes
from anydml.core.tensor import DType
from anydml.onnx.evaluation.elements import MAX_ELEMENTS, Elements
from anydml.onnx.evaluation.tensor import Tensor, constant
from anydml.onnx.model.structure import GraphBody

# For each number, None if it is fixed. Free numbers with the same label and value are one symbol.
Labels: TypeAlias = tuple[Hashable, ...]

ALWAYS_PLAIN = (-1, 0, 1)  # Nearly every operator treats these apart.
MAX_COMPARED_BYTES = 4096  # A larger known value is told from others by its identity.


class RuntimeArray(NamedTuple):
    """A tensor that is one of the run's arrays, unless it is empty."""

    number: int
    shape: Sizes
    dtype: DType
    labels: Labels


class ShapeValue(NamedTuple):
    """A small tensor of known numbers, of which some are free."""

    elements: Elements
    shape: Sizes
    dtype: DType
    labels: Labels


LiveValue: TypeAlias = "RuntimeArray | ShapeValue | Tensor | list[LiveValue] | None"  # A `Tensor` here is known.


@dataclass(frozen=True)
class Cut:
    """Where a stage starts: at a node, with the values that it and the later ones read."""

    body: GraphBody
    position: int
    values: Mapping[str, LiveValue]
    array_count: int
    keeps_results_on_gpu: bool
    depth: int  # the nesting of the routine that the body belongs to
    decisions: tuple[ShapeValue | Tensor, ...] = ()  # the values that the node has asked for so far

    def after_decision(self, decided: Any) -> "Cut":
        """A few integers are probably sizes, so they are free."""
        decision: ShapeValue | Tensor = constant(decided.copy())
        if decided.dtype.kind == "i" and decided.size <= MAX_ELEMENTS:
            labels = tuple(("decision", len(self.decisions), number) for number in range(decided.size))
            decision = ShapeValue(tuple(decided.ravel().tolist()), decided.shape, decided.dtype, labels)
        return replace(self, decisions=(*self.decisions, decision))


def live_arguments(
    arguments: Sequence[Any], first_number: int, labels: Sequence[Labels | None] = ()
) -> list[LiveValue]:
    """Describes arguments as live values, whose arrays are numbered in order from `first_number`.

    Every size of an argument without labels is free.
    """
    numbers = iter(range(first_number, 2**63))

    def saved(value: Any, given: Labels | None) -> LiveValue:
        if isinstance(value, list):
            return [saved(item, None) for item in value]
        if value is None:
            return None
        number = next(numbers)
        if given is None or len(given) != len(value.shape):
            given = tuple(("array", number, axis) for axis in range(len(value.shape)))
        return RuntimeArray(number, value.shape, value.dtype, given)

    return [saved(value, labels[index] if index < len(labels) else None) for index, value in enumerate(arguments)]


class _FreeNumber(NamedTuple):
    position: int


def family_of(cut: Cut) -> tuple[Hashable, list[int]]:
    """A key that is equal for cuts which differ only in their free numbers, and those numbers."""
    positions: dict[tuple[Hashable, Any], int] = {}

    def hole(label: Hashable, number: Any) -> _FreeNumber:
        return _FreeNumber(positions.setdefault((label, number), len(positions)))

    form = _with_free_numbers(cut, hole)
    values = tuple((name, _key(value)) for name, value in form.values.items())
    start = cut.body, cut.position, cut.array_count, cut.keeps_results_on_gpu, cut.depth
    return (start, values, tuple(map(_key, form.decisions))), [number for _, number in positions]


def with_numbers(cut: Cut, numbers: Sequence[int]) -> Cut:
    """The cut with other free numbers, in the order of `family_of`."""
    positions: dict[tuple[Hashable, Any], int] = {}
    return _with_free_numbers(cut, lambda *key: numbers[positions.setdefault(key, len(positions))])


def _with_free_numbers(cut: Cut, new: Callable[[Hashable, Any], Any]) -> Cut:
    def replaced(numbers: Sequence[Any], labels: Labels) -> tuple[Any, ...]:
        pairs = zip(numbers, labels, strict=True)
        return tuple(
            number if label is None or number in ALWAYS_PLAIN else new(label, number) for number, label in pairs
        )

    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return [changed(item) for item in value]
        if isinstance(value, RuntimeArray):
            return value._replace(shape=replaced(value.shape, value.labels))
        if isinstance(value, ShapeValue):
            return value._replace(elements=replaced(value.elements, value.labels))
        return value

    values = {name: changed(value) for name, value in cut.values.items()}
    return replace(cut, values=values, decisions=tuple(map(changed, cut.decisions)))


def _key(value: LiveValue) -> Hashable:
    if isinstance(value, list):
        return "sequence", *map(_key, value)
    if isinstance(value, ShapeValue):  # A repr tells 0.0 from -0.0, and takes NaN as itself.
        return repr(value.elements), value.shape, value.dtype, value.labels
    if isinstance(value, Tensor) and (array := value.read()).nbytes <= MAX_COMPARED_BYTES:
        return array.tobytes(), array.shape, array.strides, array.dtype
    return value
