"""Run-time assertions on a node's data, such as indices in range. A session refuses a run that breaks one.

The kernels stay in bounds whatever the data holds, so all of a stage's requirements are looked at after it has run.
"""

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.ir.expr import BOOL, INT64
from anydml.onnx.evaluation.builder import Requirement, current_builder
from anydml.onnx.evaluation.tensor import Tensor
from anydml.symbolic import formatted


def require_range(values: Tensor, least: int, most: int, field: str) -> None:
    if values.is_float or values.dtype == BOOL:
        raise ValidationError(field, verb="has type", actual=values.dtype, expected="an integer type")
    expected = formatted("one from {} to {}", least, most)
    values = values.repeated or values
    if values.elements is not None or not values.size:
        for value in values.elements or ():
            if not least <= value <= most:
                raise ValidationError(field, actual=value, expected=expected)
    elif values.is_fixed:
        array = values.read()
        if int(array.min()) < least or int(array.max()) > most:
            raise ValidationError(field, actual=array[(array < least) | (array > most)].flat[0], expected=expected)
    elif (builder := current_builder()).may_cut:  # a graph alone has no way to refuse
        wide = values.astype(INT64)
        holds = dml.reduce(((wide >= least) & (wide <= most)).expression, function="min").reshape(1)
        builder.requirements.append(
            Requirement(holds, ValidationError(field, actual="out of range", expected=expected))
        )


def require_indices(indices: Tensor, length: int) -> None:
    """Requires indices to be within an axis. Negative ones count from the end."""
    require_range(indices, -length, length - 1, "An index")
