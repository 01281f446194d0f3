"""Compiles stages. Those that differ only in free sizes are a family, whose planning is recorded once and replayed."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from anydml.backends.interface import Executable
from anydml.compiler.replaying import Outline, ReplayingCompiler
from anydml.core import progress
from anydml.core.collector import collector_paused
from anydml.core.exceptions import ValidationError
from anydml.core.footprint import footprint
from anydml.graphs.compiling import network_program
from anydml.graphs.network import Network
from anydml.ir.expr import UINT8
from anydml.onnx.evaluation.builder import RANDOM_STATE
from anydml.onnx.evaluation.cuts import Cut, RuntimeArray, family_of, with_numbers
from anydml.onnx.evaluation.stages import Decision, HostCall, Return, trace_stage
from anydml.onnx.execution.memory import allocator
from anydml.runtime import plan_cache
from anydml.runtime.device import Device
from anydml.runtime.plan_cache import PlanCache

# The budget spares a cache's newest entry. So a family with more records than this starts again once it outgrows it.
RECORDS_ALWAYS_KEPT = 8


@dataclass(frozen=True, slots=True)
class Stage:
    executable: Executable | None  # takes its inputs, the random state if it draws numbers, and its outputs
    inputs: list[int]
    draws_random_numbers: bool
    allocators: list[Callable[[], Any]]
    requirement_errors: list[ValidationError]  # The last output has a byte for each, which is 0 to raise it.
    end: Return | Decision | HostCall
    gives_results: bool  # whether its outputs are the body's results, just as they are

    @property
    def nbytes(self) -> int:
        ends_in = [] if isinstance(self.end, Return) else list(self.end.cut.values.values())
        return footprint(self.allocators, ends_in) + (self.executable.nbytes if self.executable else 0)

    @property
    def shared(self) -> Mapping[int, int]:
        return self.executable.shared if self.executable else {}


class _OutlinedStage(NamedTuple):
    outline: Outline | None
    input_names: Sequence[str]
    outputs: list[RuntimeArray]
    requirement_errors: list[dict[str, Any]]  # their fields, since a replay cannot rebuild an exception
    end: Return | Decision | HostCall


Families = PlanCache[ReplayingCompiler[_OutlinedStage]]


def build_stage(cut: Cut, device: Device, weight_bytes: int, families: Families) -> Stage:
    key, numbers = family_of(cut)
    compiler = families.get(key) or _new_family(device)
    outline_stage = functools.partial(_outline_stage, cut, device, weight_bytes, compiler)
    record_count = compiler.record_count
    with collector_paused(), device.backend.compiling(), progress.shown(f"Compiling {Network.type_name}"):
        outline, input_names, outputs, errors, end = (
            compiler.call(outline_stage, numbers) if numbers else outline_stage()
        )
        executable = outline and compiler.load(outline)
    if compiler.record_count != record_count:
        # Adding it again also counts its new size.
        families.add(key, _new_family(device) if _is_overgrown(compiler) else compiler)
    on_gpu = cut.keeps_results_on_gpu or not isinstance(end, Return)
    allocators = [allocator(array.shape, array.dtype, device if on_gpu else None) for array in outputs]
    if errors:
        allocators.append(allocator((len(errors),), UINT8, None))
    return Stage(
        executable=executable,
        inputs=[int(name) for name in input_names if name != RANDOM_STATE],
        draws_random_numbers=RANDOM_STATE in input_names,
        allocators=allocators,
        requirement_errors=[ValidationError(**fields) for fields in errors],
        end=end,
        gives_results=isinstance(end, Return) and end.results == outputs,
    )


def _new_family(device: Device) -> ReplayingCompiler[_OutlinedStage]:
    """Even the first shape is recorded, since a plain plan folds more constants, and could round them otherwise."""
    return ReplayingCompiler(device.backend, must_record=True)


def _is_overgrown(compiler: ReplayingCompiler[_OutlinedStage]) -> bool:
    if compiler.replayer.record_count <= RECORDS_ALWAYS_KEPT:
        return False
    return compiler.nbytes - sum(compiler.shared.values()) > plan_cache.MAX_BYTES


def _outline_stage(
    cut: Cut, device: Device, weight_bytes: int, compiler: ReplayingCompiler[Any], *numbers: int
) -> _OutlinedStage:
    network, outputs, errors, end = trace_stage(with_numbers(cut, numbers), device, weight_bytes)
    fields = [dict(vars(error)) for error in errors]
    if network is None:
        return _OutlinedStage(None, (), outputs, fields, end)
    device.check_nodes(network)
    optimize = device.backend.optimizes_graphs
    try:
        outline = compiler.outline(network_program(network, {}, optimize), fusing=optimize)
    except ValidationError as error:
        raise error if error.label else error.within(Network.type_name) from None
    return _OutlinedStage(outline, tuple(network.inputs), outputs, fields, end)
