"""Drop-in PyTorch modules that run anydml's kernels, forwards and backwards. See docs/torch.md."""

from anydml.torch import flops, patches  # noqa: F401 - importing flops registers its formulas
from anydml.torch.batch_norm import BatchNorm1d, BatchNorm2d, BatchNorm3d
from anydml.torch.cells import GRUCell, LSTMCell
from anydml.torch.conversion import convert, revert
from anydml.torch.gru import GRU
from anydml.torch.interpolation import Upsample, UpsamplingBilinear2d, UpsamplingNearest2d, interpolate
from anydml.torch.interpolation_scope import new_with_interpolation_scope
from anydml.torch.leaky_relu import LeakyReLU
from anydml.torch.lstm import LSTM, RNN

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "GRUCell",
    "LSTMCell",
    "LeakyReLU",
    "Upsample",
    "UpsamplingBilinear2d",
    "UpsamplingNearest2d",
    "convert",
    "interpolate",
    "revert",
]

# A saved model may name these functions, so they go by their public names, which never change.
for _function in convert, revert, interpolate, new_with_interpolation_scope:
    _function.__module__ = __name__

patches.install()
