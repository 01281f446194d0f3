"""torch.nn.BatchNorm1d, 2d and 3d."""

import torch
from torch import Tensor

from anydml.torch.batch_norm_operators import normalize_and_track, normalize_by_batch, normalize_frozen
from anydml.torch.tensors import compute_type


class _BatchNorm(torch.nn.modules.batchnorm._BatchNorm):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        tensors = input, self.weight, self.bias, self.running_mean, self.running_var
        has_statistics = self.running_mean is not None
        eps = float(self.eps)
        if has_statistics and not self.training:
            return normalize_frozen(*tensors, eps)
        if not (has_statistics and self.track_running_stats):
            no_tracking = None, None, None, 0.0  # the running mean and variance, and both forms of the momentum
            return normalize_by_batch(input, self.weight, self.bias, *no_tracking, eps)[0]
        batches = self.num_batches_tracked
        momentum_tensor = None
        if self.momentum is None and batches is not None:
            # A cumulative average. Its momentum stays a tensor, since reading the count would wait for the GPU.
            momentum_tensor = (batches + 1).to(compute_type(input.dtype)).reciprocal()
        return normalize_and_track(*tensors, momentum_tensor, float(self.momentum or 0), eps, batches)


class BatchNorm1d(_BatchNorm, torch.nn.BatchNorm1d):
    """As torch.nn.BatchNorm1d."""


class BatchNorm2d(_BatchNorm, torch.nn.BatchNorm2d):
    """As torch.nn.BatchNorm2d."""


class BatchNorm3d(_BatchNorm, torch.nn.BatchNorm3d):
    """As torch.nn.BatchNorm3d."""
