"""One table for each core operator."""

from bench.core import batch_normalization_grad, gru, leaky_relu, resample_grad
from bench.core.workload import CoreWorkload
from bench.harness.case import Table

OPERATORS = {
    "leaky_relu": leaky_relu.WORKLOADS,
    "batch_normalization_grad": batch_normalization_grad.WORKLOADS,
    "resample_grad": resample_grad.WORKLOADS,
    "gru": gru.WORKLOADS,
}


def tables(device: str) -> list[Table]:
    effort = {"runs": 3, "rounds": 7} if device == "cpu" else {"runs": 1, "rounds": 3}
    return [Table(name, [each.case() for each in own[device]], **effort) for name, own in OPERATORS.items()]


def workload_named(name: str, device: str) -> CoreWorkload:
    """For other suites. The name is OPERATOR/CASE."""
    operator, _, case = name.partition("/")
    return next(workload for workload in OPERATORS[operator][device] if workload.name == case)
