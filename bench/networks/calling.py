"""Binds a network's arrays in the same way for every engine."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bench.case import Contender, aligned, empty
from bench.networks.network import Network

Arrays = Mapping[str, np.ndarray]
CALLS = 2  # in each run of a network that carries state


def contender(network: Network, like: Arrays, bind: Callable[[Arrays, Arrays], Callable[[], Any]]) -> Contender:
    """`bind` takes inputs and outputs. State goes to and fro between two bindings, so that nobody has to copy it."""
    inputs = network.inputs | {name: aligned(network.inputs[name]) for name in network.carried}
    outputs = {name: empty(array.shape, array.dtype) for name, array in like.items()}
    there = bind(inputs, outputs)
    if not network.carried:
        return Contender(there, lambda _: inputs | outputs)  # which also keeps the arrays alive
    returned = outputs | {source: inputs[name] for name, source in network.carried.items()}
    back = bind(inputs | {name: outputs[source] for name, source in network.carried.items()}, returned)

    def run() -> None:
        there()
        back()

    return Contender(run, lambda _: inputs | outputs | returned, repeats=CALLS)
