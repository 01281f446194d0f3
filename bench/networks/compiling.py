"""How long ResNet-50 takes to compile, and how much memory its intermediates get."""

import statistics
import tempfile
import time

import torch
from torch.fx.passes.shape_prop import ShapeProp

import anydml as dml
from bench import report
from bench.case import THREADS
from bench.networks import resnet
from bench.networks.network import Network
from bench.process import in_fresh_process


def table(runs: int) -> str:
    colds, warms = [], []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as cache:
            for figures in colds, warms:
                figures.append(in_fresh_process(_compile, environment={"ANYDML_CACHE_DIR": cache}))
    cold, warm = ({name: statistics.median(run[name] for run in own) for name in own[0]} for own in (colds, warms))
    rows = [
        ("Build the graph, s", warm["build"], None),
        ("`Device.compile`, empty cache, s", cold["compile"], 5),
        ("`Device.compile`, from the disk cache, s", warm["compile"], 0.5),
        ("Arena, MB", warm["arena"] / 1e6, None),
        ("Arena ÷ peak of the plan's live buffers", warm["arena"] / warm["buffers"], 1.3),
        ("Arena ÷ peak of the unfused network's live tensors", warm["arena"] / warm["tensors"], 1.3),
    ]
    cells = [
        [name, report.number(figure), (f"{limit:g}" + " **missed**" * (figure > limit)) if limit else "-"]
        for name, figure, limit in rows
    ]
    return report.table(["ResNet-50", "measured", "at most"], cells)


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
