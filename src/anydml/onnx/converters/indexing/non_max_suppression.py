"""Non-maximum suppression. The greedy choice is a loop that the data ends, over all batches and classes at once."""

import functools
import math

import onnx.parser

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.ir.expr import BOOL, INT64
from anydml.onnx.converters.composition import apply, maximum, minimum, require_one_of, where
from anydml.onnx.converters.generators.ranges import arange
from anydml.onnx.converters.indexing.sort import top_k
from anydml.onnx.converters.reduction.reductions import reduce
from anydml.onnx.evaluation.evaluator import Subgraph
from anydml.onnx.evaluation.operand_checks import require_one_type
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, Value, constant, empty, full
from anydml.onnx.model.parser import Parser
from anydml.onnx.model.structure import GraphBody, OpsetScope

FEWEST_CANDIDATES = 64  # per class. Counts are rounded up to this times a power of 4, so few stages are compiled

# The axes are batch, class and candidate, with the best score first. In each class, an iteration keeps the first
# candidate that is still open, and closes those that overlap it.
_OPSET = 18
_GREEDY_CHOICE = """
choose (limit, threshold, y1, x1, y2, x2, area, box_numbers, positions, candidates, nothing) => (selected) {
    left, chosen = Loop (limit, "", candidates, nothing) <body = step (i, goes_on, open, kept) => (any, rest, more) {
        first = ArgMax <axis = 2> (open)
        is_first = Equal (positions, first)
        is_new = And (is_first, open)
        more = Or (kept, is_new)

        first_y1 = GatherElements <axis = 2> (y1, first)
        first_x1 = GatherElements <axis = 2> (x1, first)
        first_y2 = GatherElements <axis = 2> (y2, first)
        first_x2 = GatherElements <axis = 2> (x2, first)
        first_area = GatherElements <axis = 2> (area, first)
        top = Max (y1, first_y1)
        start = Max (x1, first_x1)
        bottom = Min (y2, first_y2)
        end = Min (x2, first_x2)
        signed_height = Sub (bottom, top)
        signed_width = Sub (end, start)
        height = Relu (signed_height)
        width = Relu (signed_width)
        intersection = Mul (height, width)
        areas = Add (area, first_area)
        union = Sub (areas, intersection)
        ratio = Div (intersection, union)
        overlaps = Greater (ratio, threshold)

        closes = Or (is_first, overlaps)
        stays = Not (closes)
        rest = And (open, stays)
        any = ReduceMax <keepdims = 0> (rest)
    }>
    columns = NonZero (chosen)
    rows = Transpose (columns)
    boxes = GatherND (box_numbers, rows)
    one = Constant <value_ints = [1]> ()
    box_column = Unsqueeze (boxes, one)
    groups, ranks = Split <axis = 1, num_outputs = 2> (rows)
    selected = Concat <axis = 1> (groups, box_column)
}
"""


@functools.cache
def _greedy_choice() -> GraphBody:
    return Parser().function(onnx.parser.parse_function(_GREEDY_CHOICE), OpsetScope({"": _OPSET}, {}))


@converts("NonMaxSuppression")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    limit: Tensor | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    *,
    center_point_box: int = 0,
) -> Value:
    """A row of batch, class and box for each box that is kept: at most `limit` in a class, the best first."""
    require_one_of("center_point_box", center_point_box, 0, 1)
    require_one_type(boxes, scores)
    if scores.rank != 3 or boxes.shape != (scores.shape[0], scores.shape[2], 4):
        expected = "(batches, boxes, 4) and (batches, classes, boxes)"
        raise ValidationError(
            "The boxes and scores", verb="have shapes", actual=(boxes.shape, scores.shape), expected=expected
        )
    threshold = constant(0, boxes.dtype) if iou_threshold is None else iou_threshold.reshape(())
    if threshold.known is not None and not 0 <= threshold.item() <= 1:
        raise ValidationError("iou_threshold", actual=threshold.item(), expected="one from 0 to 1")
    if limit is None or not scores.size:
        return empty((0, 3), INT64)

    candidates, order = _candidates(scores, score_threshold)
    corners = [
        apply(dml.gather_elements, corner[:, None].broadcast_to(scores.shape), order, axis=2)
        for corner in _corners(boxes, bool(center_point_box))
    ]
    area = (corners[2] - corners[0]) * (corners[3] - corners[1])
    positions = arange(order.shape[2])
    nothing = full(order.shape, False, BOOL)
    arguments = [limit.reshape(()), maximum(threshold, 0), *corners, area, order, positions, candidates, nothing]
    return Subgraph(_greedy_choice(), {}).call(arguments)[0]


def _candidates(scores: Tensor, threshold: Tensor | None) -> tuple[Tensor, Tensor]:
    """Which of each class's best boxes pass the threshold, and their numbers. All that pass are among them."""
    length = scores.shape[2]
    if threshold is None:
        return full(scores.shape, True, BOOL), top_k(scores, length)[1]
    passes = scores > threshold.reshape(())
    if length > FEWEST_CANDIDATES:
        most = reduce(reduce(passes.astype(INT64), "sum", (2,)), "max", (0, 1, 2))
        sizes = [FEWEST_CANDIDATES * 4**power for power in range(math.ceil(math.log(length, 4)))]
        length = min(length, sizes[reduce((constant(sizes, INT64) < most).astype(INT64), "sum", (2,)).item()])
    best, order = top_k(where(passes, scores, -math.inf), length)
    return best > threshold.reshape(()), order


def _corners(boxes: Tensor, are_centered: bool) -> list[Tensor]:
    """The two lower coordinates, and then the two upper ones."""
    a, b = boxes[..., :2], boxes[..., 2:]
    low, high = (a - b * 0.5, a + b * 0.5) if are_centered else (minimum(a, b), maximum(a, b))
    return [low[..., 0], low[..., 1], high[..., 0], high[..., 1]]
