"""Paths in model files, which come from Windows: a backslash separates folders, and letter case does not count."""

import os
from pathlib import Path, PureWindowsPath

from anydml.core.exceptions import ValidationError
from anydml.schema.json.json_values import read_string, show


def read_path(value: object, field: str) -> Path:
    text = read_string(value, field)
    if not text or "\0" in text:
        raise ValidationError(field, actual=show(text), expected="a file's path")
    path = Path(text.replace("\\", "/"))
    if not path.drive and (drive := PureWindowsPath(text).drive):
        why = f"{drive} is a drive or a share of Windows, which this system does not have."
        raise ValidationError(field, actual=show(text), expected="a relative path", why=why)
    return path


def in_any_case(folder: Path, given: Path, field: str) -> Path:
    """Resolves a path within a folder. A part that does not exist as it is spelt is sought in any letter case."""
    path = folder
    for part in given.parts:
        found = []
        if path.is_dir() and not os.path.lexists(path / part):
            found = sorted(entry.name for entry in path.iterdir() if entry.name.lower() == part.lower())
        if len(found) > 1:
            why = f"{path} holds {' and '.join(found)}, which differ only in letter case."
            raise ValidationError(field, actual=show(str(given)), expected="the exact spelling", why=why)
        path /= found[0] if found else part
    return path


def find_file(given: Path, input_folder: Path) -> Path:
    """Looks in the input folder and the working directory for the exact spelling, and then for any letter case."""
    try:
        paths = (in_any_case(folder, given, "sourcePath") for folder in (input_folder, Path()))
        path = next((path for path in (input_folder / given, given) if path.exists()), None)
        path = path or next(filter(Path.exists, paths), given)
        if not path.is_file():
            why = f"It is looked for in {input_folder.absolute()}, and then in the working directory."
            raise ValidationError("sourcePath", actual=show(str(given)), expected="a file that exists", why=why)
        with path.open("rb"):  # so that checking a model finds an unreadable file too
            return path
    except OSError as error:
        raise ValidationError(
            "sourcePath", actual=show(str(given)), expected="a readable file", why=str(error)
        ) from None
