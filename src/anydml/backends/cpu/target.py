"""The processor that code is generated for."""

import functools
import os
from dataclasses import dataclass

import llvmlite.binding as llvm

from anydml.core.exceptions import ValidationError
from anydml.core.tensor import DType

# What ANYDML_CPU may name, with the features that the host must have to run its code.
_AVX2 = ("avx2", "fma", "f16c", "bmi2")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl")
_LESSER_PROCESSORS: dict[str, dict[str, tuple[str, ...]]] = {
    "x86_64": {"x86-64": (), "haswell": _AVX2, "x86-64-v3": _AVX2, "skylake-avx512": _AVX512, "x86-64-v4": _AVX512},
    "aarch64": {"generic": ()},
}


@dataclass(frozen=True)
class Target:
    triple: str
    processor: str
    features: str  # as LLVM spells them: "+avx2,-avx512f"

    def has(self, *features: str) -> bool:
        return {f"+{feature}" for feature in features} <= self._listed

    @functools.cached_property
    def _listed(self) -> set[str]:
        return set(self.features.split(","))

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_intel(self) -> bool:
        return self.is_x86 and not self.has("sse4a")  # which only AMD's processors have

    @property
    def streams(self) -> bool:
        """Whether large outputs get non-temporal stores. On Skylake's Xeons, prefetching their lines is quicker.

        They are inline assembly, which llvmlite can assemble only for the kind of processor that it runs on.
        """
        can_assemble = llvm.get_process_triple().startswith("x86_64")
        return self.is_x86 and can_assemble and self.processor not in ("skylake-avx512", "cascadelake", "cooperlake")

    @property
    def streams_side_by_side(self) -> bool:
        """Whether non-temporal stores may alternate between distant rows, line by line.

        On Zen 3 that takes three times as long as one row after another. Zen 4 was not timed, and takes the safe way.
        """
        return self.processor not in ("znver3", "znver4")

    def gains_from_prefetch(self, reads_memory: bool) -> bool:
        """Whether a sequential stream gains from software prefetch. On Zen 3, only reads from beyond the cache do."""
        return self.is_intel or (self.is_x86 and self.vector_bytes < 64 and reads_memory)

    def gains_from_plane_prefetch(self, reads_memory: bool) -> bool:
        """Whether a reduction over small planes gains from prefetching later ones.

        Zen 2 never does, and Zen 3 loses a quarter by it where they are in the cache.
        """
        return not self.is_early_zen and (reads_memory or self.processor != "znver3")

    @property
    def keeps_excess_in_cache(self) -> bool:
        """Whether L3 keeps most of a footprint a little larger than itself, so that plain stores are quicker there."""
        return self.processor == "znver3"

    @property
    def vector_bytes(self) -> int:
        if self.has(*_AVX512):
            return 64
        return 32 if self.has(*_AVX2) else 16

    @property
    def registers(self) -> int:
        return 16 if self.is_x86 and self.vector_bytes < 64 else 32

    @property
    def converts_float16(self) -> bool:
        return not self.is_x86 or self.has("f16c")

    @property
    def is_early_zen(self) -> bool:
        """Zen or Zen 2. The choices for them were timed on Zen 2, which takes two cycles to convert float16."""
        return self.processor in ("znver1", "znver2")

    @property
    def multiplies_bytes(self) -> bool:
        """Whether it has VNNI: one instruction adds four products of bytes to each lane, without saturating."""
        if self.vector_bytes == 64:
            return self.has("avx512vnni")
        return self.vector_bytes == 32 and self.has("avxvnni")

    def lanes(self, dtype: DType) -> int:
        """Elements to a vector. Narrow types get as many as float32, which is what they are computed in."""
        return self.vector_bytes // max(dtype.itemsize, 4)

    def __str__(self) -> str:
        vectors = {64: "AVX-512", 32: "AVX2", 16: "SSE2"}[self.vector_bytes] if self.is_x86 else "128-bit vectors"
        return f"{self.processor} ({vectors})"


def host_target() -> Target:
    """This processor, or the lesser one that the environment variable ANYDML_CPU names."""
    return _target_named(os.environ.get("ANYDML_CPU", "").lower())


@functools.cache
def _target_named(name: str) -> Target:
    triple = llvm.get_process_triple()
    host = Target(triple, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
    if not name:
        return host
    known = _LESSER_PROCESSORS["x86_64" if host.is_x86 else "aarch64"]
    runnable = [processor for processor, features in known.items() if host.has(*features)]
    if name not in runnable:
        why = "These are the processors whose code this one can run."
        raise ValidationError("ANYDML_CPU", actual=repr(name), expected="one of " + ", ".join(runnable), why=why)
    return Target(triple, name, ",".join(f"+{feature}" for feature in known[name]))
