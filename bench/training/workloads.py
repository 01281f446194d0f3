"""The modules, shapes and required ratios. Each workload runs once as PyTorch has it, and once converted."""

import importlib
import math
import sys
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import ClassVar

import torch
from torch import nn

import anydml.torch
from bench.training import models

EXAMPLES = Path(__file__).parents[2] / "examples"

# The least speed-up that any case must have, and that a case with tiny tensors must.
NO_SLOWER = round(1 / 1.02, 3)
TINY = round(1 / 1.1, 3)

TrainingStep = Callable[[], list[torch.Tensor]]  # returns what the two sides must agree on


@dataclass(frozen=True)
class Workload:
    shape: tuple[int, ...]
    _: KW_ONLY
    required: float = NO_SLOWER  # stock's time over ours
    required_eager: float | None = None  # on a GPU, where it differs from that under graph replay
    over_limit: float | None = None  # the most that our time may be over the limit's
    dtype: str = "float32"
    nhwc: bool = False
    forward_only: bool = False  # without gradients

    title: ClassVar[str]

    @property
    def name(self) -> str:
        traits = ["x".join(map(str, self.shape)), *self.traits(), self.nhwc and "nhwc", self.dtype]
        traits.append(self.forward_only and "forward")
        return f"{self.title}/{'-'.join(filter(None, traits))}"

    def traits(self) -> list[str | bool]:
        return []

    def module(self) -> nn.Module:
        raise NotImplementedError

    def states(self, x: torch.Tensor) -> list:
        """The module's arguments after its input."""
        return []

    def least_traffic(self) -> float:
        """The elements that must be read or written, for each one of the input. Zero where memory is not the limit."""
        return 0

    def multiply_adds(self) -> int:
        return 0

    @property
    def least_bytes(self) -> float:
        return self.least_traffic() * math.prod(self.shape) * getattr(torch, self.dtype).itemsize

    def small(self) -> "Workload":
        """A workload that loads the same libraries, and takes next to no memory."""
        return replace(
            self, shape=(2, 2, *self.shape[2:]) if len(self.shape) == 3 else (2, *[4] * (len(self.shape) - 1))
        )

    def step(self, device: str, converts: bool) -> TrainingStep:
        torch.manual_seed(0)
        dtype, layout = getattr(torch, self.dtype), torch.channels_last if self.nhwc else torch.contiguous_format
        module = self.module().to(device, torch.float32 if isinstance(self, BatchNorm) else dtype)
        module = anydml.torch.convert(module) if converts else module
        x = torch.empty(self.shape, dtype=dtype, device=device, memory_format=layout).normal_().requires_grad_()

        states = self.states(x)

        def forward() -> torch.Tensor:
            return result[0] if isinstance(result := module(x, *states), tuple) else result

        if self.forward_only:
            x.requires_grad_(False)
            return torch.no_grad()(lambda: [forward()])
        with torch.no_grad():
            shape = forward().shape
        gradient = torch.empty(shape, dtype=dtype, device=device, memory_format=layout).normal_()
        leaves = [x, *module.parameters()]
        return lambda: [(y := forward()).detach(), *torch.autograd.grad(y, leaves, gradient)]


@dataclass(frozen=True)
class Gru(Workload):
    """The shape is (steps, batch, inputs), and there are as many hidden units as inputs."""

    title = "gru"
    kind: ClassVar[type[nn.Module]] = nn.GRU
    gates: ClassVar[int] = 3
    bidirectional: bool = False

    def traits(self) -> list[str | bool]:
        return [self.bidirectional and "bidirectional"]

    def module(self) -> nn.Module:
        return self.kind(self.shape[2], self.shape[2], bidirectional=self.bidirectional)

    def states(self, x: torch.Tensor) -> list:
        """A single frame goes on from the state of the frames before it."""
        state = torch.randn_like(x)
        return [(state, state) if self.gates == 4 else state] if self.shape[0] == 1 else []

    def multiply_adds(self) -> int:
        if self.forward_only:
            return 0
        return 6 * self.gates * math.prod(self.shape) * self.shape[2] * (2 if self.bidirectional else 1)


class Lstm(Gru):
    title = "lstm"
    kind = nn.LSTM
    gates = 4


class Rnn(Gru):
    title = "rnn"
    kind = nn.RNN
    gates = 1


class GruCell(Workload):
    """The shape is (batch, inputs), and there are as many hidden units as inputs."""

    title = "gru_cell"

    def module(self) -> nn.Module:
        return nn.GRUCell(self.shape[1], self.shape[1])

    def states(self, x: torch.Tensor) -> list:
        return [torch.randn_like(x)]


class LstmCell(Workload):
    title = "lstm_cell"

    def module(self) -> nn.Module:
        return nn.LSTMCell(self.shape[1], self.shape[1])

    def states(self, x: torch.Tensor) -> list:
        return [(torch.randn_like(x), torch.randn_like(x))]


@dataclass(frozen=True)
class Upsample(Workload):
    title = "upsample"
    mode: str = "bilinear"
    scale: float = 2

    def traits(self) -> list[str | bool]:
        return [self.mode, f"{self.scale:g}x"]

    def module(self) -> nn.Module:
        return nn.Upsample(scale_factor=self.scale, mode=self.mode)

    def least_traffic(self) -> float:
        return 2 + 2 * self.scale ** (len(self.shape) - 2)


@dataclass(frozen=True)
class BatchNorm(Workload):
    """The parameters are float32 whatever the data, as under autocast."""

    title = "batch_norm"
    frozen: bool = False

    def traits(self) -> list[str | bool]:
        return [self.frozen and "frozen"]

    def module(self) -> nn.Module:
        return (nn.BatchNorm2d if len(self.shape) == 4 else nn.BatchNorm1d)(self.shape[1]).train(not self.frozen)

    def least_traffic(self) -> float:
        return 5


class LeakyRelu(Workload):
    title = "leaky_relu"

    def module(self) -> nn.Module:
        return nn.LeakyReLU(0.1)

    def least_traffic(self) -> float:
        return 5


@dataclass(frozen=True)
class Model(Workload):
    """One of the whole models in models.py. Without gradients, it is in evaluation mode."""

    title = "model"
    make: Callable[[], nn.Module] = nn.Identity

    def traits(self) -> list[str | bool]:
        return [self.make.__name__.lower()]

    def module(self) -> nn.Module:
        return self.make().train(not self.forward_only)


@dataclass(frozen=True)
class Example(Workload):
    """A whole training step, with the optimiser."""

    title = "example"
    script: str = ""

    @property
    def name(self) -> str:
        return f"{self.title}/{self.script}"

    def small(self) -> "Example":
        return replace(self, shape=(2, 8))

    def step(self, device: str, converts: bool) -> TrainingStep:
        sys.path.append(str(EXAMPLES))
        example, training = map(importlib.import_module, (self.script, "training"))
        torch.manual_seed(0)
        model, batch = example.Model().to(device), example.batches(device)()
        batch = [tensor[: self.shape[0], ..., : self.shape[1]] for tensor in batch] if self.shape else batch
        step = training.training_step(anydml.torch.convert(model) if converts else model, example.loss_of)
        return lambda: [torch.tensor(step(*batch))]


def _in_both_types(*workloads: Workload) -> list[Workload]:
    return [replace(workload, dtype=dtype) for workload in workloads for dtype in ("float32", "float16")]


WORKLOADS: dict[str, list[Workload]] = {
    "cpu": [
        Gru((100, 16, 256), required=2.5, over_limit=1.5),
        Gru((100, 1, 256)),
        Gru((50, 64, 512)),
        Gru((100, 8, 256), bidirectional=True),
        Gru((53, 5, 101)),
        Gru((100, 16, 256), dtype="bfloat16"),
        Lstm((100, 16, 256), required=round(1 / 0.85, 3)),
        Lstm((100, 1, 256)),
        Lstm((50, 64, 512)),
        Rnn((100, 16, 256)),
        GruCell((16, 256)),
        LstmCell((16, 256)),
        Upsample((8, 128, 64, 64), required=3),
        Upsample((8, 128, 64, 64), required=3, nhwc=True),
        Upsample((8, 128, 64, 64), mode="nearest"),
        Upsample((8, 37, 53, 53), scale=1.5),
        BatchNorm((32, 64, 112, 112)),
        BatchNorm((32, 256, 56, 56)),
        BatchNorm((32, 256, 56, 56), nhwc=True, over_limit=1.9),
        BatchNorm((32, 256, 56, 56), frozen=True),
        BatchNorm((32, 256, 56, 56), dtype="bfloat16", nhwc=True, over_limit=1.9),
        BatchNorm((64, 2048, 7, 7)),
        BatchNorm((16384, 512)),
        BatchNorm((4, 16, 8, 8), required=TINY),
        LeakyRelu((32, 64, 112, 112)),
        LeakyRelu((4, 16, 8, 8), required=TINY),
        Example((), script="train_gru"),
        Example((), script="train_unet"),
    ],
    "cuda": [
        *_in_both_types(
            Gru((128, 16, 256), required=2, required_eager=3),
            Gru((128, 64, 512), required=1.5, required_eager=NO_SLOWER),
            Gru((256, 1, 256)),
            Gru((128, 32, 256), bidirectional=True),
            Gru((1024, 32, 64)),
            Gru((100, 21, 300)),
            Gru((128, 64, 1024)),
            Rnn((100, 16, 256)),
            Upsample((32, 256, 64, 64), required=3),
            Upsample((32, 256, 64, 64), required=3, nhwc=True),
            Upsample((32, 256, 64, 64), mode="nearest"),
            BatchNorm((64, 64, 112, 112)),
            BatchNorm((64, 256, 56, 56)),
            BatchNorm((64, 256, 56, 56), nhwc=True),
            BatchNorm((64, 256, 56, 56), frozen=True),
            BatchNorm((256, 2048, 7, 7)),
            BatchNorm((65536, 512)),
            LeakyRelu((64, 256, 112, 112)),
        ),
        Lstm((100, 16, 256), required=2.5),
        Lstm((100, 16, 256), dtype="float16"),
        BatchNorm((4, 16, 8, 8), required=TINY),
        LeakyRelu((4, 16, 8, 8), required=TINY),
        Example((), script="train_gru"),
        Example((), script="train_unet"),
    ],
}


# Single frames, and whole models.
_MODELS = [
    Model((32, 64), make=models.mlp, required=TINY, forward_only=True),
    Model((32, 64), make=models.mlp, required=TINY),
    Model((1, 3, 64, 64), make=models.discriminator, required=round(1 / 1.05, 3), forward_only=True),
    Model((1, 3, 16, 16), make=models.UNet, required=TINY, forward_only=True),
]
MODELS: dict[str, list[Workload]] = {
    "cpu": [
        *(Gru((1, 1, hidden), required=round(1 / 0.9, 3), forward_only=True) for hidden in (256, 512, 1024)),
        Lstm((1, 1, 256), forward_only=True),
        LstmCell((1, 256), forward_only=True),
        *_MODELS,
        Model((1, 3, 76, 76), make=models.UNet, forward_only=True),
        Model((4, 3, 128, 128), make=models.UNet, required=round(1 / 0.85, 3)),
    ],
    "cuda": [
        Gru((1, 1, 256), required=TINY, forward_only=True),
        LstmCell((16, 256), required=TINY),
        *_MODELS,
        Model((16, 3, 256, 256), make=models.UNet, required=round(1 / 0.85, 3)),
    ],
}

# The smallest tensors of each kind on which anydml's kernels run. See anydml/torch/thresholds.py.
SMALLEST: dict[str, list[Workload]] = {
    "cpu": [
        LeakyRelu((16, 64, 64, 64)),
        BatchNorm((4, 64, 32, 32)),
        BatchNorm((8, 8, 64, 64), nhwc=True),
        BatchNorm((32, 64, 64, 64), nhwc=True),
        BatchNorm((16, 64, 64, 64), frozen=True),
        BatchNorm((32, 64, 64, 64), frozen=True, forward_only=True),
        Upsample((1, 16, 32, 32), mode="nearest"),
        Upsample((2, 64, 32, 32), nhwc=True),
        Upsample((32, 64, 32, 32), mode="nearest", nhwc=True),
        Gru((2, 1, 16), forward_only=True),
        Rnn((1, 1, 512), forward_only=True),
        GruCell((1, 16)),
    ],
    "cuda": [
        BatchNorm((24, 32, 128, 128)),
        BatchNorm((80, 256, 64, 64), nhwc=True),
        BatchNorm((64, 256, 64, 64), frozen=True, dtype="float16"),
        BatchNorm((32, 256, 64, 64), frozen=True, dtype="float16", forward_only=True),
        Upsample((8, 64, 128, 128)),
        Upsample((8, 64, 64, 64), forward_only=True),
        Upsample((32, 256, 8, 8)),
        Upsample((16, 64, 128, 128), nhwc=True),
        Upsample((32, 128, 128, 128), mode="nearest"),
    ],
}
