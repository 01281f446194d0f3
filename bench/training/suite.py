"""Times each training workload as PyTorch has it and converted, and measures the peak of its memory."""

import functools
import gc
from unittest import mock

import torch

from anydml.torch import thresholds
from anydml.torch.operator import TorchOperator
from bench.harness import checks, probes
from bench.harness.case import LIMIT, OURS, OVER_LIMIT, Case, Figures, Settings, Table
from bench.harness.comparison import Comparison, compare
from bench.harness.contender import Contender
from bench.harness.processes import in_fresh_process, peak_resident_bytes
from bench.peers import pytorch
from bench.training.workloads import MODELS, SMALLEST, WORKLOADS, Example, Gru, TrainingStep, Workload

SPEEDUP = f"torch ÷ {OURS}"
MEMORY_RATIO = f"{OURS} ÷ torch"
LEAST_PEAK = 4 << 20  # bytes. Below this, a peak is mostly the allocator's rounding
LEAST_TRAFFIC = {"cpu": 64 << 20, "cuda": 1e8}  # bytes. Below this, the caches beat a large copy
FLOAT32_TOLERANCE = 1e-3  # leaves room for stock PyTorch's own errors: TF32, and long float32 sums
EAGER_CALLS = 10


def tables(device: str) -> list[Table]:
    def case(workload: Workload, measure, required: float | None, **options) -> Case:
        ahead = {OURS: lambda: workload.step("cuda", converts=True)()}
        measure = functools.partial(measure, workload, **options)
        targets = {"at_least": {SPEEDUP: required}, "at_most": {OVER_LIMIT: workload.over_limit}}
        return Case(workload.name, measure, **targets, compile_ahead=ahead)

    workloads = WORKLOADS[device]
    peaks = [Case(each.name, functools.partial(_memory, each), at_most={MEMORY_RATIO: 1.1}) for each in workloads]
    memory = Table("memory", peaks, environment={})
    further = {"models": MODELS[device], "thresholds": SMALLEST[device]}
    if device == "cuda":
        replayed = [case(each, _time, each.required) for each in workloads if not isinstance(each, Example)]
        eager = [case(each, _time_eager, each.required_eager or each.required) for each in workloads]
        options = {"rounds": 3, "environment": {}}
        others = [
            Table(
                name, [case(each, _time, each.required, has_limit=False, is_eager=True) for each in listed], **options
            )
            for name, listed in further.items()
        ]
        return [Table("replay", replayed, **options), Table("eager", eager, **options), *others, memory]
    steps = [case(each, _time, each.required) for each in workloads]
    usual = [case(each, _time, each.required, has_limit=False) for each in workloads]
    others = [
        Table(name, [case(each, _time, each.required, has_limit=False) for each in listed], runs=3)
        for name, listed in further.items()
    ]
    return [Table("steps", steps, runs=3), Table("usual_allocator", usual, runs=3, environment={}), *others, memory]


def _time(workload: Workload, settings: Settings, has_limit: bool = True, is_eager: bool = False) -> Figures:
    clock = {"wait": pytorch.synchronize, "queued_calls": EAGER_CALLS} if is_eager else {}
    stock, ours = (workload.step(settings.device, converts) for converts in (False, True))
    peers = {"torch": lambda: Contender(stock, **clock)}
    if settings.device == "cuda" and isinstance(workload, Gru) and workload.dtype == "float32":
        # cuDNN's GRU is timed with TF32 and without, and the quicker counts. Only the exact one can agree.
        peers = {
            "torch#exact": lambda: Contender(_without_tf32(stock), **clock),
            "torch#tf32": lambda: Contender(stock, outputs=None, **clock),
        }
    comparison = Comparison(
        {OURS: Contender(ours, **clock)},
        peers,
        speedup_column=SPEEDUP,
        metric=checks.norm_error,
        tolerance=max(FLOAT32_TOLERANCE, checks.TOLERANCES[getattr(torch, workload.dtype)].norm),
        probes=[_probes(workload, settings.device)] if has_limit and LIMIT not in settings.without else [],
    )
    figures = compare(comparison, settings)  # This comes first, since a step may change the weights.
    return {"kernels": _whose_kernels(ours)} | figures


def _whose_kernels(step: TrainingStep) -> str:
    """In a whole model, "anydml" means that at least one module ran anydml's kernels."""
    with mock.patch.object(TorchOperator, "run", autospec=True, side_effect=TorchOperator.run) as run:
        step()
    return OURS if run.called else "PyTorch"


def _time_eager(workload: Workload, settings: Settings) -> Figures:
    figures = _time(workload, settings, has_limit=False, is_eager=True)
    with torch.autograd.set_multithreading_enabled(False):
        unthreaded = _time(workload, settings, has_limit=False, is_eager=True)
    return figures | {"the same, unthreaded": unthreaded.get(SPEEDUP, "-")}


def _probes(workload: Workload, device: str) -> list[Contender]:
    if device == "cpu" and workload.multiply_adds():
        return probes.arithmetic(workload.multiply_adds())
    return probes.copying(workload.least_bytes, device) if workload.least_bytes > LEAST_TRAFFIC[device] else []


def _without_tf32(step: TrainingStep) -> TrainingStep:
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)(step)


def _memory(workload: Workload, settings: Settings) -> Figures:
    """How far the memory rises while the tensors are made and two steps run."""
    if settings.device == "cuda":
        ours, stock = (_peak_on_gpu(workload, converts) for converts in (True, False))
    else:
        # Freed blocks go back to the system at once, so that the peak is that of live memory.
        ours, stock = (
            in_fresh_process(_peak_on_cpu, workload, c, MALLOC_MMAP_THRESHOLD_="65536") for c in (True, False)
        )
    return {
        f"{OURS}, MB": ours / 1e6,
        "torch, MB": stock / 1e6,
        MEMORY_RATIO: ours / stock if stock >= LEAST_PEAK else "-",
    }


def _two_steps(workload: Workload, device: str, converts: bool) -> None:
    step = workload.step(device, converts)
    step()
    step()


def _peak_on_cpu(workload: Workload, converts: bool) -> int:
    at_any_size = dict.fromkeys(thresholds.RULES, lambda *_: True)
    with mock.patch.multiple(thresholds, **at_any_size):  # so that the compiler is loaded
        workload.small().step("cpu", converts)()
    return peak_resident_bytes(lambda: _two_steps(workload, "cpu", converts))


def _peak_on_gpu(workload: Workload, converts: bool) -> int:
    workload.step("cuda", converts)()  # the libraries keep workspaces for good
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    _two_steps(workload, "cuda", converts)
    return torch.cuda.max_memory_allocated() - before
