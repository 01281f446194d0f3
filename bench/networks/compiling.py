"""How long ResNet-50 takes to compile, and how much memory its intermediates get."""

import time

import torch
from torch.fx.passes.shape_prop import ShapeProp

import anydml as dml
from bench.harness.case import THREADS, Case, Figures, Settings
from bench.harness.processes import cold_and_warm
from bench.networks import resnet
from bench.networks.network import Network

COLD = "compile, empty cache, s"
WARM = "compile, disk cache, s"
OVER_PLAN = "arena ÷ plan's peak"
OVER_UNFUSED = "arena ÷ unfused peak"


def measure(_: Settings) -> Figures:
    cold, warm = cold_and_warm(_compile)
    return {
        "build the graph, s": warm["build"],
        COLD: cold["compile"],
        WARM: warm["compile"],
        "arena, MB": warm["arena"] / 1e6,
        OVER_PLAN: warm["arena"] / warm["buffers"],
        OVER_UNFUSED: warm["arena"] / warm["tensors"],
    }


CASE = Case("resnet50", measure, at_most={COLD: 5, WARM: 0.5, OVER_PLAN: 1.3, OVER_UNFUSED: 1.3})


def _compile() -> dict[str, float]:
    network, device = resnet.network(), dml.Device("cpu", threads=THREADS)
    start = time.perf_counter()
    graph, outputs = network.graph()
    built = time.perf_counter()
    op = device.compile(graph, outputs=outputs)
    times = {"build": built - start, "compile": time.perf_counter() - built}
    plan = op.executable._plan
    return times | {"arena": plan.scratch.nbytes, "buffers": _peak_of_plan(plan), "tensors": _peak_of_module(network)}


def _peak_of_plan(plan) -> int:
    touched = [{view.buffer for view in step.reads + step.writes} for step in plan.steps]
    return _peak([{buffer: buffer.nbytes for buffer in step if buffer in plan.scratch.offsets} for step in touched])


@torch.no_grad()
def _peak_of_module(network: Network) -> int:
    traced = torch.fx.symbolic_trace(network.module)
    ShapeProp(traced).propagate(*network.tensors())
    layers = [node for node in traced.graph.nodes if node.op.startswith("call")]
    nbytes = {node: 4 * node.meta["tensor_meta"].shape.numel() for node in layers}
    return _peak([{node: nbytes.get(node, 0) for node in (layer, *layer.all_input_nodes)} for layer in layers])


def _peak(steps: list[dict[object, int]]) -> int:
    """Each step has the bytes of all that it touches, which lives from its first step to its last."""
    last = {item: number for number, step in enumerate(steps) for item in step}
    live, peak = {}, 0
    for number, step in enumerate(steps):
        live = {item: nbytes for item, nbytes in live.items() if last[item] >= number} | step
        peak = max(peak, sum(live.values()))
    return peak
