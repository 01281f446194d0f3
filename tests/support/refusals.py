"""Changes a valid description, and sees which field is then refused."""

import dataclasses

import anydml as dml
from anydml.schema.validation import errors


def tensor(*sizes, dtype="float32"):
    return dml.TensorDesc(dtype, sizes)


def refused_field(desc, **changes):
    """The field of the first error after these changes. A tuple in place of a tensor gives that tensor's new sizes."""
    assert not errors(desc, strict=True)
    for name, value in changes.items():
        if isinstance(old := getattr(desc, name), dml.TensorDesc) and isinstance(value, tuple):
            changes[name] = dml.TensorDesc(old.DataType, value)
    return errors(dataclasses.replace(desc, **changes), strict=False)[0].field
