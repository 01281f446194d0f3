"""Branches and loops."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from anydml.core.exceptions import ValidationError
from anydml.ir.expr import INT64
from anydml.onnx.converters.control_flow.iteration import Iterations, repeat, stacked
from anydml.onnx.converters.control_flow.loop_invariants import Invariants, source_of
from anydml.onnx.evaluation.evaluator import Subgraph
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, Value, constant
from anydml.onnx.model.structure import GraphBody
from anydml.schema.arguments import to_axis


@converts("If")
def branch(condition: Tensor, *, then_branch: Subgraph, else_branch: Subgraph) -> tuple[Value, ...]:
    return tuple((then_branch if condition.item() else else_branch).call([]))


@converts("Loop")
def loop(
    count: Tensor | None = None, condition: Tensor | None = None, *initial: Value, body: Subgraph
) -> tuple[Value, ...]:
    """The body takes the iteration's number, the condition and the carried values.

    It gives the condition, the carried values, and an item of each stacked output. As in ONNX Runtime, the body's
    condition ends the loop even if the node has none.
    """
    _check_body(body.body, 2 + len(initial), 1 + len(initial))
    invariants = Invariants(body, initial, first_input=2, first_output=1)
    body = invariants.body
    carried_count = len(invariants.changing)
    declared = body.body.outputs[1 + carried_count :]
    is_for_loop = _keeps_condition(body.body)
    if count is None and condition is None and is_for_loop:
        raise ValidationError(
            "The loop", verb="has", actual="neither a count nor a condition", expected="one that ends"
        )
    if count is not None and (count.size != 1 or count.dtype.kind not in "iu"):
        raise ValidationError("The count of iterations", actual=count, expected="one integer")

    def run(iterations: Iterations, limit: Any, keep_going: Any, *carried: Any) -> list[Any]:
        last = None if limit is None else _one_number(iterations, limit, "The count")
        steps = []
        for number in itertools.count():
            if last is not None and number >= last:
                break
            if not _one_number(iterations, keep_going, "The condition"):
                break
            if is_for_loop and last:
                iterations.expect(last)
            keep_going, *results = iterations.run([iterations.constant(np.array(number, INT64)), keep_going, *carried])
            carried = tuple(results[:carried_count])
            steps.append(results[carried_count:])
        return [*carried, *(stacked(iterations, [step[n] for step in steps], out) for n, out in enumerate(declared))]

    operands = [count, constant(True) if condition is None else condition, *invariants.changing]
    return invariants.repeat(operands, run)


def _keeps_condition(body: GraphBody) -> bool:
    """Whether a loop's body passes a true condition on, as it does for a `for` loop."""
    name = source_of(body.results[0], body)
    return name == body.inputs[1].name or (name in body.constants and bool(body.constants[name].read().all()))


def _one_number(iterations: Iterations, value: Any, field: str) -> Any:
    if value is None or isinstance(value, list) or any(size != 1 for size in value.shape):
        raise ValidationError(
            field, verb="has shape", actual=getattr(value, "shape", "of no tensor"), expected="one element"
        )
    return iterations.number(value)


def _check_body(body: GraphBody, input_count: int, least_outputs: int) -> None:
    if len(body.inputs) != input_count:
        raise ValidationError("body", verb="has an input count of", actual=len(body.inputs), expected=input_count)
    if len(body.outputs) < least_outputs:
        raise ValidationError(
            "body", verb="has an output count of", actual=len(body.outputs), expected=f"at least {least_outputs}"
        )


@converts("Scan", since=9)
def scan(
    *operands: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> tuple[Value, ...]:
    """The body takes the carried values and an item of each input. It gives those values, and items to stack."""
    initial = operands[: _carried_count(operands, num_scan_inputs, body.body)]
    invariants = Invariants(body, initial, first_input=0, first_output=0)
    body = invariants.body
    carried_count = len(invariants.changing)
    declared = body.body.outputs[carried_count:]
    input_axes = _one_each(scan_input_axes, num_scan_inputs, "scan_input_axes")
    input_steps = _steps(scan_input_directions, num_scan_inputs, "scan_input_directions")
    output_axes = _one_each(scan_output_axes, len(declared), "scan_output_axes")
    output_steps = _steps(scan_output_directions, len(declared), "scan_output_directions")
    layouts = zip(operands[len(initial) :], input_axes, input_steps, strict=True)
    scanned = [x.move_axis(to_axis(axis, x.rank), 0)[::step] for x, axis, step in layouts]
    _common_size(scanned, 0)

    def run(iterations: Iterations, *values: Any) -> list[Any]:
        length = values[-1].shape[0]
        iterations.expect(length)
        inputs = [iterations.indexable(x) for x in values[carried_count:]]
        carried, items = _scan(iterations, values[:carried_count], inputs, length, len(declared))
        outputs = zip(items, declared, output_axes, output_steps, strict=True)
        return [*carried, *(stacked(iterations, listed[::step], out, axis) for listed, out, axis, step in outputs)]

    return invariants.repeat([*invariants.changing, *scanned], run)


@converts("Scan")
def scan_batches(
    lengths: Tensor | None, *operands: Tensor, body: Subgraph, num_scan_inputs: int, directions: Sequence[int] = ()
) -> tuple[Value, ...]:
    """At opset 8 every tensor starts with an axis of batches. Past a batch's own length, the outputs hold zeros."""
    carried_count = _carried_count(operands, num_scan_inputs, body.body)
    declared = body.body.outputs
    steps = _steps(directions, num_scan_inputs, "directions")
    batches = _common_size(operands, 0)
    longest = _common_size(operands[carried_count:], 1)

    def run(iterations: Iterations, given_lengths: Any, *values: Any) -> list[Any]:
        own_lengths = [longest] * batches if given_lengths is None else iterations.read(given_lengths).tolist()
        if np.shape(own_lengths) != (batches,) or not all(1 <= length <= longest for length in own_lengths):
            raise ValidationError(
                "sequence_lens", actual=own_lengths, expected=f"{batches} lengths from 1 to {longest}"
            )
        iterations.expect(sum(own_lengths))
        values = tuple(map(iterations.indexable, values))
        rows = []
        for batch, length in enumerate(own_lengths):
            inputs = [x[batch, :length][::step] for x, step in zip(values[carried_count:], steps, strict=True)]
            initial = [x[batch, ...] for x in values[:carried_count]]
            row, items = _scan(iterations, initial, inputs, length, len(declared) - carried_count)
            for listed, out in zip(items, declared[carried_count:], strict=True):
                padding = [iterations.constant(np.zeros(listed[0].shape, listed[0].dtype))] * (longest - length)
                row.append(stacked(iterations, listed + padding, out))
            rows.append(row)
        return [stacked(iterations, [row[n] for row in rows], out) for n, out in enumerate(declared)]

    return repeat(body, [lengths, *operands], run)


def _scan(
    iterations: Iterations, carried: Sequence[Any], inputs: Sequence[Any], length: int, stacked_count: int
) -> tuple[list[Any], list[list[Any]]]:
    """The last carried values, and the items of each stacked output."""
    steps = []
    for at in range(length):
        results = iterations.run([*carried, *(x[at, ...] for x in inputs)])
        carried = results[: len(carried)]
        steps.append(results[len(carried) :])
    return list(carried), [[step[n] for step in steps] for n in range(stacked_count)]


def _carried_count(operands: Sequence[Tensor], scanned_count: int, body: GraphBody) -> int:
    if not 1 <= scanned_count <= len(operands):
        raise ValidationError("num_scan_inputs", actual=scanned_count, expected=f"one from 1 to {len(operands)}")
    _check_body(body, len(operands), len(operands) - scanned_count)
    return len(operands) - scanned_count


def _one_each(values: Sequence[int], count: int, field: str) -> Sequence[int]:
    """Checks that an attribute has `count` numbers, which default to zeros."""
    if len(values) not in (0, count):
        raise ValidationError(field, actual=values, expected=f"{count} numbers")
    return values or [0] * count


def _steps(directions: Sequence[int], count: int, field: str) -> list[int]:
    if not set(directions) <= {0, 1}:
        raise ValidationError(field, actual=directions, expected="0 for forwards and 1 for backwards")
    return [-1 if is_reversed else 1 for is_reversed in _one_each(directions, count, field)]


def _common_size(tensors: Sequence[Tensor], axis: int) -> int:
    sizes = [x.shape[axis] for x in tensors]
    if any(size != sizes[0] for size in sizes):
        raise ValidationError("The inputs", verb="have lengths", actual=sorted(set(sizes)), expected="one length")
    return sizes[0]
