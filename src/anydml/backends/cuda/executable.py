"""A plan of launches, loaded on a GPU."""

import contextlib
import ctypes
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from anydml.backends.cuda.arrays import GpuArray, Library
from anydml.backends.cuda.gpu import Gpu
from anydml.backends.cuda.launch import Argument, Kernel, Launch, Supplied
from anydml.backends.cuda.profiling import judge, time_steps
from anydml.backends.cuda.staging import Staging
from anydml.backends.cuda.target import VECTOR_BYTES
from anydml.backends.explaining import counted, explain_kernel, explain_plan
from anydml.backends.profile import Profile
from anydml.backends.setup import Prepared
from anydml.ir.plan import Location, Plan, locate
from anydml.ir.printer import describe
from anydml.ir.view import Buffer, View

LEAST_STEPS_FOR_A_GRAPH = 2
CALLS_BEFORE_RECORDING = 3
MAX_COUNTED_ADDRESS_SETS = 256
STEP_BYTES = 64 << 10  # an allowance for a step's machine code, its launch and its nodes in recorded graphs
SETUP_STEP_BYTES = 8 << 10  # for the launch alone


def _usually_unaligned(launch: Launch) -> frozenset[int]:
    """The numbers of the pointers that are unaligned even if every buffer is aligned."""
    views = ((number, view) for number, view in enumerate(launch.arguments) if isinstance(view, View))
    return frozenset(number for number, view in views if view.offset * view.dtype.itemsize % VECTOR_BYTES)


def usual_variants(launches: Sequence[Launch]) -> set[tuple[Kernel, frozenset[int]]]:
    """What must be compiled for aligned buffers."""
    return {(launch.kernel, _usually_unaligned(launch)) for launch in launches}


class _Step:
    def __init__(self, gpu: Gpu, launch: Launch, locations: Sequence[Location]) -> None:
        self._gpu, self._launch, self._locations = gpu, launch, locations
        self._pointers = [n for n, kind in enumerate(launch.kernel.parameter_types) if kind.startswith("*")]
        self._counters = [n for n, argument in enumerate(launch.arguments) if argument is Supplied.ROUND]
        unaligned = _usually_unaligned(launch)
        self._usual = gpu.load(launch, unaligned)
        self._launchers = {unaligned: self._usual}

    def _launcher(self, arguments: Sequence[int]) -> Callable[[list[int], int], None]:
        unaligned = frozenset([number for number in self._pointers if arguments[number] % VECTOR_BYTES])
        if unaligned not in self._launchers:
            self._launchers[unaligned] = self._gpu.load(self._launch, unaligned)
        return self._launchers[unaligned]

    def enqueue(self, bases: Sequence[int], are_aligned: bool, stream: int) -> None:
        arguments = [bases[base] + offset for base, offset in self._locations]
        launcher = self._usual if are_aligned else self._launcher(arguments)
        for round_number in range(self._launch.rounds):
            for number in self._counters:
                arguments[number] = round_number
            launcher(arguments, stream)


def _enqueue(steps: Sequence[_Step], bases: Sequence[int], stream: int) -> None:
    are_aligned = math.gcd(*bases) % VECTOR_BYTES == 0
    for step in steps:
        step.enqueue(bases, are_aligned, stream)


class CudaExecutable:
    """Takes host arrays as well as the GPU's own. `run` is called within `Gpu.ordered`."""

    def __init__(self, plan: Plan[Launch], prepared: Prepared, gpu: Gpu) -> None:
        self._plan, self._prepared, self._gpu = plan, prepared, gpu
        self._memory = [block.memory for block in prepared.blocks]  # all that the steps' fixed addresses point to
        self._streams: set[int] = set()  # the streams that use that memory
        self._call_counts: dict[tuple[int, ...], int] = {}  # for each list of bases
        self._replays: dict[tuple[int, ...], Callable[[int], None]] = {}
        can_time_out = any(a is Supplied.TIMEOUT_FLAG for launch in plan.steps for a in launch.arguments)
        gpu.compile_ahead(usual_variants(plan.steps))
        has_tables = any(isinstance(a, np.ndarray) for launch in plan.steps for a in launch.arguments)
        # Changing streams and waiting take longer than all the rest of loading a small plan.
        with gpu.aside() if has_tables or can_time_out else contextlib.nullcontext():
            self._timeout_flag = gpu.new_timeout_flag() if can_time_out else ctypes.c_int32()
            locations = {**plan.dispatch_locations(), **prepared.locations}
            self._steps = [
                _Step(gpu, launch, [self._locate(argument, locations) for argument in launch.arguments])
                for launch in plan.steps
            ]

    def _locate(self, argument: Argument, locations: Mapping[Buffer, Location]) -> Location:
        if isinstance(argument, View):
            return locate(argument, locations)
        if isinstance(argument, np.ndarray):
            self._memory.append(memory := self._gpu.allocate(argument.nbytes))
            self._gpu.upload(memory.data_ptr(), table := np.ascontiguousarray(argument), table.nbytes)
            self._gpu.synchronize()
            return Location(0, memory.data_ptr())
        if isinstance(argument, Supplied):
            return Location(0, ctypes.addressof(self._timeout_flag) if argument is Supplied.TIMEOUT_FLAG else 0)
        return Location(0, int(argument))

    def run_and_wait(self) -> None:
        """For a plan with neither arguments nor scratch."""
        _enqueue(self._steps, [0], self._gpu.current_stream())
        self._gpu.synchronize()
        self._check_timeout()

    @property
    def nbytes(self) -> int:
        on_gpu: int = sum(block.nbytes for block in self._memory)
        constants = sum({id(array): array.nbytes for array in self._plan.constants.values()}.values())
        tables = sum(a.nbytes for launch in self._plan.steps for a in launch.arguments if isinstance(a, np.ndarray))
        return on_gpu + constants + tables + len(self._steps) * STEP_BYTES + len(self._plan.setup) * SETUP_STEP_BYTES

    @property
    def shared(self) -> Mapping[int, int]:
        return self._prepared.shared

    def run(self, *arrays: Any) -> None:
        if all(type(array) is GpuArray for array in arrays):
            self.run_at([array.address for array in arrays])
            return
        staging = Staging(self._gpu, self._plan, arrays)
        with staging.transferred():
            self.run_at(staging.addresses)
        self._check_timeout()

    def run_at(self, addresses: Sequence[int]) -> None:
        """On the current stream, for memory on the GPU that lasts until the stream has done with it."""
        if self._timeout_flag:
            self._check_timeout()
        gpu, nbytes = self._gpu, self._plan.scratch.nbytes
        scratch = gpu.allocate(nbytes) if nbytes else None
        if (stream := gpu.current_stream()) not in self._streams:
            gpu.share(self._memory, stream)
            self._streams.add(stream)
        bases = (0, *addresses, 0 if scratch is None else scratch.data_ptr())
        if replay := self._replays.get(bases) or self._record_if_frequent(bases):
            replay(stream)
        else:
            _enqueue(self._steps, bases, stream)

    def _record_if_frequent(self, bases: tuple[int, ...]) -> Callable[[int], None] | None:
        """In a loop, PyTorch's allocator hands out the same addresses again. One graph then replaces all launches."""
        if len(self._steps) < LEAST_STEPS_FOR_A_GRAPH:
            return None
        if len(self._call_counts) >= MAX_COUNTED_ADDRESS_SETS:
            self._call_counts.clear()
            self._replays.clear()
        self._call_counts[bases] = count = self._call_counts.get(bases, 0) + 1
        if count < CALLS_BEFORE_RECORDING:
            return None
        self._replays[bases] = replay = self._gpu.record(functools.partial(_enqueue, self._steps, bases))
        return replay

    def native_entry(self) -> None:
        return None

    def bind(self, *arrays: Any) -> Callable[[], None]:
        gpu, on_gpu = self._gpu, [array for array in arrays if isinstance(array, GpuArray)]
        # Memory from a capture's own pool stays with its graph, even if the binding does not.
        with contextlib.nullcontext() if gpu.is_capturing() else gpu.aside():
            staging, scratch = Staging(gpu, self._plan, arrays), gpu.allocate(self._plan.scratch.nbytes)
        bases, memory = [0, *staging.addresses, scratch.data_ptr()], [*self._memory, *staging.memory, scratch]
        replay = gpu.record(functools.partial(_enqueue, self._steps, bases))
        libraries, timeout_flag, streams = {array.library for array in on_gpu}, self._timeout_flag, set()
        is_direct = len(on_gpu) == len(arrays) and libraries in ({Library.TORCH}, {Library.CUPY})
        current_stream = gpu.cupy_stream if is_direct and Library.CUPY in libraries else gpu.current_stream

        def dispatch() -> None:
            if timeout_flag:
                self._check_timeout()
            if (stream := current_stream()) not in streams:
                gpu.share(memory, stream)
                streams.add(stream)
            replay(stream)

        def dispatch_in_general() -> None:
            with gpu.ordered(on_gpu), staging.transferred():
                dispatch()
            if staging.memory:
                self._check_timeout()

        vars(dispatch)["arrays"] = arrays  # keeps them alive
        return dispatch if is_direct else dispatch_in_general

    def profile(self, *arrays: Any) -> Profile:
        gpu, plan = self._gpu, self._plan
        if gpu.is_capturing():
            raise RuntimeError("A profile waits for the GPU, which it cannot while a CUDA graph is being captured.")
        staging, scratch = Staging(gpu, plan, arrays), gpu.allocate(plan.scratch.nbytes)
        bases = [0, *staging.addresses, scratch.data_ptr()]
        with staging.transferred():
            times = time_steps(gpu, [functools.partial(_enqueue, [step], bases) for step in self._steps])
        self._check_timeout()
        return Profile(tuple(judge(launch, time, gpu.limits) for launch, time in zip(plan.steps, times, strict=True)))

    def _check_timeout(self) -> None:
        if self._timeout_flag:
            self._timeout_flag.value = 0
            raise RuntimeError(
                "A wait between the recurrence's programs expired on the GPU, "
                "and the outputs of that earlier dispatch were filled with NaN."
            )

    def explain(self) -> str:
        plan, target = self._plan, self._gpu.target
        architecture = f"sm_{target.architecture}" if target.has_ptx else target.architecture
        return explain_plan(plan, f"{architecture}, {target.multiprocessors} multiprocessors", _explain)


def _explain(launch: Launch) -> str:
    traits = [counted(launch.programs, "program"), counted(launch.kernel.warps, "warp")]
    if launch.rounds > 1:
        traits.append(counted(launch.rounds, "round"))
    if launch.cooperative:
        traits.append("cooperative")
    summary = "\n".join(part if isinstance(part, str) else describe(part) for part in launch.summary)
    return explain_kernel(launch.kernel.name, traits, summary, launch.slow_paths)
