"""What a profile of a GPU's kernels holds."""

import numpy as np
import pytest
import torch

import anydml as dml
from anydml.backends import profile


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(profile, "SECONDS", 0)


def two_layers(device, size, dtype):
    graph = dml.Graph()
    x = graph.input("x", dml.TensorDesc(dtype, (size, size)))
    with graph.label("product"):
        product = x @ x
    return device.compile(graph, outputs={"y": dml.cumulative_summation(product, axis=1)})


def test_each_kernel_has_its_work_and_the_output_is_written(gpu):
    x, y = np.eye(32, dtype=np.float16), np.zeros((32, 32), np.float16)
    product, scan = two_layers(gpu, 32, "float16").profile(x=x, y=y).kernels
    np.testing.assert_array_equal(y, x.cumsum(1))
    assert product.writes[0].startswith("product/") and product.flops == 2 * 32**3
    assert (scan.writes, scan.flops, scan.nbytes, scan.limited_by) == (("y",), 0, 2 * y.nbytes, "memory")
    assert product.seconds >= 0 and product.limit_seconds > 0


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_large_product_is_limited_by_arithmetic(cuda, dtype):
    x = torch.ones(4096, 4096, dtype=getattr(torch, dtype), device="cuda")
    (product,) = (kernel for kernel in two_layers(cuda, 4096, dtype).profile(x=x).kernels if kernel.flops)
    assert product.limited_by == "arithmetic" and product.share_of_limit > 0


def test_a_profile_is_refused_during_a_capture(cuda):
    op, x = two_layers(cuda, 32, "float16"), torch.ones(32, 32, dtype=torch.float16, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(RuntimeError, match="being captured"):
        op.profile(x=x + 1)
