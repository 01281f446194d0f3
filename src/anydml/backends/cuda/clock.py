"""A kernel that reads the GPU's clock, for profiles."""

import numpy as np

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.target import Target
from anydml.ir.view import temporary

NANOSECONDS = np.dtype(np.int64)


def launch_clock(target: Target) -> Launch:
    """Stores the time at which the previous kernel ended. The next kernel may still start early, as it usually does."""
    time = temporary("time", NANOSECONDS, (1,))
    k = Builder("clock", target, 1, 1, [time], defers_wait=True)
    k.admit_next_kernel()
    k.await_earlier_kernel()
    k.store(k.output(time), "tl.extra.cuda.globaltimer()")
    return k.launch("the GPU's clock")
