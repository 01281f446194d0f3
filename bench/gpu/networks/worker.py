"""What a contestant's process does."""

from pathlib import Path

import torch

from bench.gpu.case import relative_errors
from bench.gpu.networks.contestants import CONTESTANTS
from bench.gpu.timing import Graph
from bench.networks import resnet

_captured: list = []  # the graph, and the function that keeps its tensors alive


def prepare(name: str, batch: int, lock: Path) -> float:
    """Gives the error of the logits, against float32 on the CPU."""
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    torch.set_num_threads(2)
    network = resnet.network(batch, "float16")
    run = CONTESTANTS[name](network, lock)
    _captured.extend([graph := Graph([run]), run])
    graph.replay()
    return relative_errors([graph.results[0].float().cpu()], list(map(torch.from_numpy, network.expected().values())))[
        0
    ]


def microseconds() -> float:
    return _captured[0].microseconds()
