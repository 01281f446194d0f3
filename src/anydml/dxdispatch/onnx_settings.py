"""The command line's settings for ONNX dispatchables, which take priority over a model file's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

ONNX_SUFFIXES = (".onnx", ".ort")  # of a file that is given in place of a model file


@dataclass(frozen=True)
class OnnxSettings:
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    values: Mapping[str, Sequence[float] | Path] = field(default_factory=dict)  # numbers, or a .npy file
    sizes_by_name: Mapping[str, int] = field(default_factory=dict)
    sizes_by_denotation: Mapping[str, int] = field(default_factory=dict)
    config_entries: Mapping[str, str] = field(default_factory=dict)
    loads_extensions: bool = False
    writes_trace: bool = False
