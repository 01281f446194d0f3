"""From a kernel's source to machine code. This needs no GPU, and Triton keeps the results on disk."""

import functools
import hashlib
import linecache
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from anydml.backends.cuda.launch import Kernel
from anydml.backends.cuda.target import VECTOR_BYTES, WARP, Target


def triton_function(kernel: Kernel) -> Any:
    """Triton reads a function's source through `inspect`, so the text is entered in the cache of source files."""
    file = f"<anydml {kernel.name} {hashlib.sha256(kernel.source.encode()).hexdigest()[:16]}>"
    linecache.cache[file] = (len(kernel.source), None, kernel.source.splitlines(keepends=True), file)
    namespace: dict[str, Any] = {"__name__": __name__}
    exec(compile(kernel.source, file, "exec"), namespace)
    return namespace[kernel.name]


@functools.lru_cache(maxsize=1024)
def compile_kernel(kernel: Kernel, target: Target, unaligned: frozenset[int] = frozenset()) -> Any:
    """Pointers are taken to be multiples of VECTOR_BYTES, except for the parameters numbered in `unaligned`."""
    function = triton_function(kernel)
    pointers = {number for number, kind in enumerate(kernel.parameter_types) if kind.startswith("*")}
    hints = {(number,): [["tt.divisibility", VECTOR_BYTES]] for number in sorted(pointers - unaligned)}
    source = ASTSource(function, dict(zip(function.arg_names, kernel.parameter_types, strict=True)), attrs=hints)
    # Formulas say where they want a fused multiply-add, and subnormal numbers are kept.
    options: dict[str, Any] = {"num_warps": kernel.warps, "num_stages": kernel.stages, "enable_fp_fusion": False}
    options["sanitize_overflow"] = False  # checks that only a debug build keeps, but that every build would first write
    if target.has_ptx:
        options |= {"enable_reflect_ftz": False, "maxnreg": kernel.registers}
    gpu = GPUTarget("cuda" if target.has_ptx else "hip", target.architecture, WARP)
    return triton.compile(source, target=gpu, options=options)
