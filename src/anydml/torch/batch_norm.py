"""torch.nn.BatchNorm1d, 2d and 3d."""

import torch
from torch import Tensor

from anydml.core.errors import ValidationError
from anydml.torch.batch_norm_operators import normalise_by_batch, normalise_frozen


class _BatchNorm(torch.nn.modules.batchnorm._BatchNorm):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        running_mean, running_var = self.running_mean, self.running_var
        if not self.training and running_mean is not None:
            return normalise_frozen(input, self.weight, self.bias, running_mean, running_var, float(self.eps))
        if input.numel() == input.shape[1]:
            why = "One value has no variance. Use a larger batch, or eval()."
            expected = "more than 1 value per channel when training"
            raise ValidationError("BatchNorm", "input", tuple(input.shape), expected, "has shape", why)
        output, mean, variance = normalise_by_batch(input, self.weight, self.bias, float(self.eps))
        if self.training and self.track_running_stats and running_mean is not None:
            self._track(running_mean, running_var, mean, variance, input.numel() // input.shape[1])
        return output

    def _track(self, running_mean: Tensor, running_var: Tensor, mean: Tensor, variance: Tensor, count: int) -> None:
        if running_mean.shape != mean.shape:
            raise ValidationError("BatchNorm", "input", len(mean), len(running_mean), "has channel count")
        weight, batches = self.momentum, self.num_batches_tracked
        if batches is not None:
            batches.add_(1)
        if weight is None:
            weight = 0.0 if batches is None else batches.to(mean.dtype).reciprocal()
        if count == 0:
            return
        for running, value in (running_mean, mean), (running_var, variance * (count / (count - 1))):
            if running.dtype == value.dtype:
                running.lerp_(value, weight)
            else:
                running.copy_(running.to(value.dtype).lerp(value, weight))


class BatchNorm1d(_BatchNorm, torch.nn.BatchNorm1d):
    """As torch.nn.BatchNorm1d."""


class BatchNorm2d(_BatchNorm, torch.nn.BatchNorm2d):
    """As torch.nn.BatchNorm2d."""


class BatchNorm3d(_BatchNorm, torch.nn.BatchNorm3d):
    """As torch.nn.BatchNorm3d."""
