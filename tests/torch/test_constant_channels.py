import pytest
import torch

import anydml.torch


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=["nchw", "nhwc"])
def test_batch_norm_trains_a_constant_channel_to_zero(memory_format):
    x = torch.full((5, 3, 29, 31), 9999.9).contiguous(memory_format=memory_format).requires_grad_()
    layer = anydml.torch.BatchNorm2d(3, momentum=1.0)
    (y := layer(x)).backward(torch.rand_like(y))
    assert not y.any() and not layer.weight.grad.any() and not layer.running_var.any()
    assert (layer.running_mean == x[0, :, 0, 0]).all()
