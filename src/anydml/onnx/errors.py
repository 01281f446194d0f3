"""ONNX Runtime's exceptions, so that a program's handlers keep working. Here each is a ValidationError too."""

import dataclasses

from anydml.core.exceptions import ValidationError


class NoSuchFile(ValidationError):
    """The model's file is missing."""


class InvalidProtobuf(ValidationError):
    """The file is no ONNX model, or is damaged."""


class InvalidGraph(ValidationError):
    """The model is malformed, or has something that anydml does not run."""


class InvalidArgument(ValidationError):
    """An option, a feed or a binding is refused."""


class Fail(ValidationError):
    """A run is refused, as where the shapes that are fed do not suit a node."""


def as_error_type(error: ValidationError, kind: type[ValidationError]) -> ValidationError:
    """Converts a plain ValidationError to one of ONNX Runtime's exception types. Any other is left as it is."""
    if type(error) is not ValidationError:
        return error
    values = {field.name: getattr(error, field.name) for field in dataclasses.fields(error)}
    return kind(**values).with_traceback(error.__traceback__)
