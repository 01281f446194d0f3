"""Compiles a program for many shapes, by recording its planning once and replaying that.

There are two levels. One record covers the front end's work, the lowering and the passes, whose decisions seldom depend
on a size. It gives an `Outline`. The choice of kernels depends on sizes far more, so each group of primitives has
records of its own, which equal layers share. A new tile size then costs one small record rather than a whole one.
"""

import functools
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from anydml.backends.interface import Backend, Executable
from anydml.compiler import optimize_program
from anydml.compiler.memory import make_plan
from anydml.core.arrays import Array
from anydml.core.constants import is_shared_constant
from anydml.core.footprint import footprint
from anydml.core.progress import tracked
from anydml.ir.expr import Expr
from anydml.ir.program import Program
from anydml.ir.view import Buffer
from anydml.symbolic import Replayer, Unchanging, is_recording
from anydml.symbolic.structures import template_of
from anydml.symbolic.tape import Record

BYTES_PER_INSTRUCTION = 500  # for both its interpreted and its compiled form

Result = TypeVar("Result")


class _Selector(Unchanging):
    """Chooses the steps for all the groups that differ only in their symbolic sizes and in their buffers."""

    def __init__(self, backend: Backend[Any], build_group: Record) -> None:
        self._backend, self._build_group = backend, build_group
        self.replayer = Replayer[list[Any]](renewed=(Buffer,))

    @functools.cached_property
    def template_bytes(self) -> int:
        """The form by which a selector is found holds its constants once more."""
        return 2 * record_bytes(self._build_group)

    def select(self, *inputs: Any) -> list[Any]:
        return self._backend.select(self._build_group.replay(inputs))


_known_bytes = weakref.WeakKeyDictionary[Record, int]()


def record_bytes(record: Record) -> int:
    if (nbytes := _known_bytes.get(record)) is None:
        constants = footprint(record.constants, skipping=(Unchanging,))
        nbytes = _known_bytes[record] = constants + BYTES_PER_INSTRUCTION * len(record)
    return nbytes


class _Selection(NamedTuple):
    """A group, as its selector takes it."""

    selector: _Selector
    numbers: tuple[float, ...]
    buffers: tuple[Buffer, ...]


class Outline(NamedTuple):
    """A program that lacks only its kernels."""

    groups: Sequence[Any]  # each is a `_Selection`, or the back end's own group if nothing was being recorded
    arguments: tuple[Buffer, ...]
    constants: dict[Buffer, Array]


class ReplayingCompiler(Generic[Result]):
    """Stands for one function of sizes and scalars, which returns a tuple that starts with an `outline`.

    `must_record` is as for a `Replayer`.
    """

    def __init__(self, backend: Backend[Any], *, must_record: bool = False) -> None:
        self.backend = backend
        self.record_count = 0  # at both levels, and never reset, so that an owner can tell when it has grown
        self.replayer = Replayer[Result](must_record=must_record)
        self._selectors = weakref.WeakValueDictionary[Hashable, _Selector]()

    @property
    def replayers(self) -> list[Replayer[Any]]:
        return [self.replayer, *(selector.replayer for selector in self._selectors.copy().values())]

    @property
    def nbytes(self) -> int:
        """About how much memory its records take."""
        selectors = self._selectors.copy().values()
        records = [record for replayer in self.replayers for record in replayer.records()]
        own = sum(selector.template_bytes for selector in selectors) + sum(map(record_bytes, records))
        return own + sum(self.shared.values())

    @property
    def shared(self) -> Mapping[int, int]:
        """The shared constants that its records keep alive, as an executable gives them."""
        values = (value for record in self.replayer.records() for value in record.constants)
        arrays = (value for value in values if type(value) is np.ndarray)
        return {id(array): array.nbytes for array in arrays if is_shared_constant(array)}

    def call(self, function: Callable[..., Result], numbers: Sequence[float]) -> Result:
        """What `function(*numbers)` gives."""
        result: Result = self._call(self.replayer, function, numbers)
        return result

    def outline(self, program: Program, constants: Mapping[str, Array] = {}, *, fusing: bool = False) -> Outline:
        """For the function to call."""
        primitives, arguments, all_constants = optimize_program(program, constants, self.backend, fusing=fusing)
        groups = self.backend.group(primitives)
        return Outline(tuple(map(self._selection, groups) if is_recording() else groups), arguments, all_constants)

    def load(self, outline: Outline) -> Executable:
        steps = []
        for group in tracked(outline.groups, "choosing kernels"):
            if type(group) is _Selection:
                steps += self._call(group.selector.replayer, group.selector.select, group.numbers, group.buffers)
            else:
                steps += self.backend.select(group)
        return self.backend.load(make_plan(steps, outline.arguments, outline.constants))

    def _call(self, replayer: Replayer[Any], function: Callable[..., Any], *inputs: Sequence[Any]) -> Any:
        before = replayer.record_count
        result = replayer.call(function, *inputs)
        if replayer.record_count != before:
            self.record_count += 1
        return result

    def _selection(self, group: Any) -> _Selection:
        template = template_of(group, is_hole=lambda value: type(value) is Buffer, compared_by_identity=(Expr,))
        selector = self._selectors.setdefault(template.form, _Selector(self.backend, template.record))
        return _Selection(selector, tuple(template.symbols), tuple(template.objects))
