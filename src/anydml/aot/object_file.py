"""Plans a graph for each level of processor, and compiles all the kernels and the runtime as one LLVM module."""

from collections.abc import Sequence

import llvmlite.binding as llvm

from anydml.aot import x86
from anydml.aot.interface import Interface
from anydml.aot.platforms import Platform
from anydml.aot.runtime import PUBLIC_FUNCTIONS, Runtime
from anydml.aot.state_in_place import with_state_in_place
from anydml.aot.tables import ReadOnlyData, tables_of
from anydml.backends.cpu import jit
from anydml.backends.cpu.backend import CpuBackend
from anydml.backends.cpu.codegen.function import Module
from anydml.backends.interface import select_all
from anydml.compiler import optimize_program
from anydml.compiler.copy_elision import overwritten_buffers
from anydml.compiler.memory import make_plan
from anydml.core.exceptions import ValidationError
from anydml.core.progress import tracked
from anydml.graphs.compiling import network_program
from anydml.ir.convolution import Convolution
from anydml.ir.matmul import Matmul

# Code reaches its data by 32-bit offsets, and the rest of the program needs some of that range too.
MAX_STATIC_BYTES = 1536 << 20


def object_code(name: str, interface: Interface, platform: Platform) -> bytes:
    program = network_program(interface.network, {}, optimize=True)
    _require_within_reach(sum(buffer.nbytes for buffer in program.constants))
    # The passes may run kernels to look at the weights, so they get this machine's back end.
    primitives, arguments, constants = optimize_program(program, {}, CpuBackend(threads=1), fusing=True)
    multiplies_integers = any(isinstance(each, Matmul | Convolution) and each.is_integral for each in primitives)
    levels = [level for level in platform.levels if multiplies_integers or not level.is_for_integer_products]

    backends = (CpuBackend(threads=1, target=platform.target(level)) for level in levels)
    plans = [make_plan(select_all(backend, primitives), arguments, constants) for backend in backends]
    buffers = {name: view.buffer for name, view in program.views.items()}
    plans, in_place = with_state_in_place(plans, interface.state, buffers, overwritten_buffers(primitives))

    data, tables, kernels = ReadOnlyData(), [], []
    for level, plan in zip(levels, plans, strict=True):
        target = platform.target(level)
        tables.append(tables_of(plan, data))
        modules = []
        for number, unit in enumerate(tracked(tables[-1].units, f"generating code for {level.name}")):
            modules.append(Module(target, f"{name}.{level.name}.{unit.name}.{number}"))
            unit.emit(modules[-1])
        kernels.append(modules)

    main = Module(platform.target(levels[0]), name)
    entries = [[f"{module.name}_main" for module in modules] for modules in kernels]
    runtime = Runtime(main, interface, platform, tables, entries, in_place)
    _require_within_reach(len(data.contents) + runtime.static_bytes)
    runtime.emit()
    text = _joined(main, [module for modules in kernels for module in modules], platform) + runtime.globals(data)
    return _compiled("\n".join(text), platform)


def _require_within_reach(nbytes: int) -> None:
    if nbytes > MAX_STATIC_BYTES:
        field = "The weights, with their packed copies,"
        raise ValidationError(field, verb="take", actual=f"{nbytes} bytes", expected=f"at most {MAX_STATIC_BYTES}")


def _joined(main: Module, kernels: Sequence[Module], platform: Platform) -> list[str]:
    """Each function names its own processor. Only the public ones can be seen from outside."""
    lines = ['source_filename = "model"', f'target triple = "{platform.triple}"']
    common = "uwtable"
    if main.target.is_x86:
        lines.append(x86.cpuid_definition())
    if platform.is_windows:
        lines.append(x86.stack_probe_definition())
        common += f' "probe-stack"="{x86.STACK_PROBE_NAME}"'
    declarations: dict[str, str] = {}
    for module in main, *kernels:
        declarations |= module.called
        target = module.target
        attributes = (
            f'{module.attributes} {common} "target-cpu"="{target.processor}" "target-features"="{target.features}"'
        )
        for name, function in module.functions.items():
            linkage = "external" if module is main and name in PUBLIC_FUNCTIONS else "internal"
            lines.append(function.definition(linkage, attributes))
    return [*lines, *declarations.values()]


def _compiled(text: str, platform: Platform) -> bytes:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    least = platform.target(platform.levels[0])
    family = llvm.Target.from_triple(platform.triple)
    machine = family.create_target_machine(least.processor, least.features, opt=2, reloc="pic", codemodel="small")
    return jit.object_code(text, machine)
