"""From a kernel's source to machine code. This needs no GPU, and Triton keeps the results on disk."""

import functools
import itertools
import linecache
import weakref
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from anydml.backends.cuda.launch import Kernel
from anydml.backends.cuda.target import VECTOR_BYTES, WARP, Target, require_room

# For this architecture Triton keeps accumulators in registers, as on consumer Blackwell GPUs. The result is still
# assembled for the real GPU, and the choice holds for one compilation only, unlike DISABLE_MMA_V5.
WITHOUT_TENSOR_MEMORY = "sm120"

_file_numbers = itertools.count()


def triton_function(kernel: Kernel) -> Any:
    """Triton reads a function's source through `inspect`, so the text is entered in the cache of source files."""
    file = f"<anydml {kernel.name} {next(_file_numbers)}>"
    linecache.cache[file] = (len(kernel.source), None, kernel.source.splitlines(keepends=True), file)
    namespace: dict[str, Any] = {"__name__": __name__}
    exec(compile(kernel.source, file, "exec"), namespace)
    weakref.finalize(namespace[kernel.name], linecache.cache.pop, file, None)
    return namespace[kernel.name]


@functools.lru_cache(maxsize=128)  # an entry holds the text of every compiler stage, which can be megabytes
def compile_kernel(kernel: Kernel, target: Target, unaligned: frozenset[int] = frozenset()) -> Any:
    """Pointers are assumed to be aligned to VECTOR_BYTES, except for the parameters numbered in `unaligned`.

    Tilings only estimate their memory, since Triton lays it out differently for each GPU and in each release. A kernel
    that turns out too large is compiled again with fewer pipeline stages, or without tensor memory.
    """
    stages = kernel.stages
    architecture = None
    while True:
        try:
            compiled = _compile(kernel, target, unaligned, stages, architecture)
        except RuntimeError:  # Triton's tensor-memory passes fail on some loops that compile without them
            if architecture or not target.tensor_memory_columns:
                raise
            stages, architecture = kernel.stages, WITHOUT_TENSOR_MEMORY
            continue
        shared_bytes = compiled.metadata.shared + kernel.extra_shared_bytes
        columns = getattr(compiled.metadata, "tmem_size", None) or 0
        if shared_bytes <= target.shared_bytes and columns <= target.tensor_memory_columns:
            return compiled
        if columns <= target.tensor_memory_columns and stages > (2 if columns else 1):
            stages -= 1
        elif columns and not architecture:
            stages, architecture = kernel.stages, WITHOUT_TENSOR_MEMORY
        else:
            require_room(kernel.name, columns, target.tensor_memory_columns, "columns of tensor memory")
            require_room(kernel.name, shared_bytes, target.shared_bytes, "bytes of shared memory")


def _compile(kernel: Kernel, target: Target, unaligned: frozenset[int], stages: int, architecture: str | None) -> Any:
    function = triton_function(kernel)
    pointers = {number for number, kind in enumerate(kernel.parameter_types) if kind.startswith("*")}
    hints = {(number,): [["tt.divisibility", VECTOR_BYTES]] for number in sorted(pointers - unaligned)}
    source = ASTSource(function, dict(zip(function.arg_names, kernel.parameter_types, strict=True)), attrs=hints)
    # Formulas say where they want a fused multiply-add, and subnormal numbers are kept.
    options: dict[str, Any] = {"num_warps": kernel.warps, "num_stages": stages, "enable_fp_fusion": False}
    options["sanitize_overflow"] = False  # only debug builds keep these checks, but all would generate them
    if target.has_ptx:
        options |= {"enable_reflect_ftz": False, "maxnreg": kernel.registers, "arch": architecture}
    gpu = GPUTarget("cuda" if target.has_ptx else "hip", target.architecture, WARP)
    return triton.compile(source, target=gpu, options=options)
