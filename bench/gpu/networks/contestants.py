"""The ways to run the network. Each gives a function that queues one pass and returns the logits."""

import copy
import functools
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import torch
from torch import nn

import anydml as dml
from bench.gpu.case import DEVICE
from bench.gpu.peers import turn_on_card
from bench.networks.network import Network
from bench.networks.resnet import Bottleneck

Pass = Callable[[], torch.Tensor]


def ours(network: Network, lock: Path) -> Pass:
    (image,), (name,) = (torch.from_numpy(x).to(DEVICE) for x in network.inputs.values()), network.outputs
    op = network.compile(dml.Device(DEVICE))
    inputs = dict.fromkeys(network.inputs, image)
    logits = op(inputs)[name].fill_(torch.nan)
    run = op.bind(inputs | {name: logits})
    return lambda: run() or logits


def eager(rewrite: Callable[[nn.Module], nn.Module], network: Network, lock: Path) -> Pass:
    run = functools.partial(*_on_card(rewrite(copy.deepcopy(network.module)), network))
    with turn_on_card(lock):  # cuDNN times its kernels in the first pass
        run()
        torch.cuda.synchronize()
    return run


def compiled(options: dict[str, bool], network: Network, lock: Path) -> Pass:
    """Freezing lets Inductor treat the weights as constants, and fold the normalisations."""
    from torch._inductor.runtime.benchmarking import benchmarker

    eager(folded, network, lock)  # has cuDNN choose its kernels in its turn
    module, image = _on_card(copy.deepcopy(network.module), network)
    run = functools.partial(torch.compile(module, fullgraph=True, options={"freezing": True} | options), image)

    def in_its_turn(candidate: Callable[[], object], *arguments, timer=benchmarker.benchmark_gpu, **settings) -> float:
        candidate()  # which may have to compile, and needs no turn for that
        with turn_on_card(lock):
            return timer(candidate, *arguments, **settings)

    with mock.patch.object(benchmarker, "benchmark_gpu", in_its_turn):
        run()
    return run


def _on_card(module: nn.Module, network: Network) -> tuple[nn.Module, torch.Tensor]:
    """The image is channels-last already, where anydml has to rearrange it."""
    (image,) = map(torch.from_numpy, network.inputs.values())
    return tuple(part.to(DEVICE, image.dtype, memory_format=torch.channels_last) for part in (module, image))


def in_place(module: nn.Module) -> nn.Module:
    """As torchvision writes it, which spares the cache."""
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
    """Rewritten with cuDNN's fused operators, which take the bias, the shortcut and the ReLU into the convolution."""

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


OURS = "anydml"
EAGER = {
    "PyTorch": functools.partial(eager, in_place),
    "PyTorch, folded": functools.partial(eager, folded),
}
TUNED = {
    "PyTorch, fused by hand": functools.partial(eager, fused_by_hand),
    "torch.compile": functools.partial(compiled, {}),
    "torch.compile, max-autotune": functools.partial(
        compiled, {"max_autotune": True, "coordinate_descent_tuning": True}
    ),
}
CONTESTANTS = {OURS: ours} | EAGER | TUNED
