"""The one exception with which anydml refuses anything."""

import dataclasses
import re
from collections.abc import Iterable

from anydml.core.stored import Stored

_CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclasses.dataclass(eq=False)
class ValidationError(Stored, ValueError):
    """A refusal, which reads "OPERATOR: FIELD VERB ACTUAL; expected EXPECTED. WHY". No native code has run."""

    field: str
    _: dataclasses.KW_ONLY
    verb: str = "is"  # joins the field to what was seen, as in "has sizes"
    actual: object
    expected: object
    why: str = ""
    operator: str | None = None
    label: str | None = None  # the user's name for the operator

    def __str__(self) -> str:
        context = " ".join(filter(None, [self.operator, self.label and f'"{self.label}"']))
        message = f"{self.field} {self.verb} {_shorten(self.actual)}; expected {_shorten(self.expected)}."
        if context:
            message = f"{context}: {message}"
        if self.why:
            message += f"\n{self.why}"
        return without_control_codes(message)

    def within(self, operator: str | None, field: str = "") -> "ValidationError":
        """A copy of this error that names `operator`, and whose own field is nested in `field`."""
        return dataclasses.replace(self, operator=operator, field=f"{field}.{self.field}" if field else self.field)


def raise_first(errors: Iterable[ValidationError]) -> None:
    """Raises the first of the errors, if there is one. The others are never computed."""
    if (error := next(iter(errors), None)) is not None:
        raise error


def without_control_codes(text: str) -> str:
    """Writes control codes as escapes, so that a name from a file cannot steer a terminal."""
    return _CONTROL_CODES.sub(lambda code: f"\\x{ord(code[0]):02x}", text)


def _shorten(value: object, limit: int = 300) -> str:
    text = str(value)
    return text if len(text) <= limit else text[:limit] + "..."
