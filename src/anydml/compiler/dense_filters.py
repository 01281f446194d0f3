"""Tells ordinary learnt 3 x 3 filters from pruned and hand-made ones.

Winograd's method mixes the pixels of a window before it multiplies them. A weight of zero would then no longer hide a
large pixel, whose rounding error would swamp the other terms.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from anydml.backends.interface import Backend, select_all
from anydml.compiler.memory import make_plan
from anydml.compiler.simplify import without_dead_code
from anydml.core.arrays import Array, flat_bytes
from anydml.core.layout import packed_strides
from anydml.ir.convolution import Convolution
from anydml.ir.loop import copy_loop
from anydml.ir.plan import AnyStep
from anydml.ir.program import Primitive
from anydml.ir.view import Buffer, Role, View

# A large learnt filter has a few zeros by chance, as when it was once stored in float16: about one in a million.
WEIGHTS_PER_STRAY_ZERO = 100_000


def with_dense_filters_marked(
    primitives: Sequence[Primitive], constants: Mapping[Buffer, Array], backend: Backend[AnyStep]
) -> list[Primitive]:
    candidates = {
        position: primitive
        for position, primitive in enumerate(primitives)
        if isinstance(primitive, Convolution) and _is_candidate(primitive)
    }
    filters = list(dict.fromkeys(convolution.weights for convolution in candidates.values()))
    values = {view: _read(view, constants[view.buffer]) for view in filters if view.buffer in constants}
    values |= _computed([view for view in filters if view not in values], primitives, constants, backend)
    marked = {position: replace(c, has_dense_filter=_is_dense(values[c.weights])) for position, c in candidates.items()}
    return [marked.get(position, primitive) for position, primitive in enumerate(primitives)]


def _is_candidate(convolution: Convolution) -> bool:
    groups, _, _, *taps = convolution.weights.sizes
    return groups == 1 and taps == [3, 3] and not (convolution.is_integral or convolution.has_non_constant_weights)


def _is_dense(weights: Array) -> bool:
    """Whether there are next to no zeros. An all-zero window does not count, since its transform is zero too."""
    is_zero = weights == 0
    if not (zeros := np.count_nonzero(is_zero)):
        return True
    zeros -= 9 * np.count_nonzero(is_zero.all((-2, -1)))
    return bool(zeros * WEIGHTS_PER_STRAY_ZERO <= weights.size)


def _read(view: View, array: Array) -> Array:
    size = view.dtype.itemsize
    memory = flat_bytes(array, view.buffer.nbytes)
    return np.ndarray(view.sizes, view.dtype, memory, view.offset * size, [stride * size for stride in view.strides])


def _computed(
    views: Sequence[View], primitives: Sequence[Primitive], constants: Mapping[Buffer, Array], backend: Backend[AnyStep]
) -> dict[View, Array]:
    """Computes the filters that a graph derives from its constants, as by a cast or a mask."""
    if not views:
        return {}
    values = {view: np.empty(view.sizes, view.dtype) for view in views}
    outputs = tuple(Buffer("filter", Role.OUTPUT, array.nbytes) for array in values.values())
    copies = [
        copy_loop(view, View(output, view.dtype, view.sizes, packed_strides(view.sizes)))
        for view, output in zip(views, outputs, strict=True)
    ]
    internal = [primitive for primitive in primitives if all(view.buffer.is_internal for view in primitive.writes)]
    steps = select_all(backend, without_dead_code([*internal, *copies]))
    backend.load(make_plan(steps, outputs, constants)).run(*values.values())
    return values
