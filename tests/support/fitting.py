"""Run as a script, this compiles for a GPU that need not be there, and holds each kernel to that GPU's limits.

The limits are those of the CUDA programming guide's table of compute capabilities, and what a kernel needs is read from
its machine code, so neither comes from the back end.
"""

import os
import re
import subprocess
import sys
import tempfile
from typing import NamedTuple

from anydml import TensorDesc, ops
from anydml.backends.cuda.select import select
from anydml.backends.cuda.target import Target
from anydml.compiler.simplify import simplify
from tests.support import families
from tests.support.paths import ROOT


class GpuLimits(NamedTuple):
    multiprocessors: int
    shared_bytes: int  # of a multiprocessor, of which the system takes RESERVED_BYTES for each program
    tensor_memory_columns: int = 0


GPUS = {
    86: GpuLimits(82, 100 << 10),
    100: GpuLimits(148, 228 << 10, 512),
    120: GpuLimits(170, 100 << 10),
}  # RTX 3090, B200, RTX 5090
RESERVED_BYTES = 1 << 10
REGISTERS = 1 << 16  # of a multiprocessor
MOST_THREADS = 1024  # of a program


def gemm(dtype, rows, k_size, columns, **options):
    return ops.Gemm.describe(TensorDesc(dtype, (rows, k_size)), TensorDesc(dtype, (k_size, columns)), **options)[0]


def attention(dtype, batch, length, head_size, is_masked=False):
    x = TensorDesc(dtype, (batch, length, 4 * head_size))
    mask = {"mask": families.integers(length, length), "mask_type": "boolean"} if is_masked else {}
    return ops.MultiheadAttention.describe(x, x, x, head_count=4, **mask)[0]


def convolution(dtype, batch, channels, filters, size, taps):
    x = TensorDesc(dtype, (batch, channels, size, size), (size * size * channels, 1, size * channels, channels))
    return ops.Convolution.describe(x, TensorDesc(dtype, (filters, channels, taps, taps)))[0]


def lstm(dtype, batch, hidden, steps=10):
    weights = TensorDesc(dtype, (1, 4 * hidden, hidden))
    return ops.Lstm.describe(TensorDesc(dtype, (steps, batch, hidden)), weights, weights)[0]


def integer_product(rows):
    return ops.MatrixMultiplyInteger.describe(
        TensorDesc("int8", (rows, 768)), None, TensorDesc("int8", (768, 3072), (1, 768))
    )[0]


def sample():
    """The kinds that have the least room to spare."""
    yield attention("float16", 8, 512, 64)
    yield attention("float32", 8, 256, 128)
    yield gemm("float32", 4096, 1024, 4096)


def sweep():
    """Every family, and the largest tiles of each kind of product."""
    yield from families.descriptions()
    yield from sample()
    for dtype in "float16", "float32":
        yield attention(dtype, 8, 4096, 128)
        yield attention(dtype, 2, 300, 320, is_masked=True)
        yield gemm(dtype, 512, 512, 1024)
        yield gemm(dtype, 8192, 512, 128, fused_activation=ops.ActivationGelu())
        yield convolution(dtype, 32, 256, 256, 14, 3)
        yield lstm(dtype, 64, 512)
        yield lstm(dtype, 256, 512, steps=1)
        yield lstm(dtype, 64, 768, steps=1)
    yield attention("float64", 2, 100, 64)
    yield gemm("bfloat16", 4096, 1024, 4096)
    yield gemm("float64", 512, 512, 512)
    yield integer_product(1024)
    yield convolution("float16", 32, 64, 256, 56, 1)
    yield families.GruGradient("float32", 100, 64, 1024)


def needs(compiled, has_reserve):
    """The registers of a thread, and the shared memory that the code declares."""
    import triton

    with tempfile.NamedTemporaryFile() as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    registers, declared = (int(re.search(rf"\b{name}:(\d+)", usage)[1]) for name in ("REG", "SHARED"))
    return registers, max(declared - RESERVED_BYTES * has_reserve, 0)


def check(launch, architecture):
    from anydml.backends.cuda.compiling import compile_kernel

    gpu, name = GPUS[architecture], launch.kernel.name
    compiled = compile_kernel(launch.kernel, Target(architecture, gpu.multiprocessors))
    assert re.search(rf"\.target sm_{architecture}a?\b", compiled.asm["ptx"])
    registers, declared = needs(compiled, has_reserve=architecture >= 90)
    threads, shared_bytes = 32 * compiled.metadata.num_warps, declared + compiled.metadata.shared + RESERVED_BYTES
    shared_bytes += launch.kernel.extra_shared_bytes
    columns = sum(map(int, re.findall(r"tcgen05\.alloc.*, (\d+);", compiled.asm["ptx"])))
    assert columns <= gpu.tensor_memory_columns and bool(columns) == ("tcgen05" in compiled.asm["ptx"]), name
    assert threads <= MOST_THREADS, name
    at_once = min(gpu.shared_bytes // shared_bytes, REGISTERS // (threads * -(-registers // 8) * 8))
    assert at_once >= 1, (name, shared_bytes, threads, registers)
    if launch.cooperative:
        assert not columns and launch.programs <= at_once * gpu.multiprocessors, (name, launch.programs, at_once)


def launches(descriptions, architecture):
    """One of each kind."""
    target = Target(architecture, GPUS[architecture].multiprocessors)
    every = (launch for d in descriptions for launch in select([simplify(p) for p in d.program().primitives], target))
    return {kind(launch): launch for launch in every}.values()


def kind(launch):
    """Only products come near a GPU's limits, so they are told apart by their tiles, and others by their names."""
    kernel = launch.kernel
    if not launch.products.flops:
        return kernel.name
    sides = frozenset(re.findall(r"tl\.arange\(0, (\d+)", kernel.source))
    return kernel.name, kernel.warps, kernel.stages, launch.products.dtype, launch.cooperative, sides


def names_that_fit(selection, architectures, cache):
    """In a process of its own, since Triton may be interpreting in this one."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(cache), "PYTHONPATH": path}
    command = [sys.executable, "-P", __file__, selection.__name__, *map(str, architectures)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0 and "error:" not in result.stderr, result.stderr[-3000:]
    return set(result.stdout.split())


if __name__ == "__main__":
    for architecture in map(int, sys.argv[2:]):
        for launch in launches({"sample": sample, "sweep": sweep}[sys.argv[1]](), architecture):
            check(launch, architecture)
            print(launch.kernel.name)
