"""What kernels need to know about the card that they are written for."""

from dataclasses import dataclass

WARP = 32  # threads
VECTOR_BYTES = 16  # the widest load or store


@dataclass(frozen=True)
class Target:
    architecture: int | str  # a compute capability such as 90, or an AMD name such as "gfx1100"
    multiprocessors: int

    @property
    def has_ptx(self) -> bool:
        """Without it, each piece of inline PTX gives way to its portable form."""
        return isinstance(self.architecture, int)

    @property
    def shared_bytes(self) -> int:
        """The shared memory that one program can have."""
        if isinstance(self.architecture, str):
            return 64 << 10
        return {80: 163, 87: 163, 90: 227, 100: 227}.get(self.architecture, 99) << 10
