"""From a lowered program to a loaded plan: the passes that every back end shares."""

from collections.abc import Mapping

from anydml.compiler.memory import make_plan
from anydml.compiler.simplify import simplify, without_unused_stores
from anydml.ir.plan import AnyStep, Array, Backend, Executable
from anydml.ir.program import Program
from anydml.ir.verify import verify


def compile_program(program: Program, constants: Mapping[str, Array], backend: Backend[AnyStep]) -> Executable:
    """The executable takes the program's tensors in order, less the constants."""
    primitives = [simplify(primitive) for primitive in without_unused_stores(program.primitives)]
    verify(primitives)
    arguments = tuple(view.buffer for name, view in program.views.items() if name not in constants)
    fixed = program.constants | {program.views[name].buffer: array for name, array in constants.items()}
    return backend.load(make_plan(backend.select(primitives), arguments, fixed), fixed)
