"""What a core operator's file must say, and how that becomes a comparison on either device."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch

from bench.harness import checks
from bench.harness.case import LIMIT, OURS, OVER_LIMIT, SPEEDUP, Case, Figures, Settings
from bench.harness.comparison import Comparison, SetUps, compare
from bench.harness.contender import Contender, rotating
from bench.operands import Call, Operands, Tensors, torch_type
from bench.peers import pytorch, xla

ROTATION_BYTES = 1 << 30  # far more than any GPU's cache holds
LAUNCH_MICROSECONDS = 3  # allowed for starting and ending kernels, which the limit does not count
NET_OVER_LIMIT = f"({OURS} - {LAUNCH_MICROSECONDS}) ÷ {LIMIT}"
COORDINATE_DESCENT = {"coordinate_descent_tuning": True}


@dataclass(frozen=True)
class Posed:
    """One set of a workload's tensors."""

    on: Tensors
    inputs: Sequence[torch.Tensor]
    operands: Operands

    @property
    def outputs(self) -> list[torch.Tensor]:
        return list(self.operands.outputs.values())


@dataclass(frozen=True, kw_only=True)
class CoreWorkload:
    inductor_options: ClassVar[Sequence[dict[str, bool]]] = ({}, COORDINATE_DESCENT)  # for a GPU. The fastest counts

    dtype: str = "float32"
    required: float | None = 1  # the best peer's time over ours. The default only rules out a cliff
    over_limit: float | None = None  # the most that our time may be, over the hardware's limit
    net_over_limit: float | None = None  # likewise, after LAUNCH_MICROSECONDS are taken off

    def label(self) -> str:
        """The case's name, without its type."""
        raise NotImplementedError

    def call(self, on: Tensors) -> Call:
        raise NotImplementedError

    def aten(self, *inputs: torch.Tensor) -> Any:
        """The operator in PyTorch."""
        raise NotImplementedError

    def jax(self, jax: Any, *inputs: Any) -> Sequence[Any]:
        raise NotImplementedError

    def probes(self, posed: Posed) -> list[Contender]:
        raise NotImplementedError

    def to_compile_on_gpu(self, *inputs: torch.Tensor) -> Any:
        return self.aten(*inputs)

    def reference(self, posed: Posed) -> Sequence[torch.Tensor]:
        """The outputs in float64."""
        return [self.aten(*(tensor.double() for tensor in posed.inputs))]

    def cpu_peers(self, posed: Posed) -> SetUps:
        """A subclass calls ATen with nothing in between, since Python's own time shows in the small cases."""
        raise NotImplementedError

    def gpu_peers(self, copies: Sequence[Posed]) -> SetUps:
        def set_up(function: Callable[..., Any]) -> Callable[[], Contender]:
            return lambda: rotating([pytorch.eager(function, *posed.inputs) for posed in copies])

        peers = {"torch": set_up(self.aten)}
        for index, options in enumerate(self.inductor_options):
            peers[f"torch.compile#{index}"] = set_up(pytorch.compiled(self.to_compile_on_gpu, **options))
        return peers | {"jax": lambda: xla.jitted(self.jax, [posed.inputs for posed in copies], copies[0].outputs)}

    def gpu_rotation(self) -> list[Posed]:
        """The tensors that one timed graph works through."""
        first = self.pose("cuda")
        return [first, *(self.pose("cuda", seed) for seed in range(1, first.operands.copies_to_fill(ROTATION_BYTES)))]

    def gpu_variants(self) -> dict[str, "CoreWorkload"]:
        """Other ways to give anydml the same work, by the columns that they get."""
        return {}

    @property
    def name(self) -> str:
        return self.label() if self.dtype == "float32" else f"{self.label()}-{self.dtype}"

    def pose(self, device: str, seed: int = 0) -> Posed:
        on = Tensors(device, seed)
        call = self.call(on)
        return Posed(on, list(call.inputs.values()), Operands(call, on))

    def case(self) -> Case:
        ours = {name: own._compile_ours for name, own in ({OURS: self} | self.gpu_variants()).items()}
        compiled = (f"torch.compile#{index}" for index in range(len(self.inductor_options)))
        peers = {name: functools.partial(self._compile_peer, name) for name in compiled}
        at_most = {OVER_LIMIT: self.over_limit, NET_OVER_LIMIT: self.net_over_limit}
        targets = {"at_least": {SPEEDUP: self.required}, "at_most": at_most}
        return Case(self.name, self._measure, **targets, compile_ahead=ours | peers)

    def _compile_ours(self) -> None:
        operands = self.pose("cuda").operands
        operands.contender(operands.compile()).run()

    def _compile_peer(self, name: str) -> None:
        pytorch.compile_ahead(self.gpu_peers([self.pose("cuda")])[name])

    def _measure(self, settings: Settings) -> Figures:
        pytorch.configure_for_inference()
        torch.compiler.reset()  # or earlier cases' shapes would add guards, and count towards the limit on recompiling
        with torch.inference_mode(settings.device == "cpu"):
            figures = compare(self._on_cpu() if settings.device == "cpu" else self._on_gpu(), settings)
        if self.net_over_limit and LIMIT in figures:
            figures[NET_OVER_LIMIT] = (figures[OURS] - LAUNCH_MICROSECONDS) / figures[LIMIT]
        return figures

    def _on_cpu(self) -> Comparison:
        posed = self.pose("cpu")
        op = posed.operands.compile()
        return Comparison(
            {OURS: posed.operands.contender(op, in_numpy=True)},
            self.cpu_peers(posed),
            tolerance=checks.TOLERANCES[torch_type(self.dtype)].largest,
            probes=[self.probes(posed)],
            op=op,
        )

    def _on_gpu(self) -> Comparison:
        rotations = {name: own.gpu_rotation() for name, own in ({OURS: self} | self.gpu_variants()).items()}
        ops = {name: own[0].operands.compile() for name, own in rotations.items()}
        copies = rotations[OURS]
        return Comparison(
            {name: rotating([posed.operands.contender(ops[name]) for posed in own]) for name, own in rotations.items()},
            self.gpu_peers(copies),
            expected=self.reference(copies[0]),
            is_exact=True,
            metric=checks.norm_error,
            tolerance=checks.TOLERANCES[torch_type(self.dtype)].norm,
            probes=[self.probes(copies[0])],
            op=ops[OURS],
        )


def in_both_types(workloads: Callable[[str], Sequence[CoreWorkload]]) -> list[CoreWorkload]:
    """Each of the workloads that the function gives for a type, in float32 and then in float16."""
    pairs = zip(workloads("float32"), workloads("float16"), strict=True)
    return [workload for single, half in pairs for workload in (single, replace(half, dtype="float16"))]
