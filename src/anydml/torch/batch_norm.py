"""torch.nn.BatchNorm1d, 2d and 3d."""

import torch
from torch import Tensor, nn

from anydml.core.exceptions import ValidationError
from anydml.torch import thresholds
from anydml.torch.batch_norm_autograd import normalize_and_track, normalize_by_batch, normalize_frozen
from anydml.torch.batch_norm_operators import FROZEN, TRAINING
from anydml.torch.eligibility import can_serve, has_size
from anydml.torch.errors import STOCK_ERRORS, explain
from anydml.torch.stand_in import Replacement, stock_forward
from anydml.torch.tensors import compute_type, look_up

_TENSORS = ("weight", "bias", "running_mean", "running_var")


class _BatchNorm(nn.modules.batchnorm._BatchNorm, metaclass=Replacement):
    _stock_forward = stock_forward(nn.modules.batchnorm._BatchNorm)

    def forward(self, input: Tensor) -> Tensor:
        if not torch.jit.is_scripting():
            return self._forward(input)
        return self._stock_forward(input)

    def _forward(self, input: Tensor) -> Tensor:
        if has_size(input) and thresholds.batch_norm(input, self.training or not self.track_running_stats):
            tensors = input, *look_up(self, _TENSORS)
            if self.eps > 0 and can_serve(*tensors):
                try:
                    return self._run_kernels(tensors)
                except ValidationError:
                    pass  # PyTorch either serves the call or refuses it too.
        if self.momentum is None and self._is_averaging_in_trace():
            return self._trace_cumulative_average(input)
        try:
            return self._stock_forward(input) if self.training else self._evaluate(input)
        except STOCK_ERRORS as error:
            explain(error, self._check, input)
            raise

    def _evaluate(self, input: Tensor) -> Tensor:
        """The stock module's call in evaluation. Its quicker look-ups pay for the choice between the two sides."""
        self._check_input_dim(input)
        weight, bias, mean, variance = look_up(self, _TENSORS)
        uses_batch_statistics = mean is None and variance is None
        momentum = 0.0 if self.momentum is None else self.momentum  # An ONNX file records it.
        return nn.functional.batch_norm(input, mean, variance, weight, bias, uses_batch_statistics, momentum, self.eps)

    def _is_tracking(self) -> bool:
        return self.training and self.track_running_stats and self.num_batches_tracked is not None

    def _is_averaging_in_trace(self) -> bool:
        is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
        return is_traced and self._is_tracking() and self.running_mean is not None

    def _trace_cumulative_average(self, input: Tensor) -> Tensor:
        """PyTorch reads the count of batches on the host, which would break a graph or be frozen into a trace."""
        self._check_input_dim(input)
        tensors = look_up(self, _TENSORS)
        running = tensors[2:]
        if input.dtype == running[0].dtype != compute_type(input.dtype):
            # Half precision may hold the new averages though not the batch's variance, so only those are rounded.
            tensors = [None if tensor is None else tensor.float() for tensor in tensors]
        weight, bias, mean, variance = tensors
        # A momentum of 1 replaces these by the batch's statistics. An empty batch leaves the variance negative.
        mean, variance = mean.clone().zero_(), variance.clone().fill_(-1)
        output = nn.functional.batch_norm(input, mean, variance, weight, bias, True, 1.0, self.eps)
        momentum = torch.where(variance < 0, 0, self._cumulative_momentum(input))
        for old, new in zip(running, (mean, variance), strict=True):
            old.copy_(momentum * new + (1 - momentum) * old)  # `lerp` would turn an infinity into NaN.
        self.num_batches_tracked.add_(1)
        return output

    def _cumulative_momentum(self, input: Tensor) -> Tensor:
        """The next batch's share of the average. It stays a tensor, since reading the count would wait for the GPU."""
        return (self.num_batches_tracked + 1).to(compute_type(input.dtype)).reciprocal()

    def _run_kernels(self, tensors: tuple[Tensor, ...]) -> Tensor:
        input, weight, bias, running_mean, _ = tensors
        self._check_input_dim(input)
        eps = float(self.eps)
        if running_mean is not None and not self.training:
            return normalize_frozen(*tensors, eps)
        if running_mean is None or not self.track_running_stats:
            no_tracking = None, None, None, 0.0  # the running mean and variance, and both forms of the momentum
            return normalize_by_batch(input, weight, bias, *no_tracking, eps)[0]
        batches = self.num_batches_tracked
        momentum_tensor = self._cumulative_momentum(input) if self.momentum is None and batches is not None else None
        return normalize_and_track(*tensors, momentum_tensor, float(self.momentum or 0), eps, batches)

    def _check(self, input: Tensor) -> None:
        """Names the cause of PyTorch's error, and takes back the count of the batch that PyTorch refused."""
        try:
            self._check_input_dim(input)
        except ValueError:
            return  # PyTorch's own error is clear, and came before the count.
        if self._is_tracking():
            self.num_batches_tracked.sub_(1)
        tensors = input, *look_up(self, _TENSORS)
        if self.training or self.running_mean is None:
            TRAINING.check(*tensors, None, 0.0, self.eps)
        else:
            FROZEN.check(*tensors, self.eps)


class BatchNorm1d(_BatchNorm, nn.BatchNorm1d, stands_in_for=nn.BatchNorm1d):
    """As torch.nn.BatchNorm1d."""


class BatchNorm2d(_BatchNorm, nn.BatchNorm2d, stands_in_for=nn.BatchNorm2d):
    """As torch.nn.BatchNorm2d."""


class BatchNorm3d(_BatchNorm, nn.BatchNorm3d, stands_in_for=nn.BatchNorm3d):
    """As torch.nn.BatchNorm3d."""
