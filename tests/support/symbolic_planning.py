"""Plans a program both plainly and by record and replay, without compiling a kernel."""

import copy
import dataclasses
from typing import NamedTuple

import pytest

import anydml as dml
from anydml.compiler.replaying import ReplayingCompiler
from anydml.core.layout import memory_order, packed_strides
from anydml.schema.validation import validate
from anydml.symbolic import Replayer
from tests.support.replaying import plan_contents


class Planner:
    """Stands for `make_program(*numbers)`. Unlike the product, it records every miss, and swallows no error."""

    def __init__(self, backend, make_program, *, fusing=False):
        self._make_program, self._fusing = make_program, fusing
        self._backend = backend
        self._planning = copy.copy(backend)
        self._planning.load = self._stop_at_plan
        self.compiler = ReplayingCompiler(self._planning, must_record=True)

    def _stop_at_plan(self, plan, *rest, **options):
        """The passes themselves may load and run a small plan, so only the last load is held back."""
        if self._is_outlining:
            return self._backend.load(plan, *rest, **options)
        return plan

    def _outline(self, *numbers):
        self._is_outlining = True
        try:
            return (self.compiler.outline(self._make_program(*numbers), fusing=self._fusing),)
        finally:
            self._is_outlining = False

    def plain(self, numbers):
        return self.compiler.load(*self._outline(*numbers))

    def replayed(self, numbers):
        errors, record = [], Replayer._record

        def reporting_record(replayer, *arguments):
            replayer.must_record = True
            try:
                return record(replayer, *arguments)
            except Exception as error:
                errors.append(error)
                raise

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Replayer, "_record", reporting_record)
            plan = self.compiler.load(*self.compiler.call(self._outline, numbers))
        if errors:
            raise errors[0]
        return plan

    def executables(self, numbers):
        """The replayed plan and the plain one, loaded."""
        self._planning.load = self._backend.load
        try:
            return self.replayed(numbers), self.plain(numbers)
        finally:
            self._planning.load = self._stop_at_plan

    def check(self, numbers):
        """Holds the replayed plan to the plain one. Returns False for numbers that both refuse."""
        try:
            plain = self.plain(numbers)
        except dml.ValidationError:
            with pytest.raises(dml.ValidationError):
                self.replayed(numbers)
            return False
        assert plan_contents(self.replayed(numbers)) == plan_contents(plain), f"the plans for {numbers} differ"
        return True

    @property
    def counts(self):
        outline, *selectors = self.compiler.replayers
        return Counts(outline.record_count, outline.replay_count, max(own.record_count for own in selectors))


class Counts(NamedTuple):
    outline_records: int
    outline_replays: int
    most_select_records: int  # of any one group


def _with_tensors(desc, change):
    fields = {}
    for field in (field for field in desc.fields() if field.is_tensor):
        value = getattr(desc, field.name)
        fields[field.name] = tuple(map(change, value)) if field.count else value and change(value)
    return dataclasses.replace(desc, **fields)


def layout_numbers(desc):
    """All the sizes and the given strides of a description's tensors."""
    return [number for tensor in desc.tensors().values() for number in (*tensor.Sizes, *(tensor.Strides or ()))]


def program_with_layouts(desc, *numbers):
    """The description's program, with other numbers in place of its `layout_numbers`."""
    remaining = iter(numbers)

    def refilled(tensor):
        sizes = [next(remaining) for _ in tensor.Sizes]
        return dml.TensorDesc(tensor.DataType, sizes, tensor.Strides and [next(remaining) for _ in sizes])

    desc = _with_tensors(desc, refilled)
    validate(desc, strict=False)
    return desc.program()


def resized_numbers(desc, old, new):
    """`layout_numbers`, with `new` for every size that is `old`. Each tensor keeps its axes' order in memory."""
    numbers = []
    for tensor in desc.tensors().values():
        sizes = [new if size == old else size for size in tensor.Sizes]
        numbers += sizes
        if tensor.Strides and old in tensor.Sizes:
            packed = packed_strides(sizes, memory_order(tensor.Sizes, tensor.Strides))
            numbers += [step if stride else 0 for step, stride in zip(packed, tensor.Strides, strict=True)]
        else:
            numbers += tensor.Strides or ()
    return numbers
