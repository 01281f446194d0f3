"""What the worker processes do: find the workloads, compile them, check them against the peers and time them."""

import functools
import importlib
import importlib.metadata
import inspect
import math
import pkgutil
import re
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

import anydml as dml
from anydml.schema.fields import Kind
from bench import harness, report
from bench.case import OURS, THREADS, Contender
from bench.families import workloads
from bench.families.workload import Job, Place, Workload, allocate, buffer_of
from bench.gpu.timing import Graph

TOLERANCES = {torch.float64: 1e-6, torch.float32: 1e-4, torch.float16: 5e-3, torch.bfloat16: 4e-2}
BURST_SECONDS = 0.02
HOPELESS = 2.5  # a peer that takes this many times as long as the best one is timed for one round only
ROTATION_BYTES = 200 << 20  # four times an H100's cache
MAX_ROTATION = 16


def find(pattern: str, device: str) -> dict[str, Any]:
    """The machine, and each workload that matches. A family that cannot be imported is one that has failed."""
    found = []
    for family in (module.name for module in pkgutil.iter_modules(workloads.__path__)):
        try:
            members = [workload for workload in _family(family).values() if device in workload.devices]
        except Exception as error:
            found.append({"family": family, "name": family, "failure": _summary(error)})
            continue
        found += [
            {"family": family, "name": each.name, "required": each.required[device], "in_mean": each.in_mean}
            for each in members
            if any(re.search(pattern, text, re.IGNORECASE) for text in (each.name, f"{family}/{each.name}"))
        ]
    if device == "cpu":
        return {"machine": report.machine("torch", "onnxruntime", "openvino"), "workloads": found}
    versions = f"PyTorch {torch.__version__}, Triton {importlib.metadata.version('triton')}"
    return {"machine": f"{torch.cuda.get_device_name()}. {OURS} {dml.__version__}, {versions}.", "workloads": found}


@torch.inference_mode()
def prepare(family: str, name: str, device: str) -> None:
    """Fills the disk cache of kernels."""
    _Instance(_family(family)[name], device).compile()


@torch.inference_mode()
def measure(family: str, name: str, device: str, rounds: int) -> dict[str, Any]:
    """Gives "microseconds" by contender, "notes" on the peers that have none, and "explain"."""
    torch.set_num_threads(THREADS)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    first = _Instance(_family(family)[name], device)
    op = first.compile()
    ours = first.bind(op)
    ours.run()

    peers, notes = {}, {}
    for peer, set_up in first.peers().items():
        try:
            contender = set_up()
            results = contender.outputs(contender.run())
        except Exception as error:
            notes[peer] = f"cannot run it: {_summary(error)}"
            continue
        if difference := first.difference(
            results, first.job.arrange_torch if "torch" in peer else first.job.arrange_onnx
        ):
            notes[peer] = f"differs: {difference}"
        else:
            peers[peer] = contender
    if notes and not peers:
        return {"failure": "; ".join(f"{peer} {note}" for peer, note in notes.items())}

    contenders = {OURS: ours} | peers
    times = _time_on_cpu(contenders, rounds) if device == "cpu" else _time_on_gpu(contenders, first, op, rounds)
    best: dict[str, float] = {}
    for contender, microseconds in times.items():
        library = contender.partition("#")[0]
        best[library] = min(microseconds, best.get(library, math.inf))
    return {"microseconds": best, "notes": notes, "explain": op.explain()}


class _Instance:
    """A job with arrays of its own."""

    def __init__(self, workload: Workload, device: str, seed: int = 0) -> None:
        self.workload, self.on = workload, Place(device, seed)
        self.job: Job = workload.make(self.on)
        desc, inputs, _ = self.job.ours
        self.outputs = {name: inputs.get(name, tensor) for name, tensor in self._new_outputs().items()}
        self.constants = {name for name, tensor in inputs.items() if self.on.is_constant(tensor)}
        self.buffers = {name: buffer_of(t, desc.tensor(name)) for name, t in {**inputs, **self.outputs}.items()}

    def compile(self) -> dml.CompiledOperator:
        constants = {name: self.buffers[name].cpu() for name in self.constants}
        return _device(self.on.device).compile(self.job.ours.desc, constants=constants)

    def bind(self, op: dml.CompiledOperator) -> Contender:
        return Contender(op.bind({name: b for name, b in self.buffers.items() if name not in self.constants}))

    def peers(self) -> dict[str, Callable[[], Contender]]:
        """How to set up each. PyTorch's further ways are torch#2 and so on."""
        ways = [self.job.torch] if callable(self.job.torch) else self.job.torch
        found = {
            f"torch#{number}".removesuffix("#1"): functools.partial(self._eager, way)
            for number, way in enumerate(ways, 1)
        }
        if self.job.onnx is not None and not self.on.is_gpu:
            from bench.families import graphs

            found |= graphs.Graph(self.job.onnx, list(self.outputs.values()), self.on).peers()
        return found

    def difference(self, results: Sequence[torch.Tensor], arrange: Callable[..., Any] | None) -> str | None:
        results = _as_list(arrange(*results)) if arrange else results
        pairs = [(name, t) for name, t in zip(self.outputs, results, strict=False) if t is not None]
        for name, theirs in pairs:
            mine = self.outputs[name]
            if mine.numel() != theirs.numel():
                return f"{name} has the sizes {tuple(mine.shape)}, and its result {tuple(theirs.shape)}"
            tolerance = TOLERANCES.get(mine.dtype, 0) if self.job.tolerance is None else self.job.tolerance
            if not (error := _error(mine, theirs.reshape(mine.shape))) <= tolerance:  # NaN fails too
                return f"in {name}, by {error:.2g} of its largest magnitude"
        return None if pairs else "it gives nothing to compare"

    def _eager(self, function: Callable[..., Any]) -> Contender:
        parameters = inspect.signature(function).parameters.values()
        count = sum(p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)
        outputs = list(self._new_outputs().values())[:count] if count else []
        return Contender(functools.partial(function, *outputs), _as_list)

    def _new_outputs(self) -> dict[str, torch.Tensor]:
        desc, _, axes = self.job.ours
        return {name: allocate(t, self.on.device, axes.get(name)) for name, t in desc.tensors(Kind.OUTPUT).items()}


def _error(mine: torch.Tensor, theirs: torch.Tensor) -> float:
    wide = torch.promote_types(mine.dtype, torch.float32) if mine.is_floating_point() else torch.int64
    mine, theirs = mine.to(wide), theirs.to(wide)
    error, largest = float((mine - theirs).abs_().max()), float(theirs.abs().max())
    if not math.isfinite(largest):  # infinities and NaN must be in the same places
        is_same = (mine == theirs) | (mine.isnan() & theirs.isnan())
        error = float(torch.where(is_same, 0, mine - theirs).abs_().max())
        largest = float(theirs.nan_to_num(0, 0, 0).abs_().max())
    return error / (largest or 1)


def _time_on_cpu(contenders: dict[str, Contender], rounds: int) -> dict[str, float]:
    def take_turns(names: Sequence[str], rounds: int) -> dict[str, float]:
        seconds = harness.take_turns([contenders[name] for name in names], rounds, BURST_SECONDS)
        return {name: 1e6 * each for name, each in zip(names, seconds, strict=True)}

    peers = [name for name in contenders if name != OURS]
    times = take_turns(peers, 1) if len(peers) > 1 else dict.fromkeys(peers, 0.0)
    return times | take_turns([OURS, *(n for n in peers if times[n] <= HOPELESS * min(times.values()))], rounds)


def _time_on_gpu(
    contenders: dict[str, Contender], first: _Instance, op: dml.CompiledOperator, rounds: int
) -> dict[str, float]:
    """Each contender's graph works through the same copies of the job, so that the data does not stay in the cache.

    A job with constants has one copy, which is repeated, since a compiled operator has only one set of them.
    """
    if first.job.waits:
        return {name: _time_on_host(contender.run, rounds) for name, contender in contenders.items()}
    copies = min(MAX_ROTATION, math.ceil(ROTATION_BYTES / sum(buffer.nbytes for buffer in first.buffers.values())))
    calls = {name: [contender.run] * (copies if first.constants else 1) for name, contender in contenders.items()}
    for seed in range(1, 1 if first.constants else copies):
        other = _Instance(first.workload, first.on.device, seed)
        set_ups = other.peers() | {OURS: functools.partial(other.bind, op)}
        for name, own in calls.items():
            own.append(set_ups[name]().run)
            own[-1]()
    graphs = {name: Graph(own) for name, own in calls.items()}
    samples = [[graph.microseconds() for graph in graphs.values()] for _ in range(rounds)]
    return dict(zip(graphs, map(statistics.median, zip(*samples, strict=True)), strict=True))


def _time_on_host(run: Callable[[], Any], rounds: int) -> float:
    def microseconds() -> float:
        start = time.perf_counter()
        run()
        torch.cuda.synchronize()
        return 1e6 * (time.perf_counter() - start)

    return statistics.median(microseconds() for _ in range(15 * rounds))


@functools.cache
def _family(name: str) -> dict[str, Workload]:
    members = importlib.import_module(f"{workloads.__name__}.{name}").WORKLOADS
    if len(by_name := {workload.name: workload for workload in members}) < len(members):
        raise ValueError("two of its workloads have the same name")
    return by_name


@functools.cache
def _device(name: str) -> dml.Device:
    return dml.Device(name, threads=THREADS)


def _as_list(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]


def _summary(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:240]
