"""How a plan's launches are given their arguments, shown with a kernel written for the purpose."""

import itertools

import numpy as np
import pytest

from anydml.backends.cuda.launch import Kernel, Launch, Supplied
from anydml.compiler.memory import make_plan
from anydml.ir.view import Buffer, Role, View, temporary
from tests.support.accuracy import assert_close
from tests.support.recurrent import expected_outputs, make_case, make_inputs

INT32 = np.dtype(np.int32)
SOURCE = """
import triton
import triton.language as tl


@triton.jit
def add(source, target, table, number, round, timeout_flag):
    at = 4 * round + 2 * tl.program_id(0) + tl.arange(0, 2)
    values = tl.load(source + at)
    tl.store(target + at, values + tl.load(table + at) + (number >> 32).to(tl.int32))
    tl.store(timeout_flag + 0 * at, 1, mask=values < 0)
"""
ADD = Kernel("add", SOURCE, ("*i32", "*i32", "*i32", "i64", "i32", "*i32"), warps=1, stages=1)
TABLE = np.arange(8, dtype=np.int32)


@pytest.fixture(params=["interpreter", "cuda"])
def backend(request):
    return request.getfixturevalue(request.param).backend


def adding(source, target, number=0, programs=2, **options):
    arguments = source, target, TABLE, number << 32, Supplied.ROUND, Supplied.TIMEOUT_FLAG
    return Launch(ADD, arguments, programs, (source,), (target,), "adds a table", rounds=2, **options)


def tensor(name, role, count=8):
    return View(Buffer(name, role, 4 * count), INT32, (count,), (1,))


def load(backend, launches, arguments, constants=None):
    constants = {view.buffer: array for view, array in (constants or {}).items()}
    return backend.load(make_plan(launches, tuple(view.buffer for view in arguments), constants))


@pytest.mark.parametrize("cooperative", [False, True])
def test_setup_scratch_offsets_tables_and_rounds(backend, cooperative):
    x, constant = tensor("x", Role.INPUT, 9), tensor("constant", Role.INPUT)
    y, z = tensor("y", Role.OUTPUT), tensor("z", Role.OUTPUT)
    prepared, scratch = temporary("prepared", INT32, (8,)), temporary("scratch", INT32, (11,))
    launches = [
        adding(constant, prepared, 100),
        adding(x[1:], scratch[3:], cooperative=cooperative, slow_paths=("it is only a test",)),
        adding(scratch[3:], y, -1),
        adding(prepared, z),
    ]
    executable = load(backend, launches, [x, y, z], {constant: (values := 10 * TABLE)})
    values[:] = 0
    arrays = np.arange(9, dtype=np.int32), np.zeros(8, np.int32), np.zeros(8, np.int32)
    for run in lambda: executable.run(*arrays), executable.bind(*arrays):
        arrays[0][:] += 1
        run()
        np.testing.assert_equal(arrays[1:], (arrays[0][1:] + 2 * TABLE - 1, 12 * TABLE + 100))
    for words in "once, when compiled", "kernel add (2 programs, 1 warp, 2 rounds", "slow path: it is only a test":
        assert words in executable.explain()
    assert "scratch: 44 bytes" in executable.explain()


@pytest.mark.parametrize("route", ["run", "bind"])
def test_a_timeout_is_raised_once(backend, route):
    x, y = tensor("x", Role.INPUT), tensor("y", Role.OUTPUT)
    executable, arrays = load(backend, [adding(x, y)], [x, y]), (-TABLE, np.zeros(8, np.int32))
    run = executable.bind(*arrays) if route == "bind" else lambda: executable.run(*arrays)
    with pytest.raises(RuntimeError, match=r"expired.*NaN"):
        run()
    arrays[0][:] = 1
    run()
    np.testing.assert_equal(arrays[1], TABLE + 1)


@pytest.mark.parametrize("route", ["run", "bind"])
def test_on_gpu_arrays_a_timeout_is_raised_at_the_next_dispatch(backend, route):
    x, y, memory = tensor("x", Role.INPUT), tensor("y", Role.OUTPUT), backend.memory
    executable, arrays = load(backend, [adding(x, y)], [x, y]), [memory.allocator(INT32, (8,), (4,))() for _ in "xy"]
    run = executable.bind(*arrays) if route == "bind" else lambda: executable.run(*arrays)
    arrays[0].source.fill_(-1)
    run()
    memory.synchronize()
    arrays[0].source.fill_(1)
    with pytest.raises(RuntimeError, match="expired"):
        run()
    run()
    np.testing.assert_equal(arrays[1].to_host(), TABLE + 1)


def test_a_cooperative_launch_that_cannot_fit(cuda):
    x, y = tensor("x", Role.INPUT), tensor("y", Role.OUTPUT)
    with pytest.raises(RuntimeError, match="1000000 programs on the GPU at once"):
        load(cuda.backend, [adding(x, y, programs=1_000_000, cooperative=True)], [x, y])


def test_a_call_that_meets_the_same_addresses_again_is_recorded_once(gpu, rng, monkeypatch):
    """The graph must read what the memory holds at each call."""
    desc, _ = make_case(rng, (2, 2, 3, 4))
    op, memory, recorded = gpu.compile(desc), gpu.memory, []
    monkeypatch.setattr(memory, "record", lambda enqueue, record=memory.record: recorded.append(0) or record(enqueue))
    blocks, allocate = {}, memory.allocate
    for _ in range(5):
        numbers, inputs = itertools.count(), make_inputs(rng, desc)
        monkeypatch.setattr(memory, "allocate", lambda size, n=numbers: blocks.setdefault(next(n), allocate(size)))
        expected, error = expected_outputs(desc, inputs)
        assert_close(op(inputs)["OutputSequenceTensor"], expected["OutputSequenceTensor"], error)
    assert len(recorded) == 1
