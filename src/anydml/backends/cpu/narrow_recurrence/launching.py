"""Gives the cells and the rows of narrow layers their slots, and divides them into tasks."""

from collections.abc import Iterator, Sequence

from anydml.backends.cpu.codegen.formulas import slow_paths
from anydml.backends.cpu.codegen.memory import Access
from anydml.backends.cpu.launch import Argument, Launch, byte_strides, split_work
from anydml.backends.cpu.narrow_recurrence.grouping import VECTOR_BYTES, NarrowCell, NarrowLayers
from anydml.backends.cpu.narrow_recurrence.kernel import MAX_TASK_VECTORS, NarrowRecurrence, PackSlots, SlotProduct
from anydml.backends.cpu.target import Target
from anydml.core.layout import ceil_div
from anydml.ir.expr import Expr, compute_type
from anydml.ir.recurrent import Recurrent
from anydml.ir.view import View, temporary
from anydml.symbolic import formatted, smaller

STEP_NANOSECONDS = 20  # for the formulas of one vector
MULTIPLY_ADD_NANOSECONDS = 0.2
# From this many steps of a vector on, two vectors run at once and hide each other's latency. That compiles more slowly.
MANY_VECTORS = 128


def launch_narrow_layers(layers: NarrowLayers, target: Target, threads: int) -> Iterator[Launch]:
    first = layers.cells[0]
    steps, rows, hidden = first.cell.sizes
    slots = layers.lanes // layers.slot_lanes
    together = min(1 << (len(layers.cells) - 1).bit_length(), slots)
    # Spare slots repeat the last cell, and so store the same values again.
    cells = [*layers.cells, *[layers.cells[-1]] * (-len(layers.cells) % together)]
    blocks = [cells[start : start + together] for start in range(0, len(cells), together)]

    arguments: dict[str, Argument | Sequence[Argument]] = {}
    reads = [
        view for cell in layers.cells for name, view in cell.views.items() if name.startswith(("input", "initial"))
    ]
    for number, (_, bias) in enumerate(first.matrices):
        for part, name in enumerate(["weights", "bias"] if bias else ["weights"]):
            packs = [_pack([cell.matrices[number][part] for cell in block], layers) for block in blocks]
            yield from packs
            arguments[f"{name}{number}"] = packed = [pack.outputs[0] for pack in packs]
            reads += packed
    for name, view in first.views.items():
        views = [_in_order_of_use(cell, name) for cell in cells]
        arguments[name] = views
        arguments[f"{name}_strides"] = [s for own in views for s in byte_strides(own, range(len(own.sizes) - 1))]
        arguments[f"{name}_lane_stride"] = byte_strides(view, [-1])

    has_many_rows = rows * together >= 4 * slots and steps * rows * together >= MANY_VECTORS * slots
    kernel = _kernel(layers, together, 2 if has_many_rows and target.vector_bytes == VECTOR_BYTES else 1)
    rows_at_once = kernel.vectors * slots // together
    multiply_adds = sum(product.gates * product.k_size for product in kernel.products)
    row_groups = ceil_div(rows, rows_at_once)
    nanoseconds = steps * row_groups * kernel.vectors * (STEP_NANOSECONDS + MULTIPLY_ADD_NANOSECONDS * multiply_adds)
    _, share = split_work(row_groups, nanoseconds, ceil_div(threads, len(blocks)))
    share = smaller(share, MAX_TASK_VECTORS // kernel.vectors)
    row_tasks = ceil_div(row_groups, share)
    arguments |= {"steps": steps, "rows": rows, "share": share * rows_at_once, "row_tasks": row_tasks}
    yield Launch(
        kernel,
        arguments,
        reads=tuple(reads),
        outputs=layers.writes,
        tasks=len(blocks) * row_tasks,
        nanoseconds=len(blocks) * nanoseconds,
        threads=threads,
        flops=2 * len(layers.cells) * steps * rows * hidden * multiply_adds,
        summary=Recurrent(tuple(narrow.cell for narrow in layers.cells), None),
        summary_parts=[narrow.projection for narrow in layers.cells if narrow.projection],
        slow_paths=slow_paths(first.cell.formulas),
    )


def _kernel(layers: NarrowLayers, together: int, vectors: int) -> NarrowRecurrence:
    first = layers.cells[0]
    cell = first.cell
    operands: list[Expr | None] = [None] if first.projection else []
    operands += [product.operands[0] for product in cell.products]
    products = (
        SlotProduct(weights.sizes[0], weights.sizes[2], bias is not None, operand)
        for (weights, bias), operand in zip(first.matrices, operands, strict=True)
    )
    return NarrowRecurrence(
        dtype=cell.dtype,
        hidden=cell.sizes[2],
        slot_lanes=layers.slot_lanes,
        cells=together,
        vectors=vectors,
        products=tuple(products),
        updates=tuple(state.update for state in cell.states),
        outputs=tuple(output.values for output in cell.outputs),
        views=tuple((name, Access.along(view, -1)) for name, view in first.views.items()),
    )


def _in_order_of_use(narrow: NarrowCell, name: str) -> View:
    """The view with its rows first, and with its steps, if it has any, in the order in which the cell takes them."""
    view = narrow.views[name]
    if len(view.sizes) == 2:
        return view
    view = view[::-1] if narrow.cell.reverse else view
    return view.pick_axes([1, 0, *range(2, len(view.sizes))])


def _pack(sources: Sequence[View | None], layers: NarrowLayers) -> Launch:
    """Packs the weights, or the biases, of the cells that share a vector."""
    views = [view if len(view.sizes) == 3 else view[:, :, None] for view in sources if view]
    first = views[0]
    gates, _, k_size = first.sizes
    name = formatted("packed {}", first.buffer.name)
    packed = temporary(name, compute_type(first.dtype), (k_size, gates, layers.lanes))
    arguments: dict[str, Argument | Sequence[Argument]] = {
        "sources": [views[lane // layers.slot_lanes % len(views)] for lane in range(layers.lanes)],
        "packed": packed,
        "sizes": first.sizes,
        "strides": byte_strides(first, range(3)),
        "slot_lanes": layers.slot_lanes,
    }
    return Launch(
        PackSlots(first.dtype),
        arguments,
        reads=tuple(views),
        outputs=(packed,),
        tasks=1,
        nanoseconds=packed.count,
        summary=formatted("packs {} into the slots of a vector", first.buffer.name),
    )
