"""The ways in which PyTorch can run ResNet-50 on a GPU."""

import copy
import functools
from collections.abc import Callable

import torch
from torch import nn

from bench.harness.contender import Contender
from bench.networks.network import Network
from bench.networks.resnet import Bottleneck
from bench.peers import pytorch


def eager(rewrite: Callable[[nn.Module], nn.Module], network: Network) -> Contender:
    run = functools.partial(*_on_gpu(rewrite(copy.deepcopy(network.module)), network))
    with pytorch.gpu_lock():  # cuDNN times its kernels in the first pass
        run()
        torch.cuda.synchronize()
    return Contender(run)


def compiled(options: dict[str, bool], network: Network) -> Contender:
    """Freezing lets Inductor treat the weights as constants, and fold the normalisations."""
    eager(folded, network)  # has cuDNN choose its kernels under the lock
    module, image = _on_gpu(copy.deepcopy(network.module), network)
    return pytorch.eager(torch.compile(module, fullgraph=True, options={"freezing": True} | options), image)


def _on_gpu(module: nn.Module, network: Network) -> tuple[nn.Module, torch.Tensor]:
    """The image is channels-last already, where anydml has to rearrange it."""
    (image,) = map(torch.from_numpy, network.inputs.values())
    return tuple(part.to("cuda", image.dtype, memory_format=torch.channels_last) for part in (module, image))


def in_place(module: nn.Module) -> nn.Module:
    """Uses in-place operators, as torchvision does, which spares the cache."""
    for layer in module.modules():
        if isinstance(layer, nn.ReLU):
            layer.inplace = True
        elif isinstance(layer, Bottleneck):
            layer.forward = lambda x, block=layer: block.branch(x).add_(block.shortcut(x)).relu_()
    return module


def folded(module: nn.Module) -> nn.Module:
    for layers in [layers for layers in module.modules() if hasattr(layers, "bn")]:
        layers.conv = nn.utils.fuse_conv_bn_eval(layers.conv, layers.bn)
        del layers.bn
    return in_place(module)


def fused_by_hand(module: nn.Module) -> nn.Module:
    """Uses cuDNN's fused operators, which take the bias, the shortcut and the ReLU into the convolution."""

    def settings(conv: nn.Conv2d) -> tuple:
        return conv.stride, conv.padding, conv.dilation, conv.groups

    def activated(conv: nn.Conv2d, x: torch.Tensor) -> torch.Tensor:
        return torch.cudnn_convolution_relu(x, conv.weight, conv.bias, *settings(conv))

    def bottleneck(block: Bottleneck, x: torch.Tensor) -> torch.Tensor:
        first, second, last = block.branch
        y = second(first(x))
        return torch.cudnn_convolution_add_relu(
            y, last.conv.weight, block.shortcut(x), 1, last.conv.bias, *settings(last.conv)
        )

    for layer in folded(module).modules():
        if hasattr(layer, "act"):
            layer.forward = functools.partial(activated, layer.conv)
        elif isinstance(layer, Bottleneck):
            layer.forward = functools.partial(bottleneck, layer)
            for projection in layer.shortcut:  # its bias would take a kernel of its own
                layer.branch.expand.conv.bias += projection.conv.bias
                projection.conv.bias = None
    return module


PLAIN = {"torch": functools.partial(eager, in_place), "torch, folded": functools.partial(eager, folded)}
PEERS = PLAIN | {
    "torch, fused by hand": functools.partial(eager, fused_by_hand),
    "torch.compile": functools.partial(compiled, {}),
    "torch.compile, max-autotune": functools.partial(
        compiled, {"max_autotune": True, "coordinate_descent_tuning": True}
    ),
}
