"""The native code that runs a plan: on the calling thread, helped by any workers that are free.

Every thread walks all the steps in order. Each step's tasks are dealt into one range for each thread, so data stays in
the same core's cache from call to call. A thread claims its own range by an atomic counter, then helps with the others,
then waits until every range is done. Nobody waits for a task that nobody has claimed, so the caller alone can always
finish. The counters only ever rise, and each dispatch starts where the last one ended, so nothing needs resetting.

The tables that this code reads are arrays of 64-bit words, laid out by the enums below.
"""

import enum
from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function, Module
from anydml.backends.cpu.codegen.values import BOOL, I32, I64, POINTER, VOID, Number, Type, Value
from anydml.backends.cpu.jit import Unit

LINE = 16  # words; what one thread writes is kept this far from what another does

SPINS_PER_YIELD = 128  # yielding lets a thread that was preempted while holding a task finish it
SPINS_BEFORE_SLEEP = 8192  # about 200 microseconds
SPINS_BEFORE_HELPING = 256  # looking at another thread's counter slows it, so first give it time to finish
WAKING_NANOSECONDS = 100_000  # the work that repays waking the workers


class FrameWord(enum.IntEnum):
    """One binding."""

    PLAN = 0
    BUSY = LINE  # calls of one binding take turns, since they share its scratch memory
    BUFFERS = 2 * LINE  # then the address of each buffer, starting with null and the arguments


class PlanWord(enum.IntEnum):
    POOL = 0  # null for a plan that one thread runs
    WIDTH = 1
    NANOSECONDS = 2
    STEP_COUNT = 3
    EPOCH = LINE  # how often the pool has run it
    STEPS = 2 * LINE


class StepWord(enum.IntEnum):
    KERNEL = 0
    ARGUMENTS = 1
    TASKS = 2
    ROUNDS = 3
    WIDTH = 4
    COUNTERS = 5


class RangeWord(enum.IntEnum):
    CLAIMED = 0
    DONE = LINE
    SIZE = 2 * LINE


class PoolWord(enum.IntEnum):
    TAKEN = 0  # one dispatch has the pool at a time; any other runs on its caller alone
    UNAIDED_NANOSECONDS = 1  # work done while workers slept
    THREADS = 2
    JOB = LINE  # counts up, and is odd while workers may join
    FRAME = LINE + 1
    EPOCH = LINE + 2
    WORKERS = 2 * LINE  # then a record for each thread; that of thread 0, the caller, is unused


class WorkerWord(enum.IntEnum):
    INSIDE = 0  # is looking at a job
    ASLEEP = LINE
    SEMAPHORE = LINE + 1
    POOL = LINE + 2
    NUMBER = LINE + 3
    SIZE = 2 * LINE


def _at(table: Value, word: Number) -> Value:
    return table + 8 * word


def _read(table: Value, word: Number, type: Type = I64) -> Value:
    return table.function.load(type, _at(table, word))


def _observe(table: Value, word: int) -> Value:
    return table.function.emit(I64, f"load atomic i64, {_at(table, word)} seq_cst, align 8")


def _release(table: Value, word: int, value: Number) -> None:
    f = table.function
    f.emit(VOID, f"store atomic {f.as_value(value)}, {_at(table, word)} release, align 8")


def _update(operation: str, table: Value, word: int, value: Number) -> Value:
    """Returns the old value."""
    f = table.function
    return f.emit(I64, f"atomicrmw {operation} {_at(table, word)}, {f.as_value(value)} seq_cst")


def _replace(table: Value, word: int, old: Value, new: Value) -> Value:
    f, pair = table.function, Type("{i64, i1}")
    outcome = f.emit(pair, f"cmpxchg {_at(table, word)}, {old}, {new} seq_cst seq_cst")
    return f.emit(BOOL, f"extractvalue {outcome}, 1")


def _spin(f: Function, spins: Value) -> Value:
    """Waits a moment, and returns the new count."""
    for yields in f.either((spins % SPINS_PER_YIELD).equals(SPINS_PER_YIELD - 1)):
        if yields:
            f.call("SwitchToThread" if "windows" in f.target.triple else "sched_yield", I32)
        elif f.target.is_x86:
            f.call("llvm.x86.sse2.pause", VOID)
        else:
            f.call("llvm.aarch64.isb", VOID, f.constant(15, I32))
    return spins + 1


@dataclass(frozen=True)
class Scheduler(Unit):
    exports = ("worker", "python_entry")

    def emit(self, module: Module) -> None:
        _emit_claim(module.function("claim", BOOL, POINTER, POINTER, I64, I64, I64, I64))
        _emit_walk(module.function("walk", VOID, POINTER, I64, I64))
        _emit_walk_alone(module.function("walk_alone", VOID, POINTER))
        _emit_dispatch(module.function("dispatch", VOID, POINTER))
        _emit_worker(module.function("worker", VOID, POINTER))
        _emit_python_entry(module.function("python_entry", POINTER, POINTER, POINTER, I64))


def _steps(plan: Value) -> tuple[Value, Value, int]:
    """The range of the steps' offsets in the plan, in words."""
    first = plan.function.constant(PlanWord.STEPS)
    return first, first + _read(plan, PlanWord.STEP_COUNT) * len(StepWord), len(StepWord)


def _run_task(step: Value, frame: Value, task: Value, round: Value, thread: Number) -> None:
    kernel, arguments = _read(step, StepWord.KERNEL, POINTER), _read(step, StepWord.ARGUMENTS, POINTER)
    step.function.call(kernel, VOID, arguments, _at(frame, FrameWord.BUFFERS), task, round, thread)


def _range_of(step: Value, owner: Value) -> tuple[Value, Value, Value]:
    """A thread's counters, its first task and its number of tasks, which is never 0."""
    tasks, width = _read(step, StepWord.TASKS), _read(step, StepWord.WIDTH)
    first = owner * tasks // width
    counters = _at(_read(step, StepWord.COUNTERS, POINTER), owner * RangeWord.SIZE)
    return counters, first, (owner + 1) * tasks // width - first


def _emit_claim(f: Function) -> None:
    """Runs what is unclaimed of one range in one round. Returns whether there was any."""
    step, frame, owner, past_rounds, round, thread = f.parameters
    counters, first, count = _range_of(step, owner)
    base, ran = (past_rounds + round) * count, f.variable(0)
    with f.loop() as claiming:
        claimed = _observe(counters, RangeWord.CLAIMED)
        claiming.leave_if(claimed >= base + count)
        with f.when(_replace(counters, RangeWord.CLAIMED, claimed, claimed + 1)):
            _run_task(step, frame, first + claimed - base, round, thread)
            ran.value += 1
    for alone in f.either(ran.value.equals(count)):
        if alone:  # a plain store does not stall this thread while the line is fetched
            _release(counters, RangeWord.DONE, base + count)
        else:
            with f.when(ran.value > 0):
                _update("add", counters, RangeWord.DONE, ran.value)
    f.finish(ran.value > 0)


def _emit_walk(f: Function) -> None:
    frame, epoch, thread = f.parameters
    plan = _read(frame, FrameWord.PLAN, POINTER)
    first_step, end, step_size = _steps(plan)
    for offset in f.range(first_step, end, step_size):
        step = _at(plan, offset)
        rounds, width = _read(step, StepWord.ROUNDS), _read(step, StepWord.WIDTH)
        takes_part, past_rounds, patience = thread < width, epoch * rounds, f.variable(0)
        for round in f.range(0, rounds):
            with f.when(takes_part):
                f.call("claim", BOOL, step, frame, thread, past_rounds, round, thread)
            # Only the caller needs to see the last round end.
            must_wait = thread.equals(0) | (offset + step_size < end) | (round + 1 < rounds)
            helped = f.variable(f.constant(0, BOOL))
            for waits in (False, True):  # first help wherever that is needed, then wait
                for turn in f.range(0, must_wait.select(width, 0) if waits else takes_part.select(width, 0)):
                    owner = (thread + turn + 1) % width
                    counters, _, count = _range_of(step, owner)
                    spins = f.variable(0)
                    with f.loop() as waiting:
                        waiting.leave_if(_observe(counters, RangeWord.DONE) >= (past_rounds + round + 1) * count)
                        if not waits:
                            is_due = spins.value >= patience.value
                            with f.when(is_due):
                                helped.value |= f.call("claim", BOOL, step, frame, owner, past_rounds, round, thread)
                            waiting.leave_if(is_due)
                        spins.value = _spin(f, spins.value)
            patience.value = helped.value.select(0, SPINS_BEFORE_HELPING)


def _emit_walk_alone(f: Function) -> None:
    (frame,) = f.parameters
    plan = _read(frame, FrameWord.PLAN, POINTER)
    for offset in f.range(*_steps(plan)):
        step = _at(plan, offset)
        for round in f.range(0, _read(step, StepWord.ROUNDS)):
            for task in f.range(0, _read(step, StepWord.TASKS)):
                _run_task(step, frame, task, round, 0)


def _emit_dispatch(f: Function) -> None:
    (frame,) = f.parameters
    plan = _read(frame, FrameWord.PLAN, POINTER)
    pool, spins = _read(plan, PlanWord.POOL, POINTER), f.variable(0)
    with f.loop() as turn:
        turn.leave_if(_update("xchg", frame, FrameWord.BUSY, 1).equals(0))
        spins.value = _spin(f, spins.value)
    has_pool = f.variable(f.constant(0, BOOL))
    with f.when(_read(plan, PlanWord.WIDTH) > 1):
        has_pool.value = _update("xchg", pool, PoolWord.TAKEN, 1).equals(0)
    for shared in f.either(has_pool.value):
        if shared:
            _share(f, frame, plan, pool)
            _release(pool, PoolWord.TAKEN, 0)
        else:
            f.call("walk_alone", VOID, frame)
    _release(frame, FrameWord.BUSY, 0)


def _share(f: Function, frame: Value, plan: Value, pool: Value) -> None:
    epoch, width = _read(plan, PlanWord.EPOCH), _read(plan, PlanWord.WIDTH)
    f.store(_at(plan, PlanWord.EPOCH), epoch + 1)
    f.store(_at(pool, PoolWord.FRAME), frame)
    f.store(_at(pool, PoolWord.EPOCH), epoch)
    _update("add", pool, PoolWord.JOB, 1)

    # A short job alone does not repay waking anyone, but a run of them does.
    unaided = _read(pool, PoolWord.UNAIDED_NANOSECONDS) + _read(plan, PlanWord.NANOSECONDS)
    should_wake = unaided >= WAKING_NANOSECONDS
    f.store(_at(pool, PoolWord.UNAIDED_NANOSECONDS), should_wake.select(0, unaided))
    for number in f.range(1, should_wake.select(width, 0)):
        worker = _at(pool, PoolWord.WORKERS + number * WorkerWord.SIZE)
        with f.when(_observe(worker, WorkerWord.ASLEEP) > 0), f.when(_update("xchg", worker, WorkerWord.ASLEEP, 0) > 0):
            f.call("PyThread_release_lock", VOID, _read(worker, WorkerWord.SEMAPHORE, POINTER))

    f.call("walk", VOID, frame, epoch, 0)

    # The frame may be freed once this returns, so close the job, and see every worker out of it.
    _update("add", pool, PoolWord.JOB, 1)
    for number in f.range(1, _read(pool, PoolWord.THREADS)):
        worker, spins = _at(pool, PoolWord.WORKERS + number * WorkerWord.SIZE), f.variable(0)
        with f.loop() as waiting:
            waiting.leave_if(_observe(worker, WorkerWord.INSIDE).equals(0))
            spins.value = _spin(f, spins.value)


def _emit_worker(f: Function) -> None:
    """A worker's whole life. It sleeps on one of CPython's portable locks, which needs no GIL."""
    (worker,) = f.parameters
    pool, number = _read(worker, WorkerWord.POOL, POINTER), _read(worker, WorkerWord.NUMBER)
    last_job, spins = f.variable(0), f.variable(SPINS_BEFORE_SLEEP)
    with f.loop():
        job = _observe(pool, PoolWord.JOB)
        for is_new in f.either((job & 1).equals(1) & ~job.equals(last_job.value)):
            if is_new:
                last_job.value = job
                _update("xchg", worker, WorkerWord.INSIDE, 1)
                with f.when(_observe(pool, PoolWord.JOB).equals(job)):
                    frame = _read(pool, PoolWord.FRAME, POINTER)
                    with f.when(number < _read(_read(frame, FrameWord.PLAN, POINTER), PlanWord.WIDTH)):
                        f.call("walk", VOID, frame, _read(pool, PoolWord.EPOCH), number)
                        spins.value = 0
                _release(worker, WorkerWord.INSIDE, 0)
            else:
                spins.value = _spin(f, spins.value)
                with f.when(spins.value > SPINS_BEFORE_SLEEP):
                    _sleep_unless_changed(f, worker, pool, job)
                    spins.value = 0


def _sleep_unless_changed(f: Function, worker: Value, pool: Value, job: Value) -> None:
    _update("xchg", worker, WorkerWord.ASLEEP, 1)
    sleeps = f.variable(_observe(pool, PoolWord.JOB).equals(job))
    with f.when(~sleeps.value):  # whoever clears the flag first decides; a caller that did has also posted a wake-up
        sleeps.value = _update("xchg", worker, WorkerWord.ASLEEP, 0).equals(0)
    with f.when(sleeps.value):
        f.call("PyThread_acquire_lock", I32, _read(worker, WorkerWord.SEMAPHORE, POINTER), f.constant(1, I32))


def _emit_python_entry(f: Function) -> None:
    """A METH_FASTCALL function whose self is (frame address, None, ...). Any arrays passed become the arguments."""
    state, arrays, count = f.parameters
    frame = f.call("PyLong_AsVoidPtr", POINTER, f.call("PyTuple_GetItem", POINTER, state, 0))
    py_buffer, with_strides = f.stack_memory(Type("i64", 16)), f.constant(0x18, I32)
    for number in f.range(0, count):
        with f.when(f.call("PyObject_GetBuffer", I32, _read(arrays, number, POINTER), py_buffer, with_strides) < 0):
            f.finish(Value(f, "null", POINTER))
        f.store(_at(frame, FrameWord.BUFFERS + 1 + number), _read(py_buffer, 0, POINTER))
        f.call("PyBuffer_Release", VOID, py_buffer)  # the caller's reference keeps the array alive
    thread_state = f.call("PyEval_SaveThread", POINTER)
    f.call("dispatch", VOID, frame)
    f.call("PyEval_RestoreThread", VOID, thread_state)
    f.finish(f.call("Py_NewRef", POINTER, f.call("PyTuple_GetItem", POINTER, state, 1)))
