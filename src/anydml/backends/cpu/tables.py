"""The layout of the tables that Python writes and the scheduler reads. Each is an array of 64-bit words."""

import enum

LINE = 16  # words; what one thread writes is kept this far from what another does
MAX_THREADS = 1024
JOB_STRIDE = 2 * MAX_THREADS


class FrameWord(enum.IntEnum):
    """One binding."""

    PLAN = 0
    # A lock, which holds the pool's generation during a call. Calls of one binding share its scratch, so they run one
    # at a time.
    BUSY = LINE
    TICKS = LINE + 1  # where a timed dispatch next notes the clock: as it starts, and after each step
    BUFFERS = 2 * LINE  # then the address of each buffer, starting with null and the arguments


class PlanWord(enum.IntEnum):
    """One compiled operator."""

    POOL = 0
    THREAD_COUNT = 1  # the most threads that any step uses
    NANOSECONDS = 2
    STEP_COUNT = 3
    TEAM_SIZE = 4  # the threads of the OpenMP team that it runs on, or 0 if it runs on the workers
    EPOCH = LINE  # how often the pool has run it
    # Set while the pool runs the plan. A fork at such a time leaves the child's counters beyond repair.
    UNDER_WAY = LINE + 1
    STEPS = 2 * LINE


class StepWord(enum.IntEnum):
    KERNEL = 0
    ARGUMENTS = 1
    TASKS = 2
    ROUNDS = 3
    THREAD_COUNT = 4
    RANGES = 5


class RangeWord(enum.IntEnum):
    """One thread's tasks in a step. Its counters run on over all rounds and dispatches."""

    FIRST_TASK = 0
    TASKS = 1
    CLAIMED = LINE
    DONE = 2 * LINE
    SIZE = 3 * LINE


class PoolWord(enum.IntEnum):
    TAKEN = 0  # one dispatch has the workers at a time; any other runs on its caller alone
    TEAM_TAKEN = 1  # one dispatch has the team at a time
    UNAIDED_NANOSECONDS = 2  # work done while workers slept
    JOB_COUNT = 3
    JOB = LINE  # the job that workers may join, or 0: its number times JOB_STRIDE, plus its thread count
    FRAME = LINE + 1
    EPOCH = LINE + 2
    GENERATION = 2 * LINE  # rises in a forked child, which voids the locks that the parent's threads held
    START_TEAM = 2 * LINE + 1  # the functions of an OpenMP runtime whose threads stand in for the workers, or null
    TEAM_NUMBER = 2 * LINE + 2
    WORKERS = 3 * LINE  # then a record for each thread; that of thread 0, the caller, is unused


class WorkerWord(enum.IntEnum):
    PROGRESS = 0  # twice the worker's last job, less 1 while the worker is still in that job
    ASLEEP = LINE
    SEMAPHORE = LINE + 1
    POOL = LINE + 2
    NUMBER = LINE + 3
    SIZE = 2 * LINE
