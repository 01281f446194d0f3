"""Checks and times the other libraries, each at its best.

Inductor and XLA choose among kernels by timing them as they compile. Processes that compile at once would disturb
those timings and so weaken the peer, so they take turns on the card.
"""

import contextlib
import fcntl
import functools
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from bench.gpu.case import Case, Problem, relative_errors
from bench.gpu.timing import Graph

NAMES = ("aten", "compile", "jax", "cudnn")
TOLERANCES = {"float32": 1e-4, "float16": 1e-2}  # these tell another formula, or TF32, from rounding
JAX_CALLS = 20
JAX_SAMPLE_SECONDS = 0.05

Timed = tuple[float, Sequence[torch.Tensor]]  # microseconds, and the outputs for the first problem


def time_peer(case: Case, name: str) -> dict[str, Any]:
    """Gives "microseconds", "error", and "failure" if the peer computes something else."""
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    case = case.for_peers()
    problems = case.rotation()
    time_it = {"aten": _time_aten, "compile": _time_compiled, "jax": _time_jax, "cudnn": _time_cudnn}[name]
    microseconds, outputs = time_it(case, problems)
    error = max(relative_errors(outputs, case.reference(problems[0])))
    failure = {"failure": f"it is off by {error:.1e}"} if error > TOLERANCES[case.dtype] else {}
    return {"microseconds": microseconds, "error": error} | failure


def prepare_compiled(case: Case, lock: Path) -> None:
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner

    inputs = case.problem().inputs.values()
    with mock.patch.object(CachingAutotuner, "bench", turn_on_card(lock)(CachingAutotuner.bench)):
        for function in _compiled(case):
            function(*inputs)
    torch.cuda.synchronize()


def prepare_jax(case: Case, lock: Path) -> None:
    arrays = _to_jax(case.rotation())
    _jitted(case).lower(arrays)  # tracing needs no turn
    with turn_on_card(lock):
        _wait_for_jax(_jitted(case)(arrays))


@contextlib.contextmanager
def turn_on_card(lock: Path) -> Iterator[None]:
    with lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _time_calls(calls: Sequence[Callable[[], Any]]) -> Timed:
    calls[0]()
    graph = Graph(calls)
    return graph.microseconds(), graph.results[0]


def _time_function(function: Callable[..., Any], problems: Sequence[Problem]) -> Timed:
    return _time_calls([functools.partial(function, *problem.inputs.values()) for problem in problems])


def _time_aten(case: Case, problems: Sequence[Problem]) -> Timed:
    return _time_function(case.aten, problems)


def _time_cudnn(case: Any, problems: Sequence[Problem]) -> Timed:
    call, arrange = case.cudnn(problems[0])
    microseconds, result = _time_calls([call] * len(problems))
    return microseconds, arrange(result)


@functools.cache
def _compiled(case: Case) -> list[Callable[..., Any]]:
    torch._dynamo.config.recompile_limit = 256  # all cases share the code of one function
    return [
        torch.compile(lambda *inputs: case.to_compile(*inputs), dynamic=False, fullgraph=True, options=options)
        for options in case.inductor_options()
    ]


def _time_compiled(case: Case, problems: Sequence[Problem]) -> Timed:
    return min((_time_function(function, problems) for function in _compiled(case)), key=lambda timed: timed[0])


@functools.cache
def _jitted(case: Case) -> Any:
    """One executable works through the whole rotation."""
    import jax

    return jax.jit(lambda rotation: [case.jax(jax, *inputs) for inputs in rotation])


def _to_jax(problems: Sequence[Problem]) -> list[list[Any]]:
    import jax

    def stored(tensor: torch.Tensor) -> torch.Tensor:
        return tensor if tensor.is_contiguous() else tensor.movedim(1, -1)

    torch.cuda.synchronize()
    return [[jax.dlpack.from_dlpack(stored(tensor)) for tensor in problem.inputs.values()] for problem in problems]


def _wait_for_jax(results: Any) -> Any:
    import jax

    return jax.block_until_ready(results)


def _time_jax(case: Case, problems: Sequence[Problem]) -> Timed:
    """JAX has a stream of its own, so the host's clock times a queue of calls."""
    function, arrays = _jitted(case), _to_jax(problems)

    def seconds(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls - 1):
            function(arrays)
        _wait_for_jax(function(arrays))
        return (time.perf_counter() - start) / calls

    calls = min(JAX_CALLS, math.ceil(JAX_SAMPLE_SECONDS / min(seconds(1), seconds(1))))
    microseconds = 1e6 * statistics.median(seconds(calls) for _ in range(3)) / len(problems)
    outputs = map(torch.from_dlpack, _wait_for_jax(function(arrays))[0])
    pairs = zip(outputs, problems[0].outputs.values(), strict=True)
    return microseconds, [output if ours.is_contiguous() else output.movedim(-1, 1) for output, ours in pairs]
