"""One file for each operator: how to pose its problem to each contender, and then its cases, one to a line."""

from bench.gpu.case import DTYPES
from bench.gpu.workloads import batch_normalization_grad, gru, leaky_relu, resample_grad

CASES = {
    case.name: case
    for workload in (leaky_relu, batch_normalization_grad, resample_grad, gru)
    for in_each_type in zip(*map(workload.cases, DTYPES), strict=True)
    for case in in_each_type
}
