"""Reads a model's file, or says what it is instead."""

import os
import re
import stat
from pathlib import Path
from typing import NamedTuple, TypeAlias

import onnx
from google.protobuf.message import DecodeError

from anydml.onnx.errors import InvalidArgument, InvalidProtobuf, NoSuchFile
from anydml.onnx.model import limits

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | onnx.ModelProto

LFS_POINTER = re.compile(rb"version https://git-lfs")
LFS_REMEDY = "Fetch the file that it stands for, with `git lfs pull`."
_EXPORT = "Export the model to ONNX first."
# What a file may be instead: a pattern for its start, its kind, and what to do.
_OTHER_FILES = (
    (rb"\Z", "empty", "Its download or export did not finish."),
    (LFS_POINTER.pattern, "a Git LFS pointer", LFS_REMEDY),
    (rb"....ORTM", "in ONNX Runtime's own .ort format", "Give the .onnx file from which it was converted."),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head)", "an HTML page", "Download the raw file, and not its page."),
    (rb"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint", "Unpack it, or export the model to ONNX first."),
    (rb"\x1f\x8b", "compressed with gzip", "Unpack it first."),
    (rb"\x80[\x02-\x05]", "a pickle", _EXPORT),
    (rb"....TFL3", "a TensorFlow Lite model", _EXPORT),
    (rb"\x89HDF", "an HDF5 file, such as a Keras model", _EXPORT),
    (rb"GGUF", "a GGUF file", _EXPORT),
    (rb"...\0{5}\{", "a safetensors file, which holds weights alone", _EXPORT),
    (rb"\0{64}", "filled with zeros", "Its download or copy did not finish."),
    (rb"(\xef\xbb\xbf)?\s*[\[{]\s*[\"\[{\]}]", "JSON", "An ONNX model is a binary file."),
    (rb"\xff\xfe|[^\x00-\x08\x0e-\x1f]+\Z", "text", "An ONNX model is a binary file."),
)
_EXAMINED_BYTES = 1024


class ModelFile(NamedTuple):
    """A model's bytes, before they are decoded."""

    contents: bytes
    field: str  # names it in errors
    path: Path | None


def read_model(source: Source | ModelFile) -> tuple[onnx.ModelProto, Path | None]:
    """The model without its external weights, and the path of its file if it has one."""
    if isinstance(source, onnx.ModelProto):
        return _require_complete(source, "The model", b"\x08"), None
    file = source if isinstance(source, ModelFile) else read_file(source)
    return _decode(file.contents, file.field), file.path


def read_file(source: Source) -> ModelFile:
    """For any source but a ModelProto."""
    if isinstance(source, bytes | bytearray | memoryview):
        return ModelFile(bytes(source), "The model", None)
    if not isinstance(source, str | os.PathLike):
        raise InvalidArgument(
            "The model", verb="is a", actual=type(source).__name__, expected="a path, bytes or a ModelProto"
        )
    field = f'The file "{os.fspath(source)}"'
    return ModelFile(_contents_of(Path(source), field), field, Path(source).absolute())


def _contents_of(path: Path, field: str) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            actual = "a folder" if stat.S_ISDIR(status.st_mode) else "no plain file"
            raise NoSuchFile(field, actual=actual, expected="an ONNX model's file")
        if status.st_size <= limits.MAX_FILE_BYTES:
            return path.read_bytes()
    except OSError as error:
        actual = "missing" if isinstance(error, FileNotFoundError) else f"unreadable ({error.strerror})"
        raise NoSuchFile(field, actual=actual, expected="an ONNX model") from None
    why = "That is the format's own limit. Larger models keep their weights in files beside them."
    raise InvalidProtobuf(
        field, verb="has byte size", actual=status.st_size, expected=f"at most {limits.MAX_FILE_BYTES}", why=why
    )


def _decode(data: bytes, field: str) -> onnx.ModelProto:
    start = data[:_EXAMINED_BYTES]
    try:
        return _require_complete(onnx.ModelProto.FromString(data), field, start)
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise InvalidProtobuf(
                field, actual="nested too deeply", expected=f"at most {limits.MAX_NESTING} levels"
            ) from None
        why = f"It has {len(data)} bytes. Compare that with its source, or download it again."
        raise _format_error(field, start, "truncated or damaged", why) from None


def _require_complete(proto: onnx.ModelProto, field: str, start: bytes) -> onnx.ModelProto:
    """Refuses an incomplete model. Protobuf accepts a file that ends between two fields, and some foreign files."""
    if not proto.HasField("graph"):
        raise _format_error(field, start, "without a graph", "It may be truncated, or hold a tensor and no model.")
    if not proto.opset_import:
        raise _format_error(field, start, "without its opsets", "It may be truncated, since they follow the graph.")
    return proto


def _format_error(field: str, start: bytes, actual: str, why: str) -> InvalidProtobuf:
    others = ((kind, remedy) for pattern, kind, remedy in _OTHER_FILES if re.match(pattern, start, re.DOTALL))
    actual, why = next(others, (actual, why))
    return InvalidProtobuf(field, actual=actual, expected="an ONNX model", why=why)
