"""How a family poses an operator to anydml and to the peers. The package's docstring has an example."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from bench.harness.case import OURS, SPEEDUP, Case, Figures, Settings
from bench.harness.comparison import Comparison, SetUps, compare
from bench.harness.contender import Contender, as_list, rotating
from bench.operands import Call, Operands, Tensors
from bench.peers import pytorch
from bench.peers.onnx_node import OnnxNode, OnnxOutput

ROTATION_BYTES = 200 << 20  # four times an H100's cache
MAX_ROTATION = 16


@dataclass(frozen=True)
class Job:
    """The peers' results are compared with our outputs, in order and by their elements. None skips one.

    Everything runs under `torch.inference_mode`, so a gradient's peer is a function from `torch.ops.aten`.
    """

    ours: Call
    # One callable or a list, of which the fastest counts. It returns a tensor or a tuple of them.
    torch: Callable[..., Any] | Sequence[Callable[..., Any]] = ()
    # A node, or a list of the nodes or outputs that are the graph's results.
    onnx: OnnxNode | Sequence[OnnxNode | OnnxOutput] | None = None
    # Not timed. Each takes the peer's results as tensors, and returns them in our order, with our order of axes.
    arrange_torch: Callable[..., Any] | None = None
    arrange_onnx: Callable[..., Any] | None = None
    # Of an output's largest magnitude. The default follows its type, and math.inf is for random numbers.
    tolerance: float | None = None
    # PyTorch waits for the GPU in this call, which no graph can capture. Both are then timed by the host's clock.
    waits: bool = False


class Workload:
    """Declares a case for each device. `make(on, *arguments, **keywords)` returns the `Job`, given `Tensors`.

    `required` is the best peer's time over ours: one number, or one for each device as {"cpu": 1, "cuda": 2}.
    With `in_mean`, the case is marked † and counts towards a geometric mean, and its default target is 1, not 0.5.
    """

    def __init__(
        self,
        name: str,
        make: Callable[..., Job],
        /,
        *arguments: Any,
        required: float | Mapping[str, float] | None = None,
        in_mean: bool = False,
        devices: Sequence[str] = ("cpu", "cuda"),
        **keywords: Any,
    ) -> None:
        def job(on: Tensors) -> Job:
            return make(on, *arguments, **keywords)

        if not isinstance(required, Mapping):
            required = dict.fromkeys(devices, required or (1 if in_mean else 0.5))
        self.cases = {
            device: Case(
                name,
                functools.partial(_measure, job),
                at_least={SPEEDUP: required[device]},
                compile_ahead={OURS: functools.partial(_compile, job)},
                mark="†" if in_mean else "",
            )
            for device in devices
        }


@torch.inference_mode()
def _compile(make: Callable[[Tensors], Job]) -> None:
    on = Tensors("cuda")
    Operands(make(on).ours, on).compile()


@torch.inference_mode()
def _measure(make: Callable[[Tensors], Job], settings: Settings) -> Figures:
    def pose(seed: int) -> tuple[Job, Operands, SetUps]:
        on = Tensors(settings.device, seed)
        job = make(on)
        operands = Operands(job.ours, on)
        return job, operands, _peers(job, operands, on)

    def over_copies(contenders: list[Contender]) -> Contender:
        if waits:
            return dataclasses.replace(contenders[0], wait=pytorch.synchronize)
        return rotating(contenders * (count // len(contenders)))

    pytorch.configure_for_inference()
    copies = [pose(seed=0)]
    job, first, set_ups = copies[0]
    waits = job.waits and settings.device == "cuda"
    count = 1 if settings.device == "cpu" or waits else min(MAX_ROTATION, first.copies_to_fill(ROTATION_BYTES))
    if not first.problem.constants:  # a compiled operator has only one set of those, so such a job is repeated
        copies += map(pose, range(1, count))
    op = first.compile()
    comparison = Comparison(
        {OURS: over_copies([operands.contender(op) for _, operands, _ in copies])},
        {name: lambda name=name: over_copies([peers[name]() for *_, peers in copies]) for name in set_ups},
        optional=("torch", "onnxruntime", "openvino"),
        tolerance=job.tolerance,
        burst_seconds=0.02,
        op=op,
    )
    return compare(comparison, settings)


def _peers(job: Job, operands: Operands, on: Tensors) -> SetUps:
    def eager(function: Callable[..., Any]) -> Contender:
        parameters = inspect.signature(function).parameters.values()
        count = sum(p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)
        outputs = list(operands.new_outputs().values())[:count] if count else []
        arrange = job.arrange_torch or (lambda *results: results)
        return pytorch.eager(function, *outputs, outputs=lambda result: as_list(arrange(*as_list(result))))

    ways = [job.torch] if callable(job.torch) else job.torch
    peers = {f"torch#{number}": functools.partial(eager, way) for number, way in enumerate(ways, 1)}
    if job.onnx is not None and not on.is_gpu:
        from bench.peers.onnx_model import OnnxModel

        peers |= OnnxModel(job.onnx, list(operands.outputs.values()), on, job.arrange_onnx).peers()
    return peers
