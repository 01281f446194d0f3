"""Reads the weights that lie beside a model's file, and never a file outside its folder."""

import collections
import os
from pathlib import Path, PureWindowsPath

import numpy as np
import onnx

from anydml.core.arrays import Array
from anydml.core.constants import shared_constant
from anydml.core.exceptions import ValidationError
from anydml.onnx.model import limits
from anydml.onnx.model.file import LFS_POINTER, LFS_REMEDY
from anydml.onnx.model.names import text_of


class ExternalData:
    def __init__(self, model_path: Path | None) -> None:
        self._model_path = model_path
        self._files: dict[str, tuple[Path, int]] = {}  # by location: the file with its links followed, and its size
        self._ranges: dict[tuple[Path, int, int], Array] = {}  # tied weights share one
        self._bytes_read = collections.Counter[Path]()

    @property
    def nbytes(self) -> int:
        return self._bytes_read.total()

    def read(self, proto: onnx.TensorProto, nbytes: int, tensor: str) -> Array:
        """Reads a tensor's data. `nbytes` is what its type and shape need, and `tensor` names it in errors."""
        entries = {entry.key: text_of(entry.value) for entry in proto.external_data}
        location = entries.get("location", "")
        offset = _number(entries, "offset", tensor)
        if (length := _number(entries, "length", tensor) or nbytes) != nbytes:
            raise ValidationError(
                tensor, verb="holds", actual=f"{length} bytes", expected=f"{nbytes}, for the shape {proto.dims}"
            )
        field = f'{tensor}: its file "{location}"'
        try:
            if location not in self._files:
                self._files[location] = self._find(location, field)
            return self._read_range(*self._files[location], offset, nbytes, field)
        except OSError as error:
            raise ValidationError(field, actual=f"unreadable ({error.strerror})", expected="its weights") from None

    def _find(self, location: str, field: str) -> tuple[Path, int]:
        if self._model_path is None:
            why = "Give the path of the model's file, and not its contents."
            raise ValidationError(field, actual="in no known folder", expected="it beside the model", why=why)
        folder, given = self._model_path.parent, PureWindowsPath(location)  # which takes either kind of slash
        if given.anchor or ".." in given.parts or not given.parts or "\0" in location:
            raise ValidationError(
                field, actual="no path under the model's folder", expected='a relative one without ".."'
            )
        path = _resolved(folder.joinpath(*given.parts))
        # In Hugging Face's cache, the model and its weights are links into one folder of blobs.
        if not path.is_relative_to(_resolved(folder)) and path.parent != _resolved(self._model_path).parent:
            raise ValidationError(field, actual="a link out of the model's folder", expected=f"a file under {folder}")
        if not path.is_file():
            why = "The model keeps its weights in files of their own, which must be copied or downloaded with it."
            actual = "no plain file" if path.exists() else "missing"
            raise ValidationError(field, actual=actual, expected=f"a file under {folder}", why=why)
        with path.open("rb") as file:
            if LFS_POINTER.match(file.read(64)):
                raise ValidationError(field, actual="a Git LFS pointer", expected="its weights", why=LFS_REMEDY)
        return path, path.stat().st_size

    def _read_range(self, path: Path, size: int, offset: int, nbytes: int, field: str) -> Array:
        if (key := (path, offset, nbytes)) not in self._ranges and offset + nbytes <= size:
            self._bytes_read[path] += nbytes
            if self._bytes_read[path] > limits.MAX_READS_OF_A_FILE * size:
                expected = f"tensors that take at most {limits.MAX_READS_OF_A_FILE} times its size"
                raise ValidationError(field, verb="has", actual="tensors that overlap", expected=expected)
            with path.open("rb") as file:
                file.seek(offset)
                read = np.frombuffer(file.read(nbytes), np.uint8)
            self._ranges[key] = shared_constant(read, len(read))
        if len(data := self._ranges.get(key, np.empty(0, np.uint8))) != nbytes:
            why = "It is truncated, or belongs to another model."
            raise ValidationError(
                field, verb="has", actual=f"{size} bytes", expected=f"at least {offset + nbytes}", why=why
            )
        return data


def _resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))  # unlike Path.resolve, it takes a loop of links


def _number(entries: dict[str, str], key: str, tensor: str) -> int:
    text = entries.get(key, "0")
    if not (text.isascii() and text.isdigit() and len(text) <= 20):
        raise ValidationError(f"{tensor}: its {key}", actual=repr(text), expected="a count of bytes")
    return int(text)
