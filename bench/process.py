"""Fresh processes, so that no measurement inherits another's caches, threads or heap."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

from bench.case import THREADS

# These are read as a process starts. Without the first three, a peer that must allocate its output would spend
# most of its time on page faults.
ENVIRONMENT = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 40),
    "THP_MEM_ALLOC_ENABLE": "1",
    "OMP_NUM_THREADS": str(THREADS),
    "TORCHINDUCTOR_COMPILE_THREADS": "1",  # no pool of compiler processes beside the timing
}


def in_fresh_process(function, *arguments, environment: dict[str, str]):
    context = multiprocessing.get_context("spawn")
    with mock.patch.dict(os.environ, environment), ProcessPoolExecutor(1, context) as process:
        return process.submit(function, *arguments).result()
