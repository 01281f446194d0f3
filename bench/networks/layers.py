"""PyTorch's layers as nodes of a graph, and weights that keep every layer's values near 1."""

import contextlib
from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

import anydml as dml
from bench.problem import aligned


def array(tensor: torch.Tensor, like) -> np.ndarray:
    """A weight, in the type of the expression that it meets."""
    return tensor.detach().numpy().astype(like.dtype, copy=False)


def express(layer: nn.Module, x):
    """Every layer is a node of its own, and any fusing is left to the compiler."""
    match layer:
        case nn.Sequential():
            for name, child in layer.named_children():
                with x.graph.label(name):
                    x = express(child, x)
            return x
        case nn.Conv2d():
            bias = None if layer.bias is None else array(layer.bias, x).reshape(1, -1, 1, 1)
            return dml.convolution(x, array(layer.weight, x), bias, group_count=layer.groups, **_sliding(layer))
        case nn.BatchNorm2d():
            parameters = layer.running_mean, layer.running_var, layer.weight, layer.bias
            return dml.batch_normalization(x, *(array(p, x) for p in parameters), axis=1, epsilon=layer.eps)
        case nn.LayerNorm():
            scale, bias = array(layer.weight, x), array(layer.bias, x)
            return dml.mean_variance_normalization1(x, scale, bias, axes=-1, epsilon=layer.eps)
        case nn.Linear():
            return dml.gemm(x, array(layer.weight, x), array(layer.bias, x), trans_b="transpose")
        case nn.MaxPool2d():
            return dml.max_pooling(x, window_size=layer.kernel_size, **_sliding(layer))
        case nn.AdaptiveAvgPool2d(output_size=1):
            return dml.average_pooling(x, window_size=x.shape[2:], include_padding=False)
        case nn.Flatten():
            return x.reinterpret((x.shape[0], int(np.prod(x.shape[1:]))))
        case nn.ReLU():
            return dml.activation_relu(x)
        case nn.ReLU6():
            return dml.element_wise_clip(x, min=0, max=6)
        case nn.LeakyReLU():
            return dml.activation_leaky_relu(x, alpha=layer.negative_slope)
        case nn.GELU():
            return dml.activation_gelu(x)
        case nn.Sigmoid():
            return dml.activation_sigmoid(x)
    return layer.express(x)


def _sliding(layer: nn.Module) -> dict:
    return {"strides": layer.stride, "start_padding": layer.padding, "end_padding": layer.padding}


class Layers(nn.Sequential):
    """Layers in sequence, with names that become the nodes' labels."""

    def __init__(self, **layers: nn.Module | None) -> None:
        super().__init__()
        for name, layer in layers.items():
            if layer is not None:
                self.add_module(name, layer)

    def express(self, x):
        return express(self, x)


def normalized_convolution(
    inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1, activation=None, gain: float = 1
) -> Layers:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return Layers(conv=convolution, bn=varied(nn.BatchNorm2d(outputs), gain), act=activation and activation())


def varied(normalization: nn.Module, gain: float = 1) -> nn.Module:
    nn.init.uniform_(normalization.weight, 0.5 * gain, 1.5 * gain)
    nn.init.normal_(normalization.bias, 0.2 * gain, 0.2 * gain)
    return normalization


@torch.no_grad()
def calibrated(module: nn.Module, *inputs: torch.Tensor) -> nn.Module:
    """Gives each batch normalisation the statistics of what reaches it, as training does."""
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
    module.train()(*inputs)
    return module.eval()


@contextlib.contextmanager
def seeded() -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def noise(*sizes: int, dtype="float32") -> np.ndarray:
    return aligned(torch.randn(sizes).numpy().astype(dtype, copy=False))
