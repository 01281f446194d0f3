"""The native code that runs a plan: on the calling thread, helped by any workers that are free.

Every thread walks all the steps in order. Each step's tasks are dealt into one range for each thread, so data stays in
the same core's cache from call to call. A thread claims its own range by an atomic counter, then helps with the others,
then waits until every range is done. Nobody waits for a task that nobody has claimed, so the caller alone can always
finish. The counters only ever rise, and each dispatch starts where the last one ended, so nothing needs resetting.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function, Module
from anydml.backends.cpu.codegen.memory import prefetch
from anydml.backends.cpu.codegen.values import BOOL, I32, I64, POINTER, VOID, Number, Type, Value
from anydml.backends.cpu.jit import Unit
from anydml.backends.cpu.tables import JOB_STRIDE, FrameWord, PlanWord, PoolWord, RangeWord, StepWord, WorkerWord

SPINS_PER_YIELD = 128  # yielding lets a thread that was preempted while holding a task finish it
SPINS_BEFORE_SLEEP = 8192  # about 200 microseconds
SPINS_BEFORE_HELPING = 100  # looking at another thread's counter slows it, so first give it time to finish
BRIEF_NANOSECONDS = 20_000  # a worker that stayed to help with the end of such a job would only delay it
WAKING_NANOSECONDS = 100_000  # the work that repays waking the workers
TEAM_NANOSECONDS = 4000  # the work that repays starting an OpenMP team and waiting for its last member

_PYBUF_STRIDES = 0x18


def _at(table: Value, word: Number) -> Value:
    return table + 8 * word


def _read(table: Value, word: Number, type: Type = I64) -> Value:
    return table.function.load(type, _at(table, word))


def _atomic_load(table: Value, word: int) -> Value:
    return table.function.emit(I64, f"load atomic i64, {_at(table, word)} seq_cst, align 8")


def _store_release(table: Value, word: int, value: Number) -> None:
    f = table.function
    f.emit(VOID, f"store atomic {f.as_value(value)}, {_at(table, word)} release, align 8")


def _atomic_update(operation: str, table: Value, word: int, value: Number) -> Value:
    """Returns the old value."""
    f = table.function
    return f.emit(I64, f"atomicrmw {operation} {_at(table, word)}, {f.as_value(value)} seq_cst")


def _compare_and_swap(table: Value, word: int, old: Value, new: Value) -> Value:
    f = table.function
    pair = Type("{i64, i1}")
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


def _record_time(frame: Value) -> None:
    """The processor's own clock ticks at a steady rate, and reading it takes a few nanoseconds."""
    f = frame.function
    address = _read(frame, FrameWord.TICKS, POINTER)
    f.store(address, f.call("llvm.readcyclecounter", I64))  # on Arm, the counter that any process may read
    f.store(_at(frame, FrameWord.TICKS), address + 8)


@dataclass(frozen=True)
class Scheduler(Unit):
    is_timed: bool = False  # a timed `dispatch` records the clock, and uses the untimed scheduler's workers

    exports = ("worker", "dispatch", "run_bound", "run_on_arrays", "run_at_addresses")

    def emit(self, module: Module) -> None:
        _emit_claim(module.function("claim", BOOL, POINTER, POINTER, I64, I64, I64, I64))
        _emit_walk(module.function("walk", VOID, POINTER, I64, I64, BOOL), self.is_timed)
        _emit_walk_alone(module.function("walk_alone", VOID, POINTER), self.is_timed)
        _emit_team_member(module.function("team_member", VOID, POINTER))
        _emit_dispatch(module.function("dispatch", VOID, POINTER), self.is_timed)
        _emit_worker(module.function("worker", VOID, POINTER))
        _emit_python_entry(module.function("run_bound", POINTER, POINTER, POINTER), None)
        for name, address_of in ("run_on_arrays", _address_of_array), ("run_at_addresses", _address_in_integer):
            _emit_python_entry(module.function(name, POINTER, POINTER, POINTER, I64), address_of)


def _steps(plan: Value) -> tuple[Value, Value, int]:
    """The range of the steps' offsets in the plan, in words."""
    first = plan.function.constant(PlanWord.STEPS)
    return first, first + _read(plan, PlanWord.STEP_COUNT) * len(StepWord), len(StepWord)


def _run_task(step: Value, frame: Value, task: Value, round: Value, thread: Number) -> None:
    kernel = _read(step, StepWord.KERNEL, POINTER)
    arguments = _read(step, StepWord.ARGUMENTS, POINTER)
    step.function.call(kernel, VOID, arguments, _at(frame, FrameWord.BUFFERS), task, round, thread)


def _range_of(step: Value, owner: Value) -> tuple[Value, Value, Value]:
    """A thread's counters, its first task and its number of tasks, which is never 0."""
    counters = _at(_read(step, StepWord.RANGES, POINTER), owner * RangeWord.SIZE)
    return counters, _read(counters, RangeWord.FIRST_TASK), _read(counters, RangeWord.TASKS)


def _emit_claim(f: Function) -> None:
    """Runs the unclaimed tasks of one range in one round. Returns whether there were any."""
    step, frame, owner, past_rounds, round, thread = f.parameters
    counters, first, count = _range_of(step, owner)
    base = (past_rounds + round) * count
    ran = f.variable(0)
    with f.loop() as claiming:
        claimed = _atomic_load(counters, RangeWord.CLAIMED)
        claiming.leave_if(claimed >= base + count)
        with f.when(_compare_and_swap(counters, RangeWord.CLAIMED, claimed, claimed + 1)):
            _run_task(step, frame, first + claimed - base, round, thread)
            ran.value += 1
    for alone in f.either(ran.value.equals(count)):
        if alone:  # a plain store does not stall this thread while the line is fetched
            _store_release(counters, RangeWord.DONE, base + count)
        else:
            with f.when(ran.value > 0):
                _atomic_update("add", counters, RangeWord.DONE, ran.value)
    f.finish(ran.value > 0)


def _emit_walk(f: Function, is_timed: bool) -> None:
    """`expects_help` is false where the workers are known to be asleep."""
    frame, epoch, thread, expects_help = f.parameters
    plan = _read(frame, FrameWord.PLAN, POINTER)
    first_step, end, step_size = _steps(plan)
    spin_limit = f.variable(expects_help.select(SPINS_BEFORE_HELPING, 0))
    for offset in f.range(first_step, end, step_size):
        step = _at(plan, offset)
        rounds = _read(step, StepWord.ROUNDS)
        thread_count = _read(step, StepWord.THREAD_COUNT)
        past_rounds = epoch * rounds
        for round in f.range(0, rounds):
            with f.when(thread < thread_count):
                f.call("claim", BOOL, step, frame, thread, past_rounds, round, thread)
            is_last = (offset + step_size >= end) & (round + 1 >= rounds)
            may_leave = is_last & (thread > 0)  # only the caller must see the end
            helps = (thread < thread_count) & ~(may_leave & (_read(plan, PlanWord.NANOSECONDS) < BRIEF_NANOSECONDS))
            helped = f.variable(f.constant(0, BOOL))
            for distance in f.range(1, helps.select(thread_count, 0)):
                owner = thread + distance - (thread + distance >= thread_count).select(thread_count, 0)
                with f.when(~_await(step, owner, past_rounds + round, spin_limit.value)):
                    helped.value |= f.call("claim", BOOL, step, frame, owner, past_rounds, round, thread)
            spin_limit.value = (thread_count > 1).select(helped.value.select(0, SPINS_BEFORE_HELPING), spin_limit.value)
            for owner in f.range(0, may_leave.select(0, thread_count)):
                _await(step, owner, past_rounds + round, f.constant(2**63 - 1))
        if is_timed:
            with f.when(thread.equals(0)):
                _record_time(frame)


def _await(step: Value, owner: Value, round: Value, spin_limit: Value) -> Value:
    """Spins until a range has finished a round, or for `spin_limit` spins, and returns whether it has.

    Rounds are counted over all dispatches.
    """
    f = step.function
    counters, _, count = _range_of(step, owner)
    spins = f.variable(0)
    with f.loop() as waiting:
        is_done = _atomic_load(counters, RangeWord.DONE) >= (round + 1) * count
        waiting.leave_if(is_done | (spins.value >= spin_limit))
        spins.value = _spin(f, spins.value)
    return is_done


def _emit_walk_alone(f: Function, is_timed: bool) -> None:
    (frame,) = f.parameters
    plan = _read(frame, FrameWord.PLAN, POINTER)
    for offset in f.range(*_steps(plan)):
        step = _at(plan, offset)
        for round in f.range(0, _read(step, StepWord.ROUNDS)):
            for task in f.range(0, _read(step, StepWord.TASKS)):
                _run_task(step, frame, task, round, 0)
        if is_timed:
            _record_time(frame)


def _emit_dispatch(f: Function, is_timed: bool) -> None:
    (frame,) = f.parameters
    if is_timed:
        _record_time(frame)
    plan = _read(frame, FrameWord.PLAN, POINTER)
    pool = _read(plan, PlanWord.POOL, POINTER)
    spins = f.variable(0)
    generation = _read(pool, PoolWord.GENERATION)
    with f.loop() as locking:
        locking.leave_if(~_atomic_update("xchg", frame, FrameWord.BUSY, generation).equals(generation))
        spins.value = _spin(f, spins.value)
    has_team = (_read(plan, PlanWord.TEAM_SIZE) > 0) & (_read(pool, PoolWord.START_TEAM) > 0)
    taken = _at(pool, has_team.select(PoolWord.TEAM_TAKEN, PoolWord.TAKEN))
    has_help = f.variable(f.constant(0, BOOL))
    with f.when((_read(plan, PlanWord.THREAD_COUNT) > 1) & _atomic_load(plan, PlanWord.UNDER_WAY).equals(0)):
        has_help.value = _atomic_update("xchg", taken, 0, 1).equals(0)
    for shared in f.either(has_help.value):
        if shared:
            f.store(_at(plan, PlanWord.UNDER_WAY), 1)
            epoch = _read(plan, PlanWord.EPOCH)
            f.store(_at(plan, PlanWord.EPOCH), epoch + 1)
            for with_team in f.either(has_team):
                share = _share_with_team if with_team else _share_with_workers
                share(f, frame, plan, pool, epoch)
            _store_release(plan, PlanWord.UNDER_WAY, 0)
            _store_release(taken, 0, 0)
        else:
            f.call("walk_alone", VOID, frame)
    _store_release(frame, FrameWord.BUSY, 0)


def _share_with_team(f: Function, frame: Value, plan: Value, pool: Value, epoch: Value) -> None:
    """The whole team always comes, since GNU's runtime would end the threads that a smaller one leaves out."""
    for is_worth_it in f.either(_read(plan, PlanWord.NANOSECONDS) >= TEAM_NANOSECONDS):
        if is_worth_it:
            start = _read(pool, PoolWord.START_TEAM, POINTER)
            threads = _read(plan, PlanWord.TEAM_SIZE, I32)
            f.call(start, VOID, f.address_of("team_member"), frame, threads, f.constant(0, I32))
        else:
            f.call("walk", VOID, frame, epoch, 0, f.constant(0, BOOL))


def _emit_team_member(f: Function) -> None:
    (frame,) = f.parameters
    plan = _read(frame, FrameWord.PLAN, POINTER)
    pool = _read(plan, PlanWord.POOL, POINTER)
    number = f.call(_read(pool, PoolWord.TEAM_NUMBER, POINTER), I32).convert("zext", "i64")
    with f.when(number < _read(plan, PlanWord.THREAD_COUNT)):
        f.call("walk", VOID, frame, _read(plan, PlanWord.EPOCH) - 1, number, f.constant(1, BOOL))


def _share_with_workers(f: Function, frame: Value, plan: Value, pool: Value, epoch: Value) -> None:
    """The job holds its thread count, so a worker beyond that never reads the frame, and need not be waited for."""
    thread_count = _read(plan, PlanWord.THREAD_COUNT)
    count = _read(pool, PoolWord.JOB_COUNT) + 1
    job = count * JOB_STRIDE + thread_count
    f.store(_at(pool, PoolWord.JOB_COUNT), count)
    f.store(_at(pool, PoolWord.FRAME), frame)
    f.store(_at(pool, PoolWord.EPOCH), epoch)
    _store_release(pool, PoolWord.JOB, job)

    # A short job alone does not repay waking anyone, but a run of them does. A worker that is just falling asleep
    # may be missed here, which costs only its help.
    unaided = _read(pool, PoolWord.UNAIDED_NANOSECONDS) + _read(plan, PlanWord.NANOSECONDS)
    should_wake = unaided >= WAKING_NANOSECONDS
    all_awake = f.variable(f.constant(1, BOOL))
    for worker in _workers(pool, thread_count):
        with f.when(_atomic_load(worker, WorkerWord.ASLEEP) > 0):
            all_awake.value = 0
            with f.when(should_wake):
                _store_release(worker, WorkerWord.ASLEEP, 0)
                f.call("PyThread_release_lock", VOID, _read(worker, WorkerWord.SEMAPHORE, POINTER))
    f.store(_at(pool, PoolWord.UNAIDED_NANOSECONDS), should_wake.select(0, unaided))

    f.call("walk", VOID, frame, epoch, 0, all_awake.value)

    # The frame may be freed once this returns, so every worker must be out of it, and unable to come in.
    for worker in _workers(pool, thread_count):
        with f.when(_atomic_load(worker, WorkerWord.PROGRESS) < 2 * job - 1):
            _atomic_update("xchg", pool, PoolWord.JOB, 0)
        spins = f.variable(0)
        with f.loop() as waiting:
            waiting.leave_if((_atomic_load(worker, WorkerWord.PROGRESS) & 1).equals(0))
            spins.value = _spin(f, spins.value)


def _workers(pool: Value, threads: Value) -> Iterator[Value]:
    for number in pool.function.range(1, threads):
        yield _at(pool, PoolWord.WORKERS + number * WorkerWord.SIZE)


def _emit_worker(f: Function) -> None:
    """A worker's whole life. It sleeps on one of CPython's portable locks, which needs no GIL."""
    (worker,) = f.parameters
    pool = _read(worker, WorkerWord.POOL, POINTER)
    number = _read(worker, WorkerWord.NUMBER)
    last_job = f.variable(0)
    spins = f.variable(SPINS_BEFORE_SLEEP)
    with f.loop():
        job = _atomic_load(pool, PoolWord.JOB)
        for is_new in f.either((job > last_job.value) & (number < job % JOB_STRIDE)):
            if is_new:
                last_job.value = job
                _atomic_update("xchg", worker, WorkerWord.PROGRESS, 2 * job - 1)
                with f.when(_atomic_load(pool, PoolWord.JOB).equals(job)):
                    frame = _read(pool, PoolWord.FRAME, POINTER)
                    f.call("walk", VOID, frame, _read(pool, PoolWord.EPOCH), number, f.constant(1, BOOL))
                    spins.value = 0
                _store_release(worker, WorkerWord.PROGRESS, 2 * job)
            else:
                prefetch(_at(worker, WorkerWord.PROGRESS), level=1, to_write=True)  # the caller read it last
                spins.value = _spin(f, spins.value)
                with f.when(spins.value > SPINS_BEFORE_SLEEP):
                    _store_release(worker, WorkerWord.ASLEEP, 1)
                    semaphore = _read(worker, WorkerWord.SEMAPHORE, POINTER)
                    f.call("PyThread_acquire_lock", I32, semaphore, f.constant(1, I32))
                    spins.value = 0


def _address_of_array(array: Value) -> Value:
    f = array.function
    py_buffer = array.function.stack_memory(Type("i64", 16))
    with f.when(f.call("PyObject_GetBuffer", I32, array, py_buffer, f.constant(_PYBUF_STRIDES, I32)) < 0):
        f.finish(Value(f, "null", POINTER))
    address = _read(py_buffer, 0, POINTER)
    f.call("PyBuffer_Release", VOID, py_buffer)  # the caller's reference keeps the array alive
    return address


def _address_in_integer(integer: Value) -> Value:
    return integer.function.call("PyLong_AsVoidPtr", POINTER, integer)


def _emit_python_entry(f: Function, address_of: Callable[[Value], Value] | None) -> None:
    """A builtin function whose self is (frame address, None, ...). It is METH_FASTCALL, or else METH_NOARGS."""
    state = f.parameters[0]
    frame = _address_in_integer(f.call("PyTuple_GetItem", POINTER, state, 0))
    if address_of:
        for number in f.range(0, f.parameters[2]):
            f.store(_at(frame, FrameWord.BUFFERS + 1 + number), address_of(_read(f.parameters[1], number, POINTER)))
    thread_state = f.call("PyEval_SaveThread", POINTER)
    f.call("dispatch", VOID, frame)
    f.call("PyEval_RestoreThread", VOID, thread_state)
    f.finish(f.call("Py_NewRef", POINTER, f.call("PyTuple_GetItem", POINTER, state, 1)))
