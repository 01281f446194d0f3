"""What kernels need to know about the card that they are written for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    architecture: int | str  # a compute capability such as 90, or an AMD name such as "gfx1100"
    multiprocessors: int

    @property
    def has_ptx(self) -> bool:
        """Without it, each piece of inline PTX gives way to its portable form."""
        return isinstance(self.architecture, int)
