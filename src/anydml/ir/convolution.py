"""The convolution primitive."""

from collections.abc import Iterator
from dataclasses import dataclass

from anydml.ir.view import View


@dataclass(frozen=True)
class Convolution:
    reads: tuple[View, ...]
    writes: tuple[View, ...]

    def rules(self) -> Iterator[tuple[bool, str]]:
        raise NotImplementedError

    def lines(self) -> list[str]:
        raise NotImplementedError
