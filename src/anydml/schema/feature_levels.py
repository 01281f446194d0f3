"""DirectML's feature levels, which say in which of its releases an operator first appeared."""

from typing import Protocol

FeatureLevel = tuple[int, ...]


class Versioned(Protocol):
    @property
    def since(self) -> str:
        """A member of DML_FEATURE_LEVEL less its prefix, such as 3_0."""


def feature_level(desc: Versioned) -> FeatureLevel:
    return tuple(map(int, desc.since.split("_")))


def show_level(level: FeatureLevel) -> str:
    return ".".join(map(str, level))
