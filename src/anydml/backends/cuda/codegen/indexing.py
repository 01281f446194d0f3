"""Arithmetic on indices, as text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.division import Divisors
from anydml.ir.coalesce import coalesce_from
from anydml.ir.view import View


def power_of_two(size: int) -> int:
    """The least power of two that is at least `size`. Each side of a Triton tile must be a power of two."""
    return 1 << (size - 1).bit_length()


def total(*terms: str) -> str:
    """The sum of `terms`, leaving out zeros."""
    return " + ".join(term for term in terms if term != "0") or "0"


def as_tree(terms: Sequence[str], join: Callable[[str, str], str]) -> str:
    """Combines `terms` as a balanced tree, which keeps the dependency chain short."""
    half = len(terms) // 2
    return join(as_tree(terms[:half], join), as_tree(terms[half:], join)) if half else terms[0]


def scaled(index: str, stride: str | int) -> str:
    return {"0": "0", "1": index}.get(str(stride), f"{index} * {stride}")


def every(*masks: str | None) -> str | None:
    """The conjunction of the masks that are given, or None if there are none."""
    return " & ".join(f"({mask})" for mask in masks if mask) or None


def flat_offset(k: Builder, view: View, axes: Sequence[int], index: str, has_vectors: bool = True) -> str:
    """The offset of element `index`, counting through `axes` as if they were one axis.

    Axes that are contiguous in memory are merged, so that Triton sees segments that it can load as vectors. Without
    `has_vectors`, vectors lie along other axes only, and the code knows no factor of the sizes.
    """
    view = merged(view, axes)
    segment = vector_along(k, view) if has_vectors else 1
    aligned = alignment(k, view)
    return merged_offset(view, index, lambda size: k.integer(size, segment), lambda stride: k.integer(stride, aligned))


def vector_along(k: Builder, view: View) -> int:
    """The longest vector that fits the innermost segments of a merged view. It may be a broadcast of one element."""
    if view.strides[-1] not in (0, 1):
        return 1
    return k.vector_within(*view.sizes[1:][-1:])


def alignment(k: Builder, view: View) -> int:
    """The longest vector to which a merged view's strides keep its segments aligned."""
    if view.strides[-1] != 1:
        return k.vector_within(*view.strides)
    return k.vector_within(vector_along(k, view), *view.strides[:-1])


def offset_by_reciprocals(
    divisors: Divisors, view: View, index: str, segment: int, as_stride: Callable[[int], str]
) -> str:
    """As `merged_offset`, for kernels that divide too often to afford a division by a run-time number."""
    terms = []
    for axis in reversed(range(len(view.sizes))):
        if not any(view.strides[: axis + 1]):
            break
        index, digit = divisors.of(view.sizes[axis], segment).divide(index) if axis else ("0", index)
        terms.append(scaled(digit, as_stride(view.strides[axis])))
        segment = 1
    return total(*terms)


def row_offset(k: Builder, view: View, row: str) -> str:
    """The offset of a row, counting through all axes but the last.

    In batch-major order a stride depends on the sequence's length, so strides are run-time arguments.
    """
    rows = merged(view, range(len(view.sizes) - 1))
    as_stride = k.integer if len(rows.sizes) == 1 else lambda stride: k.stride(stride, *rows.strides)
    return merged_offset(rows, row, k.integer, as_stride)


def merged(view: View, axes: Sequence[int]) -> View:
    return coalesce_from(view.pick_axes(axes), 0)


def merged_offset(view: View, index: str, as_size: Callable[[int], str], as_stride: Callable[[int], str]) -> str:
    """The offset of element `index`, counting through all the axes of a merged view."""
    terms = []
    inside = 1
    for axis in reversed(range(len(view.sizes))):
        if view.strides[axis]:
            digit = index if inside == 1 else f"{index} // {as_size(inside)}"
            digit = f"{digit} % {as_size(view.sizes[axis])}" if axis else digit
            terms.append(scaled(digit, as_stride(view.strides[axis])))
        inside *= view.sizes[axis]
    return total(*terms)


@dataclass(frozen=True)
class Access:
    """A view inside a kernel. Indices are numbers, scalars or tensors, and a result has their broadcast shape."""

    k: Builder
    pointer: str
    view: View

    def address(self, *indices: str | int, as_stride: Callable[[int], str] | None = None) -> str:
        as_stride = as_stride or self.k.integer
        terms = (f"({i}) * {as_stride(stride)}" for i, stride in zip(indices, self.view.strides, strict=True) if i)
        return f"{self.pointer} + ({total(*terms)})"

    def load(self, *indices: str | int, mask: str | None = None) -> str:
        return self.k.load(self.address(*indices), self.view.dtype, mask)

    def store(self, value: str, *indices: str | int, mask: str | None = None) -> None:
        self.k.store(self.address(*indices), value, mask)
