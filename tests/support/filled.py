"""Descriptions for testing conversions, which do not ask whether a description would compile."""

import anydml as dml
from anydml.schema.fields import Kind


def filled(kind, optional=True):
    """A description with a different value in every field. Without `optional`, the optional fields are left out."""

    def value(field, n):
        if field.is_tensor:
            return dml.TensorDesc(n % 13 + 1, (n + 1, 3), (7, 2) if n % 2 else None, n % 2, 2**40 + n, 16 * n)
        if field.enum is dml.TensorDataType:
            return "int64" if optional else "float16"
        return {
            Kind.OPERATOR: dml.ops.ActivationLinear(Alpha=n, Beta=-float("inf")),
            Kind.FLOAT: n + 0.1,
            Kind.BOOL: optional,
            Kind.UINT: 2**32 - 1 - n,
            Kind.INT: n - 2**31,
            Kind.SCALAR_UNION: n - 2**63 if optional else n + 0.1,
            Kind.SCALE_BIAS: (n + 0.1, -n),
            Kind.SIZE_2D: (n, 2**32 - 1),
            Kind.ENUM: field.enum and list(field.enum)[-1],
        }[field.kind]

    return kind(
        **{
            field.name: [value(field, n + i) for i in range(3)] if field.count else value(field, n)
            for n, field in enumerate(kind.fields())
            if optional or not field.optional
        }
    )
