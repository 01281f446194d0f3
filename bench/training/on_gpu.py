"""Measures on a GPU: under graph replay, in eager mode, and the peak of PyTorch's allocator."""

import gc
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import torch
import triton

from anydml.backends.cuda.discovery import describe_gpu
from bench.gpu.timing import Graph, copy_bandwidth
from bench.training.cases import Case, Example, Gru, Step, require_agreement

ROUNDS = 5
CALLS = 10  # in each round of eager mode


def measure(cases: Sequence[Case]) -> dict:
    with ProcessPoolExecutor(min(os.cpu_count(), len(cases), 15), multiprocessing.get_context("spawn")) as pool:
        list(pool.map(compile_ahead, cases))
    results = {}
    for case in cases:
        results[case.name] = measure_case(case)
        print(case.name, *(f"{name} {value:.0f}" for name, value in results[case.name].items()), file=sys.stderr)
    versions = f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}, Triton {triton.__version__}"
    return {"machine": f"{describe_gpu(torch.cuda.current_device())}. {versions}.", "cases": results}


def compile_ahead(case: Case) -> None:
    """Into Triton's cache on disk."""
    case.step("cuda", converts=True)()
    torch.cuda.empty_cache()


def measure_case(case: Case) -> dict[str, float]:
    """cuDNN's float32 GRU is timed with TF32 and without, and the quicker counts."""
    result = {"stock bytes": peak_bytes(case, converts=False), "our bytes": peak_bytes(case, converts=True)}
    stock, ours = (case.step("cuda", converts) for converts in (False, True))
    stocks = [stock, without_tf32(stock)] if isinstance(case, Gru) and case.dtype == "float32" else [stock]
    require_agreement(case, stocks[-1], ours)
    for way, is_threaded in ("eager", True), ("unthreaded", False):
        with torch.autograd.set_multithreading_enabled(is_threaded):
            *times, result[f"ours {way}"] = in_turns([partial(eager_microseconds, step) for step in (*stocks, ours)])
        result[f"stock {way}"] = min(times)
    if not isinstance(case, Example):
        *replayed, result["ours"] = in_turns([Graph([step]).microseconds for step in (*stocks, ours)], rounds=3)
        result["stock"] = min(replayed)
    if case.least_bytes > 1e8:
        result["limit"] = case.least_bytes / copy_bandwidth()
    return result


def without_tf32(step: Step) -> Step:
    def exact_step() -> list[torch.Tensor]:
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return step()

    return exact_step


def in_turns(timers: Sequence[Callable[[], float]], rounds: int = ROUNDS) -> list[float]:
    return list(map(statistics.median, zip(*([timer() for timer in timers] for _ in range(rounds)), strict=True)))


def eager_microseconds(step: Step) -> float:
    step()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        step()
    torch.cuda.synchronize()
    return 1e6 * (time.perf_counter() - start) / CALLS


def peak_bytes(case: Case, converts: bool) -> int:
    """How far the allocated memory rises while the tensors are made and two steps run."""
    case.step("cuda", converts)()  # the libraries keep workspaces for good
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before, step = torch.cuda.memory_allocated(), case.step("cuda", converts)
    step()
    step()
    return torch.cuda.max_memory_allocated() - before
