"""One frame through `dml.gru`, whose weights may change between calls, beside PyTorch's modules."""

import functools

import torch

import anydml as dml
from bench.harness import probes
from bench.harness.case import OURS, SPEEDUP, Case, Figures, Settings, Table
from bench.harness.comparison import Comparison, compare
from bench.harness.contender import Contender

UNITS = (256, 512, 1024)
LEAST_SPEEDUP = 1.11  # which is 0.9 of the peer's time


def table() -> Table:
    cases = [
        Case(f"gru/1x1x{units}x{units}", functools.partial(_frame, units), at_least={SPEEDUP: LEAST_SPEEDUP})
        for units in UNITS
    ]
    return Table("frames", cases, runs=3)


@torch.inference_mode()
def _frame(units: int, settings: Settings) -> Figures:
    torch.manual_seed(0)
    layer, cell = torch.nn.GRU(units, units), torch.nn.GRUCell(units, units)
    cell.load_state_dict({name.removesuffix("_l0"): value for name, value in layer.state_dict().items()})
    x, state = torch.randn(2, 1, 1, units)
    weights = dml.gru_weights_from_torch(*layer.parameters())
    arrays = [tensor.numpy() for tensor in (x, *weights, state)]

    ours = Contender(functools.partial(dml.gru, *arrays, linear_before_reset=True), lambda result: [result[1].ravel()])
    peers = {
        "nn.GRU": lambda: Contender(functools.partial(layer, x, state), lambda result: [result[1].ravel()]),
        "nn.GRUCell": lambda: Contender(functools.partial(cell, x[0], state[0]), lambda result: [result.ravel()]),
    }
    limit = probes.reading(torch.cat([weights.weight, weights.recurrence]))
    return compare(Comparison({OURS: ours}, peers, probes=[limit]), settings)
