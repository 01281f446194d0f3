"""The networks that are timed, and what is asked of each."""

from collections.abc import Callable
from typing import NamedTuple

from bench.networks import bert, chain, mobilenet, resnet, speech
from bench.networks.network import Network


class Workload(NamedTuple):
    label: str
    network: Callable[[], Network]
    required: float  # the best peer's time over ours


WORKLOADS = [
    Workload("resnet50", resnet.network, 1.0),
    Workload("mobilenet_v2", mobilenet.network, 1.1),
    Workload("bert_base", bert.network, 1.0),
    Workload("speech", speech.network, 2.0),
    Workload("chain", chain.network, 1.0),
]
