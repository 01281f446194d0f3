"""Times anydml_dispatch from C, beside a bare call of the same kernels: `python -m bench.c_dispatch`."""

import argparse
import ctypes
import functools
import statistics
import subprocess
import tempfile
import timeit
from pathlib import Path

import numpy as np

import anydml as dml
from anydml.capi import building, callbacks
from bench import report
from bench.case import THREADS, empty, random

LIMIT = 1.0  # microseconds
ROUNDS, REPEATS = 301, 200


def tensors(*shapes):
    return [dml.TensorDesc("float32", shape) for shape in shapes]


# The first four do next to no work, so the whole call is a bound on the overhead. The last runs on two threads.
CASES = {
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


def build_loops() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_suffix(".c"), Path(folder, "loops.so")
        flags = ["-O2", "-shared", "-fPIC", f"-I{building.INCLUDE}"]
        subprocess.run(["cc", *flags, source, building.library(), "-o", built], check=True)
        return ctypes.CDLL(built)


def address(array: np.ndarray) -> ctypes.c_void_p:
    return array.ctypes.data_as(ctypes.c_void_p)


def measure(loops: ctypes.CDLL, desc: dml.ops.Operator) -> list[float]:
    """The medians of the whole call, the kernels alone and their difference, in microseconds."""
    op, options = ctypes.c_void_p(), callbacks.Options(ctypes.sizeof(callbacks.Options), threads=THREADS)
    assert not loops.anydml_compile_with(b"cpu", *map(ctypes.byref, (dml.abi.to_struct(desc), options, op)))
    arrays = {name: random(tensor.Sizes, "float32", low=0.5) for name, tensor in desc.tensors().items()}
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
    rounds = [[1e6 * timeit.timeit(loop, number=1) / REPEATS for loop in (whole, alone)] for _ in range(ROUNDS)]
    return [*map(statistics.median, zip(*rounds, strict=True)), statistics.median(a - b for a, b in rounds)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.c_dispatch", description=__doc__)
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    options, loops, rows = parser.parse_args(), build_loops(), []
    for name, (desc, _) in CASES.items():
        times = measure(loops, desc)
        rows.append([name, *(f"{time:.3f}" for time in times), f"{LIMIT:g}" + " **missed**" * (times[-1] > LIMIT)])
    table = report.table(["Case, in µs", "anydml_dispatch", "kernels alone", "overhead", "at most"], rows)
    print(text := f"{report.machine()}\n\n{table}")
    if options.write:
        report.write_block("c", text)


if __name__ == "__main__":
    main()
