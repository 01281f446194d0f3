"""The errors and warnings about a model file, each with its location."""

import contextlib
import dataclasses
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from anydml.core.exceptions import ValidationError
from anydml.schema.json.json_values import Object, nearest

Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Diagnostic:
    severity: Severity
    location: str  # the file, then a line and column or a path such as dispatchables.gru.desc.WeightTensor
    message: str

    def __str__(self) -> str:
        return f"{self.location}: {self.severity}: " + self.message.replace("\n", "\n  ")


@dataclass
class Report:
    """Collects errors and warnings, so that one fault does not hide the next."""

    file: Path
    diagnostics: list[Diagnostic] = field(default_factory=list)
    error_count: int = 0

    def add(self, severity: Severity, path: str, message: str) -> None:
        self._add(Diagnostic(severity, f"{self.file}: {path}" if path else str(self.file), message))

    def add_at_line(self, severity: Severity, before: str, message: str) -> None:
        """`before` is the file's text up to the location."""
        line = before.count("\n") + 1
        column = len(before) - before.rfind("\n")
        self._add(Diagnostic(severity, f"{self.file}:{line}:{column}", message))

    def _add(self, diagnostic: Diagnostic) -> None:
        self.diagnostics.append(diagnostic)
        if diagnostic.severity == "error":
            self.error_count += 1

    def refuse(self, path: str, error: ValidationError, label: str | None = None) -> None:
        """`path` leads to the object that holds the error's field, and `label` names its dispatchable."""
        labelled = dataclasses.replace(error, label=label if error.operator else None)
        self.add("error", join(path, error.field), str(labelled))

    @contextlib.contextmanager
    def at(self, path: str, label: str | None = None) -> Iterator[None]:
        """Records a refusal, and carries on after the block."""
        try:
            yield
        except ValidationError as error:
            self.refuse(path, error, label)

    def warn_of_typos(self, path: str, source: Object, known: Collection[str]) -> None:
        """Outside descriptions, unknown keys such as $schema are usual, so only near misses get a warning."""
        for key in source:
            if key not in known and (meant := nearest(key, known, cutoff=0.8)):
                self.add("warning", join(path, key), f"{key} is not a known key, and is ignored. Did you mean {meant}?")


def join(path: str, key: str | None) -> str:
    return ".".join(filter(None, [path, key]))
