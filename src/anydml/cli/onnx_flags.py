"""The flags for ONNX models: anydml's own two, and DxDispatch's."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Option

from anydml.cli.terminal import fail
from anydml.dxdispatch.onnx_settings import OnnxSettings

Value = TypeVar("Value")
Texts = list[str] | None


def onnx_option(*names: str, help: str, metavar: str | None = None) -> Any:
    return Option(*names, help=help, metavar=metavar, rich_help_panel="ONNX models")


Shapes = Annotated[Texts, onnx_option("--shape", metavar="NAME=1,576", help="An input's shape.")]
Values = Annotated[
    Texts, onnx_option("--value", metavar="NAME=16000", help="An input's numbers, one for all of it, or a .npy file.")
]
BindingShapes = Annotated[Texts, onnx_option("-b", "--binding_shape", metavar="NAME:1,576", help="As --shape.")]
SizesByName = Annotated[
    Texts, onnx_option("-f", "--onnx_free_dim_name_override", metavar="NAME:N", help="A free dimension's size.")
]
SizesByDenotation = Annotated[
    Texts, onnx_option("-F", "--onnx_free_dim_denotation_override", metavar="NAME:N", help="As -f, by denotation.")
]
ConfigEntries = Annotated[
    Texts, onnx_option("-e", "--onnx_session_config_entry", metavar="KEY:VALUE", help="An entry of SessionOptions.")
]


def parse_settings(
    *,
    shapes: Texts,
    values: Texts,
    binding_shapes: Texts,
    sizes_by_name: Texts,
    sizes_by_denotation: Texts,
    config_entries: Texts = None,
    loads_extensions: bool = False,
    writes_trace: bool = False,
) -> OnnxSettings:
    return OnnxSettings(
        shapes=_pairs(binding_shapes, "-b", ":", _shape, example="1,576")
        | _pairs(shapes, "--shape", "=", _shape, example="1,576"),
        values=_pairs(values, "--value", "=", _numbers, example="16000, NAME=0,1.5 or NAME=FILE.npy"),
        sizes_by_name=_pairs(sizes_by_name, "-f", ":", _size, example="3"),
        sizes_by_denotation=_pairs(sizes_by_denotation, "-F", ":", _size, example="3"),
        config_entries=_pairs(config_entries, "-e", ":", str, example="VALUE"),
        loads_extensions=loads_extensions,
        writes_trace=writes_trace,
    )


def _pairs(texts: Texts, flag: str, separator: str, read: Callable[[str], Value], example: str) -> dict[str, Value]:
    """Parses NAME=VALUE pairs. Each is split at its last separator, since names such as "input:0" are common."""
    pairs = {}
    for text in texts or ():
        name, _, value = text.rpartition(separator)
        with contextlib.suppress(ValueError):
            if name:
                pairs[name] = read(value)
                continue
        fail(f"{flag} is '{text}'; expected the form NAME{separator}{example}.")
    return pairs


def _size(text: str) -> int:
    if (size := int(text)) < 0:
        raise ValueError(text)
    return size


def _items(text: str) -> list[str]:
    """A list may stand in brackets, as Python prints it."""
    inner = text.strip().strip("[]()").strip().removesuffix(",")
    return inner.split(",") if inner else []


def _shape(text: str) -> tuple[int, ...]:
    return tuple(map(_size, _items(text)))


def _numbers(text: str) -> Sequence[float] | Path:
    return Path(text) if text.lower().endswith(".npy") else list(map(_number, _items(text) or [""]))


def _number(text: str) -> float:
    if (word := text.strip().lower()) in ("false", "true"):
        return int(word == "true")
    return int(word) if word.lstrip("+-").isdigit() else float(word)
