"""Times loops that call kernels directly, dispatch them through the C library, and execute them in a command list."""

import ctypes
import functools
import timeit
from pathlib import Path

import numpy as np

import anydml as dml
from anydml.capi import building, callbacks
from anydml.com import building as com_building
from bench.harness.case import THREADS, Case, Figures, Settings, Table
from bench.harness.probes import build_library
from bench.problem import empty

REPEATS = 200  # calls in a round


def tensors(*shapes):
    return [dml.TensorDesc("float32", shape) for shape in shapes]


# The first four do next to no work, so the whole call is a bound on the overhead. The last runs on two threads.
OPERATORS = {
    "leaky_relu/16": dml.ops.ActivationLeakyRelu.describe(*tensors((16,))),
    "batch_normalization_grad/1x2x4x4": dml.ops.BatchNormalizationGrad.describe(
        *tensors(*[(1, 2, 4, 4)] * 2, *[(1, 2, 1, 1)] * 3)
    ),
    "resample_grad/linear-2x2-to-4x4": dml.ops.ResampleGrad.describe(
        *tensors((1, 1, 4, 4)), sizes=(1, 1, 2, 2), interpolation_mode="linear"
    ),
    "gru/1x1x4x4-bound_weights": dml.ops.Gru.describe(
        *tensors((1, 1, 4), (12, 4), (12, 4), (24,), (1, 4)), linear_before_reset=True
    ),
    "leaky_relu/1x16x56x56": dml.ops.ActivationLeakyRelu.describe(*tensors((1, 16, 56, 56))),
}


def tables(device: str) -> list[Table]:
    limits = {"its overhead": 1, "recorded overhead": 1}
    cases = [Case(name, functools.partial(measure, desc), at_most=limits) for name, (desc, _) in OPERATORS.items()]
    return [Table("dispatch", cases, rounds=301, environment={})] if device == "cpu" else []


def address(array: np.ndarray) -> ctypes.c_void_p:
    return array.ctypes.data_as(ctypes.c_void_p)


def build_loops() -> tuple[ctypes.CDLL, ctypes.CDLL]:
    here = Path(__file__).parent
    directml = *com_building.compiler_flags(), *com_building.linker_flags()
    return (
        build_library(here / "loops.c", "-O2", f"-I{building.INCLUDE}", building.library()),
        build_library(here / "recorded.cpp", "-O2", "-std=c++17", *directml, "-lstdc++"),
    )


def record(desc: dml.ops.Operator, recorded: ctypes.CDLL) -> tuple[list, list[int]]:
    """Returns anydml_dispatch's arguments for the buffers of the recorded dispatch, and their addresses."""
    sizes = {name: tensor.TotalTensorSizeInBytes for name, tensor in desc.tensors().items()}
    buffers = [np.array([(0, sizes.get(name, 0)) for name in names], np.uint64) for names in desc.tensor_names()]
    arguments = [part for side in buffers for part in (address(side), ctypes.c_size_t(len(side)))]
    assert not recorded.record(ctypes.byref(dml.abi.to_struct(desc)), *arguments)
    bound = [(start, size) for start, size in np.concatenate(buffers).tolist() if size]
    rng = np.random.default_rng(0)
    for start, size in bound:
        ctypes.memmove(start, address(rng.uniform(0.5, 1, size // 4).astype(np.float32)), size)
    return arguments, [start for start, _ in bound]


def measure(desc: dml.ops.Operator, settings: Settings) -> Figures:
    """The medians of the three loops' times and of their differences, in microseconds."""
    loops, recorded = build_loops()
    arguments, addresses = record(desc, recorded)
    op, options = ctypes.c_void_p(), callbacks.Options(ctypes.sizeof(callbacks.Options), threads=THREADS)
    assert not loops.anydml_compile_with(b"cpu", *map(ctypes.byref, (dml.abi.to_struct(desc), options, op)))

    entry = callbacks._operators[op.value]._compiled.executable.native_entry()
    scratch = empty([entry.scratch_bytes + 1], np.uint8)
    entry.frame[entry.first_address :] = [*addresses, scratch.ctypes.data]
    repeats, function = ctypes.c_long(REPEATS), ctypes.c_void_p(entry.function)
    timed = (
        functools.partial(loops.kernels_alone, repeats, function, address(entry.frame)),
        functools.partial(loops.through_the_library, repeats, op, *arguments),
        functools.partial(recorded.execute, repeats),
    )
    assert not any(loop() for loop in timed)
    rounds = [[1e6 * timeit.timeit(loop, number=1) / REPEATS for loop in timed] for _ in range(settings.rounds)]
    alone, whole, executed = np.transpose(rounds)
    columns = {
        "kernels alone": alone,
        "anydml_dispatch": whole,
        "its overhead": whole - alone,
        "recorded": executed,
        "recorded overhead": executed - whole,
    }
    return {name: float(np.median(times)) for name, times in columns.items()}
