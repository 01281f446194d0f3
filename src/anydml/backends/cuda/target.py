"""What kernels need to know about the GPU that they are written for."""

from dataclasses import dataclass

WARP = 32  # threads
VECTOR_BYTES = 16  # the widest load or store
LINE_BYTES = 128  # of the cache
DECLARED_SHARED_BYTES = 48 << 10  # the static shared memory that every GPU allows a kernel


@dataclass(frozen=True)
class Target:
    architecture: int | str  # a compute capability such as 90, or an AMD name such as "gfx1100"
    multiprocessors: int

    @property
    def has_ptx(self) -> bool:
        """Whether inline PTX can be used. Otherwise kernels use its portable form in plain Triton."""
        return isinstance(self.architecture, int)

    @property
    def shared_bytes(self) -> int:
        """The shared memory that one program can have."""
        if isinstance(self.architecture, str):
            return 64 << 10
        return {80: 163, 87: 163, 90: 227, 100: 227, 103: 227, 110: 227}.get(self.architecture, 99) << 10

    @property
    def tensor_memory_columns(self) -> int:
        """The size of the tensor memory in which data-centre Blackwell GPUs keep accumulators. Others have none."""
        return 512 if isinstance(self.architecture, int) and 100 <= self.architecture < 120 else 0

    @property
    def has_dependent_launch(self) -> bool:
        """Whether the GPU has programmatic dependent launch, which saves about a microsecond for each kernel."""
        return isinstance(self.architecture, int) and self.architecture >= 90

    @property
    def has_warpgroup_products(self) -> bool:
        """Whether the GPU has `wgmma`, as only Hopper does. Its portable form is too slow for anything but tests."""
        return self.architecture == 90

    def clusters(self, size: int) -> int:
        """About how many clusters of `size` programs can be resident at once.

        A cluster lies within one of the GPU's 8 GPCs. A full-sized H100 has 16 multiprocessors in all GPCs but one.
        """
        if self.architecture != 90 or size > 16:
            return 0
        if size > 8:
            return 7 if self.multiprocessors >= 128 else 0
        return self.multiprocessors // 16 * (16 // size)


def require_room(kernel_name: str, needed: int, available: int, what: str) -> None:
    if needed > available:
        needs = f"The kernel {kernel_name} needs {needed:,} {what}"
        raise RuntimeError(f"{needs}, and this GPU has room for {available:,}.")
