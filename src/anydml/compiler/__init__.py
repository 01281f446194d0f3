"""From a lowered program to a loaded plan: the passes that every back end shares."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from anydml.backends.interface import Backend, Executable, select_all
from anydml.compiler.constant_folding import fold_constants
from anydml.compiler.copy_elision import elide_copies
from anydml.compiler.copy_propagation import propagate_copies, with_copies_split
from anydml.compiler.dense_filters import with_dense_filters_marked
from anydml.compiler.fusion import fuse
from anydml.compiler.memory import make_plan
from anydml.compiler.sibling_fusion import fuse_siblings
from anydml.compiler.simplify import simplify, without_dead_code
from anydml.core.arrays import Array
from anydml.core.constants import shared_constant
from anydml.ir.convolution import Convolution
from anydml.ir.matmul import Matmul
from anydml.ir.plan import AnyStep, changing_buffers
from anydml.ir.program import Primitive, Program
from anydml.ir.recurrent import Recurrent
from anydml.ir.verify import verify
from anydml.ir.view import Buffer
from anydml.symbolic import opaque_result

_shared = opaque_result(shared_constant)  # A constant may be made from symbols.


class Optimized(NamedTuple):
    """A program after the passes, ready for a back end to choose its kernels."""

    primitives: Sequence[Primitive]
    arguments: tuple[Buffer, ...]  # what each dispatch binds: the program's tensors in order, less the constants
    constants: dict[Buffer, Array]


def compile_program(
    program: Program, constants: Mapping[str, Array], backend: Backend[AnyStep], *, fusing: bool = False
) -> Executable:
    primitives, arguments, all_constants = optimize_program(program, constants, backend, fusing=fusing)
    return backend.load(make_plan(select_all(backend, primitives), arguments, all_constants))


def optimize_program(
    program: Program, constants: Mapping[str, Array], backend: Backend[AnyStep], *, fusing: bool = False
) -> Optimized:
    """`fusing` is for graphs."""
    arguments = tuple(view.buffer for name, view in program.views.items() if name not in constants)
    primitives = [simplify(primitive) for primitive in without_dead_code(program.primitives)]
    changing = changing_buffers(primitives, arguments)
    if fusing:
        fused = fuse(list(with_copies_split(primitives)), changing)
        fused = fuse_siblings(elide_copies(propagate_copies(fused, changing), changing), changing)
        primitives = list(fold_constants(fused, changing))
    primitives = [_with_weights_marked(primitive, changing) for primitive in primitives]
    given = program.constants | {program.views[name].buffer: array for name, array in constants.items()}
    primitives = [_without_null_zero_points(primitive, given) for primitive in primitives]
    verify(primitives)
    all_constants = {buffer: _shared(array, buffer.nbytes) for buffer, array in given.items()}
    return Optimized(with_dense_filters_marked(primitives, all_constants, backend), arguments, all_constants)


def _with_weights_marked(primitive: Primitive, changing: Collection[Buffer]) -> Primitive:
    if isinstance(primitive, Convolution | Matmul):
        return replace(primitive, has_non_constant_weights=primitive.weights.buffer in changing)
    if isinstance(primitive, Recurrent):
        weights = (product.weights for cell in primitive.cells for product in cell.products)
        return replace(primitive, has_non_constant_weights=any(view.buffer in changing for view in weights))
    return primitive


def _without_null_zero_points(primitive: Primitive, constants: Mapping[Buffer, Array]) -> Primitive:
    """Symmetric quantisation gives weights a zero point of 0, which would cost the sum of every row."""
    if not isinstance(primitive, Convolution | Matmul):
        return primitive
    source_zero_point, weight_zero_point = primitive.zero_points
    values = constants.get(weight_zero_point.buffer) if weight_zero_point else None
    if isinstance(values, np.ndarray) and not values.any():  # A constant that is made from symbols is no array.
        return replace(primitive, zero_points=(source_zero_point, None))
    return primitive
