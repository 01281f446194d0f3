"""One file for each operator: how to pose its problem to each contender, and then its cases, one to a line."""

from bench.workloads import batch_normalization_grad, gru, leaky_relu, resample_grad

CASES = [case for workload in (leaky_relu, batch_normalization_grad, resample_grad, gru) for case in workload.CASES]
