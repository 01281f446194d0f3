"""Gathers, scatters, top-K, running sums and products, non-zero and one-hot."""

import torch

from anydml import ops
from bench.families.workload import Job, Workload
from bench.operands import apply
from bench.peers.onnx_node import OnnxNode


def picks(on, sizes, limit):
    return on.random(sizes, "int64", low=0, high=limit)


def gather(on, sizes, axis, count):
    x, indices = on.random(sizes), picks(on, [count], sizes[axis])
    return Job(
        apply(ops.Gather, x, indices, axis=axis),
        torch=lambda out: torch.index_select(x, axis, indices, out=out),
        onnx=OnnxNode("Gather", x, indices, axis=axis),
    )


def embedding(on, width):
    return gather(on, (30000, width), 0, on.pick(1, 16) * (1536 << 10) // width)


def columns(on):
    return gather(on, (on.pick(1024, 16384), 1024), 1, 512)


def gather_elements(on):
    x = on.random((on.pick(1024, 16384), 1024))
    indices = picks(on, (len(x), 512), 1024)
    return Job(
        apply(ops.GatherElements, x, indices, axis=1),
        torch=lambda out: torch.gather(x, 1, indices, out=out),
        onnx=OnnxNode("GatherElements", x, indices, axis=1),
    )


def gather_nd(on):
    x, indices = on.random((256, 256, 64)), picks(on, (on.pick(16384, 262144), 2), 256)
    return Job(
        apply(ops.GatherNd, x, indices),
        torch=lambda: x[indices[:, 0], indices[:, 1]],
        onnx=OnnxNode("GatherND", x, indices),
    )


def scatter_elements(on):
    x = on.random((on.pick(1024, 16384), 1024))
    indices, updates = x.argsort(1)[:, :256].contiguous(), on.random((len(x), 256))
    return Job(
        apply(ops.ScatterElements, x, indices, updates, axis=1),
        torch=lambda out: torch.scatter(x, 1, indices, updates, out=out),
        onnx=OnnxNode("ScatterElements", x, indices, updates, axis=1),
    )


def scatter_nd(on):
    x = on.random((on.pick(8192, 131072), 256))
    rows, updates = x[:, 0].argsort()[: len(x) // 4].contiguous(), on.random((len(x) // 4, 256))
    return Job(
        apply(ops.ScatterNd, x, rows[:, None], updates),
        torch=lambda out: torch.index_copy(x, 0, rows, updates, out=out),
        onnx=OnnxNode("ScatterND", x, rows[:, None], updates),
    )


def top_k(on, row_counts, length, k):
    """Only the values are compared, since the peers break ties as they like."""
    x = on.random((on.pick(*row_counts), length))
    whole = [lambda: (x.sort(descending=True).values, None)] if k == length else []
    return Job(
        apply(ops.TopK, x, k=k, data_type="uint64"),
        torch=[lambda: (x.topk(k).values, None), *whole],
        onnx=OnnxNode("TopK", x, [k], outputs=2),
        arrange_onnx=lambda values, *_: (values, None),
    )


def cumulative_summation(on, sizes, axis):
    x = on.random((on.pick(1, 16) * sizes[0], *sizes[1:]))
    return Job(
        apply(ops.CumulativeSummation, x, axis=axis),
        torch=lambda out: torch.cumsum(x, axis, out=out),
        onnx=OnnxNode("CumSum", x, [axis]),
        tolerance=1e-3,  # the peers' sums drift
    )


def cumulative_product(on):
    x = on.random((on.pick(8192, 131072), 192), low=0.9)
    return Job(apply(ops.CumulativeProduct, x, axis=1), torch=lambda out: torch.cumprod(x, 1, out=out))


def nonzero(on):
    """Only our first output is compared, since the peers' results have no spare rows."""
    x = on.random((on.pick(1024, 16384), 1024), low=-9).relu()
    return Job(
        apply(ops.NonzeroCoordinates, x),
        torch=lambda: x.nonzero(),
        onnx=OnnxNode("NonZero", x),
        arrange_torch=lambda rows: (on.tensor([rows.shape[0]]), None),
        arrange_onnx=lambda rows: (on.tensor([rows.shape[1]]), None),
        waits=True,
    )


def one_hot(on):
    indices, values = picks(on, [on.pick(2048, 32768)], 1000), on.constant(on.tensor([0.0, 1.0]))
    return Job(
        apply(ops.OneHot, indices, values, sizes=(len(indices), 1000)),
        torch=lambda out: out.zero_().scatter_(1, indices[:, None], 1),
        onnx=OnnxNode("OneHot", indices, [1000], values),
    )


WORKLOADS = [
    Workload("gather/embedding-768", embedding, 768, in_mean=True),
    Workload("gather/embedding-32", embedding, 32, in_mean=True),
    Workload("gather/columns", columns, in_mean=True),
    Workload("gather_elements/rows", gather_elements, in_mean=True),
    Workload("gather_nd/pixels", gather_nd, in_mean=True),
    Workload("scatter_elements/rows", scatter_elements),
    Workload("scatter_nd/rows", scatter_nd),
    Workload("top_k/5-of-1000", top_k, (256, 4096), 1000, 5),
    Workload("top_k/50-of-50257", top_k, (16, 128), 50257, 50),
    Workload("top_k/4-of-64", top_k, (4096, 65536), 64, 4),
    Workload("top_k/100-of-4M", top_k, (1, 1), 1 << 22, 100),
    Workload("top_k/sort-1024", top_k, (128, 4096), 1024, 1024),
    Workload("top_k/sort-256K", top_k, (1, 4), 1 << 18, 1 << 18),
    Workload("cumulative_summation/rows", cumulative_summation, (2048, 1024), 1),
    Workload("cumulative_summation/columns", cumulative_summation, (2048, 1024), 0),
    Workload("cumulative_summation/one-row", cumulative_summation, (1 << 21,), 0),
    Workload("cumulative_product/rays", cumulative_product),
    Workload("nonzero/tenth", nonzero),
    Workload("one_hot/1000", one_hot),
]
