"""Holds replayed plans to fresh ones."""

import contextlib
import enum

import numpy as np
import pytest

from anydml.compiler.replaying import ReplayingCompiler
from anydml.ir.view import View


def plan_contents(plan):
    """All that decides what a plan computes and explains. Buffers are numbered in their order of appearance."""
    numbers = {buffer: number for number, buffer in enumerate(plan.arguments)}

    def contents(value):
        if isinstance(value, View):
            buffer = value.buffer
            about = numbers.setdefault(buffer, len(numbers)), buffer.name, buffer.role, buffer.nbytes
            return *about, value.dtype, value.sizes, value.strides, value.offset
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, value.tobytes()
        if isinstance(value, dict):
            return [(key, contents(item)) for key, item in value.items()]
        if isinstance(value, tuple | list):
            return list(map(contents, value))
        if hasattr(value, "__dataclass_fields__") and not hasattr(value, "emit") and not hasattr(value, "op"):
            return [contents(getattr(value, name)) for name in value.__dataclass_fields__]
        return value.name if isinstance(value, enum.Enum) else repr(value)

    return contents(plan.setup), contents(plan.steps), plan.scratch.nbytes


class _Planned(Exception):
    pass


@contextlib.contextmanager
def checking_replays():
    """Each plan that a record gave is compared with one from a new compiler, and from plain numbers where allowed.

    Yields the compilers that were used, whose replayers count their records and replays.
    """
    call, load = ReplayingCompiler.call, ReplayingCompiler.load
    compilers, calls = [], {}

    def plan_of(compiler, outline):
        with pytest.MonkeyPatch.context() as patch, pytest.raises(_Planned) as caught:
            patch.setattr(compiler.backend, "load", stop)
            load(compiler, outline)
        return plan_contents(caught.value.args[0])

    def stop(plan):
        raise _Planned(plan)

    def remembering_call(compiler, function, numbers):
        if compiler not in compilers:
            compilers.append(compiler)
        calls[compiler] = function, numbers
        return call(compiler, function, numbers)

    def checking_load(compiler, outline):
        if compiler in calls:
            function, numbers = calls.pop(compiler)
            replayed = plan_of(compiler, outline)
            with pytest.MonkeyPatch.context() as patch:
                fresh = ReplayingCompiler(compiler.backend, must_record=True)
                patch.setattr(compiler, "_selectors", fresh._selectors)
                results = [call(fresh, function, numbers)]
            if not compiler.replayer.must_record:
                results.append(function(*numbers))
            for other, *_ in results:
                assert plan_of(compiler, other) == replayed, numbers
        return load(compiler, outline)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ReplayingCompiler, "call", remembering_call)
        patch.setattr(ReplayingCompiler, "load", checking_load)
        yield compilers
