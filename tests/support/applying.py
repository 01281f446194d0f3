"""Runs an operator as its function would, but on any device and in guarded buffers."""

from anydml import TensorDesc
from tests.support import guarded


def applied(device, kind, *arrays, **attributes):
    """Returns the outputs that are present, in order."""
    desc, _ = kind.describe(*(TensorDesc(array.dtype, array.shape) for array in arrays), **attributes)
    return list(guarded.run(device, desc, dict(zip(kind.tensor_names()[0], arrays, strict=False))).values())
