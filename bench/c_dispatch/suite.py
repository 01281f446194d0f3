"""Times C loops that dispatch through the library, and that call the same kernels directly."""

import ctypes
import functools
import statistics
import timeit
from pathlib import Path

import numpy as np

import anydml as dml
from anydml.capi import building, callbacks
from bench.harness.case import THREADS, Case, Figures, Settings, Table
from bench.harness.probes import build_library
from bench.problem import aligned, empty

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
    cases = [
        Case(name, functools.partial(measure, desc), at_most={"overhead": 1}) for name, (desc, _) in OPERATORS.items()
    ]
    return [Table("dispatch", cases, rounds=301, environment={})] if device == "cpu" else []


def address(array: np.ndarray) -> ctypes.c_void_p:
    return array.ctypes.data_as(ctypes.c_void_p)


def measure(desc: dml.ops.Operator, settings: Settings) -> Figures:
    """The medians of the whole call, the kernels alone and their difference, in microseconds."""
    loops = build_library(Path(__file__).with_name("loops.c"), "-O2", f"-I{building.INCLUDE}", building.library())
    op, options = ctypes.c_void_p(), callbacks.Options(ctypes.sizeof(callbacks.Options), threads=THREADS)
    assert not loops.anydml_compile_with(b"cpu", *map(ctypes.byref, (dml.abi.to_struct(desc), options, op)))
    rng = np.random.default_rng(0)
    arrays = {
        name: aligned(rng.uniform(0.5, 1, tensor.Sizes).astype(np.float32)) for name, tensor in desc.tensors().items()
    }
    arguments = []
    for names in desc.tensor_names():
        slots = [(arrays[name].ctypes.data, arrays[name].nbytes) if name in arrays else (0, 0) for name in names]
        arguments += address(np.array(slots, np.uint64)), ctypes.c_size_t(len(slots))

    entry = callbacks._operators[op.value]._compiled.executable.native_entry()
    scratch = empty([entry.scratch_bytes + 1], np.uint8)
    entry.frame[entry.first_address :] = [array.ctypes.data for array in (*arrays.values(), scratch)]
    repeats, function = ctypes.c_long(REPEATS), ctypes.c_void_p(entry.function)
    whole = functools.partial(loops.through_the_library, repeats, op, *arguments)
    alone = functools.partial(loops.kernels_alone, repeats, function, address(entry.frame))
    assert not whole()
    rounds = [
        [1e6 * timeit.timeit(loop, number=1) / REPEATS for loop in (whole, alone)] for _ in range(settings.rounds)
    ]
    columns = *zip(*rounds, strict=True), [first - second for first, second in rounds]
    return dict(zip(("anydml_dispatch", "kernels alone", "overhead"), map(statistics.median, columns), strict=True))
