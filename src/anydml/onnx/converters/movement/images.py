"""Moving pixels between the channels and the spatial axes, and the old ImageScaler."""

from collections.abc import Sequence

from anydml import functions as dml
from anydml.onnx.converters.composition import apply, require_one_of, with_type_of
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor

_ORDERS = {"DCR": "depth_column_row", "CRD": "column_row_depth"}


@converts("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    require_one_of("mode", mode, *_ORDERS)
    return with_type_of(apply(dml.depth_to_space1, x, block_size=blocksize, order=_ORDERS[mode]), x)


@converts("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    require_one_of("mode", mode, *_ORDERS)
    return with_type_of(apply(dml.space_to_depth1, x, block_size=blocksize, order=_ORDERS[mode]), x)


@converts("ImageScaler")
def image_scaler(x: Tensor, *, bias: Sequence[float] = (), scale: float = 1.0) -> Tensor:
    return apply(dml.value_scale_2d, x, scale=scale, bias=bias or [0.0] * x.shape[1])
