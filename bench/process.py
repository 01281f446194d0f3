"""Fresh processes, so that no measurement inherits another's caches, threads or heap."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from unittest import mock


def in_fresh_process(function, *arguments, environment: dict[str, str]):
    context = multiprocessing.get_context("spawn")
    with mock.patch.dict(os.environ, environment), ProcessPoolExecutor(1, context) as process:
        return process.submit(function, *arguments).result()
