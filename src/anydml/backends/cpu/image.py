"""A plan's image: its code, tables and constants as plain data that holds no address, and runs with no compiler.

Loading an image allocates two blocks, links the tables, and runs the setup, which fills the blocks. Only the block of
prepared constants is kept after that.
"""

import enum
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from anydml.backends.cpu import jit
from anydml.backends.cpu.allocation import ALIGNMENT, aligned_zeros
from anydml.backends.cpu.dispatcher import Dispatcher
from anydml.backends.cpu.plan_table import Anchor, PlanTable, Symbol, write_table
from anydml.backends.cpu.pool import shared_pool
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE
from anydml.core.arrays import Array
from anydml.core.layout import round_up
from anydml.ir.plan import Arena, Location, Plan
from anydml.ir.view import COUNTER, Buffer

if TYPE_CHECKING:
    from anydml.backends.cpu.launch import Launch


class Section(enum.IntEnum):
    """Where a symbol lies, and so what its position means."""

    POOL = 0  # it has no position
    CODE = 1  # the number of an object file, whose `main` it is
    CONSTANT = 2  # the number of a constant
    PREPARED = 3  # an offset in what the setup writes for the steps
    TEMPORARY = 4  # an offset in what the setup writes for itself


class ImageTable(NamedTuple):
    table: PlanTable
    symbols: Sequence[tuple[int, int]]  # the section and position of each, after the table itself


class PlanImage(NamedTuple):
    objects: Sequence[jit.ObjectFile]
    constants: Sequence[Array]  # as bytes: the plan's constants, and the kernels' tables
    setup: ImageTable | None
    steps: ImageTable
    argument_count: int
    scratch_bytes: int
    prepared_bytes: int
    temporary_bytes: int


def setup_arenas(plan: Plan["Launch"]) -> tuple[Arena, Arena]:
    """What the setup writes for the steps, in their order of use, and what it writes for itself."""
    written = dict.fromkeys(view.buffer for step in plan.setup for view in step.writes)
    prepared = _consecutive([buffer for buffer in plan.prepared if buffer in written])
    return prepared, _consecutive([buffer for buffer in written if buffer not in plan.prepared])


def image_of(plan: Plan["Launch"], target: Target) -> PlanImage:
    prepared, temporary = setup_arenas(plan)
    locations = {**plan.dispatch_locations(), COUNTER: Location(0, 0)}
    units: dict[str, tuple[int, jit.Unit]] = {}  # by key, with their numbers
    constants: dict[int, tuple[int, Array]] = {}  # by identity, with their numbers

    def position(symbol: Symbol) -> tuple[int, int]:
        if isinstance(symbol, Anchor):
            return Section.POOL, 0
        if isinstance(symbol, jit.Unit):
            return Section.CODE, units.setdefault(symbol.key_for(target), (len(units), symbol))[0]
        if isinstance(symbol, Buffer):
            if symbol in prepared.offsets:
                return Section.PREPARED, prepared.offsets[symbol]
            if symbol in temporary.offsets:
                return Section.TEMPORARY, temporary.offsets[symbol]
            symbol = plan.constants[symbol]
        return Section.CONSTANT, constants.setdefault(id(symbol), (len(constants), symbol))[0]

    def table_of(launches: Sequence["Launch"]) -> ImageTable:
        table, symbols = write_table(launches, locations)
        return ImageTable(table, [position(symbol) for symbol in symbols[1:]])

    setup = table_of(plan.setup) if plan.setup else None
    steps = table_of(plan.steps)
    return PlanImage(
        objects=[code.file for code in jit.load([unit for _, unit in units.values()], target)],
        constants=[array.ravel().view(np.uint8) for _, array in constants.values()],
        setup=setup,
        steps=steps,
        argument_count=len(plan.arguments),
        scratch_bytes=plan.scratch.nbytes,
        prepared_bytes=prepared.nbytes,
        temporary_bytes=temporary.nbytes,
    )


def _consecutive(buffers: Sequence[Buffer]) -> Arena:
    offsets = {}
    end = 0
    for buffer in buffers:
        offsets[buffer] = end
        end += round_up(buffer.nbytes, ALIGNMENT)
    return Arena(offsets, end)


def load_image(image: PlanImage, target: Target) -> Dispatcher:
    """Runs the setup. The image must have been made for `target`, and its constants must never change."""
    code = jit.link(image.objects, target)
    blocks: dict[int, Array] = {
        Section.PREPARED: aligned_zeros(image.prepared_bytes, np.uint8),
        Section.TEMPORARY: aligned_zeros(image.temporary_bytes, np.uint8),
    }
    starts = {Section.POOL: shared_pool().address} | {section: block.ctypes.data for section, block in blocks.items()}

    def dispatcher(part: ImageTable, argument_count: int, scratch_bytes: int) -> Dispatcher:
        kept: list[object] = [code, blocks[Section.PREPARED]]
        addresses = []
        for section, position in part.symbols:
            if section == Section.CODE:
                addresses.append(code[position].addresses["main"])
            elif section == Section.CONSTANT:
                constant = image.constants[position]
                kept.append(constant := _aligned(constant) if part is image.steps else constant)
                addresses.append(constant.ctypes.data)
            else:
                addresses.append(starts[section] + position)
        table = part.table.linked(addresses)
        return Dispatcher(table, kept, argument_count=argument_count, scratch_bytes=scratch_bytes, threads=0, team=None)

    if image.setup:
        dispatcher(image.setup, argument_count=0, scratch_bytes=0).run()
    return dispatcher(image.steps, image.argument_count, image.scratch_bytes)


def _aligned(constant: Array) -> Array:
    if constant.ctypes.data % CACHE_LINE == 0:
        return constant
    copy = aligned_zeros(constant.nbytes, np.uint8)
    copy[:] = constant
    return copy
