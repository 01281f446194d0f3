"""DxDispatch's dialect of JSON: comments, trailing commas, repeated keys and text after the root."""

import re
from typing import Any

import rapidjson

from anydml.dxdispatch.report import Report, join
from anydml.schema.json.json_values import Object, show

MAX_FILE_SIZE = 64 << 20
MAX_DEPTH = 64

_TOO_DEEP = f"Arrays and objects are nested more than {MAX_DEPTH} deep."


class _JsonObject(dict[str, Any]):
    """A JSON object. It maps a repeated key to its first value, and `repeated` maps it to its last."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        self.repeated: dict[str, Any] = {}
        for key, value in pairs:
            if key in self:
                self.repeated[key] = value
            else:
                self[key] = value


class _Decoder(rapidjson.Decoder):
    def start_object(self) -> list[tuple[str, Any]]:
        return []

    def end_object(self, pairs: list[tuple[str, Any]]) -> _JsonObject:
        return _JsonObject(pairs)


class _TooDeep(Exception):
    """The message is the path of the container that is nested too deeply."""


def by_name(source: Object) -> dict[str, Any]:
    """Among resources, dispatchables and bindings, DxDispatch takes the last of a repeated name, not the first."""
    return {**source, **getattr(source, "repeated", {})}


def read_document(report: Report) -> Object | None:
    """The root object of the report's file, or None with the reason in the report."""
    text = _read_text(report)
    root = None if text is None else _parse(text, report)
    if report.error_count:
        return None
    if not isinstance(root, _JsonObject):
        report.add("error", "", f"The file holds {show(root)[:100]}; expected an object with resources and commands.")
        return None
    try:
        _check_structure(root, "", 1, report)
    except _TooDeep as error:
        report.add("error", str(error), _TOO_DEEP)
        return None
    return root


def _read_text(report: Report) -> str | None:
    if report.file.suffix.lower() == ".onnx":
        report.add("error", "", "This is an ONNX model, which needs ONNX Runtime. anydml reads .json model files.")
        return None
    try:
        with report.file.open("rb") as file:
            data = file.read(MAX_FILE_SIZE + 1)
        if len(data) <= MAX_FILE_SIZE:
            return re.sub(r"\r\n?", "\n", data.decode("utf-8-sig"))
        report.add("error", "", f"The file is over {MAX_FILE_SIZE >> 20} MiB. Keep large values in .npy files.")
    except OSError as error:
        report.add("error", "", f"The file cannot be read: {error.strerror}.")
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(errors="replace")
        report.add_at_line("error", before, "The text is not UTF-8. Save the file with that encoding.")
    return None


def _parse(text: str, report: Report) -> Any:
    decode = _Decoder(parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS, number_mode=rapidjson.NM_NONE)
    try:
        return decode(text)
    except (ValueError, RecursionError) as error:  # rapidjson stops at Python's recursion limit, with stack to spare
        found = re.fullmatch(r"Parse error at offset (\d+): (.*)", str(error))
        offset, reason = (int(found[1]), found[2]) if found else (0, str(error))
        before = text.encode()[:offset].decode(errors="ignore")
        if "root must not be followed" in reason:
            report.add_at_line("warning", before, "The text after the model's closing brace is ignored.")
            return decode(before)
        seen = text[len(before) : len(before) + 20].partition("\n")[0]
        if seen:
            reason += f" The text here is {seen!r}."
        if seen.lower().startswith(("nan", "inf")):
            reason += ' Write "nan", "inf" or "-inf", in quotes.'
        report.add_at_line("error", before, _TOO_DEEP if isinstance(error, RecursionError) else reason)
        return None


def _check_structure(container: _JsonObject | list[Any], path: str, depth: int, report: Report) -> None:
    """Warns of repeated keys, and limits the nesting."""
    if depth > MAX_DEPTH:
        raise _TooDeep(path)
    if isinstance(container, list):
        children = [(f"{path}[{i}]", item) for i, item in enumerate(container) if isinstance(item, _JsonObject | list)]
    else:
        takes_last = path in ("resources", "dispatchables") or path.endswith(".bindings")
        for key in container.repeated:
            report.add(
                "warning", join(path, key), f"{key} is repeated. The {'last' if takes_last else 'first'} counts."
            )
        members = (*container.items(), *container.repeated.items())
        children = [(join(path, key), item) for key, item in members if isinstance(item, _JsonObject | list)]
    for child_path, child in children:
        _check_structure(child, child_path, depth + 1, report)
