"""What a tensor asks of the buffer that is bound to it. Arrays, model files and the C library all read this record."""

from dataclasses import dataclass

from anydml.core.enums import TensorFlags
from anydml.core.tensor import TensorDesc, byte_extent

DIRECTML_ALIGNMENT = 16


@dataclass(frozen=True, kw_only=True)
class BufferRequirements:
    """Which buffers may share memory depends on the operator too. That is in `overlap.py`."""

    least_bytes: int
    reason_for_size: str  # a sentence for the error
    alignment: int  # of the first byte
    must_be_constant: bool  # It is bound once, as the operator is compiled.
    may_be_constant: bool


def requirements_of(tensor: TensorDesc, strict: bool) -> BufferRequirements:
    is_owned = TensorFlags.OWNED_BY_DML in tensor.Flags
    if strict:
        return BufferRequirements(
            least_bytes=tensor.TotalTensorSizeInBytes,
            reason_for_size="It must cover TotalTensorSizeInBytes.",
            alignment=max(DIRECTML_ALIGNMENT, tensor.GuaranteedBaseOffsetAlignment),
            must_be_constant=is_owned,
            may_be_constant=is_owned,
        )
    return BufferRequirements(
        least_bytes=byte_extent(tensor),
        reason_for_size="It must reach the last element.",
        alignment=1,
        must_be_constant=is_owned,
        may_be_constant=True,
    )
