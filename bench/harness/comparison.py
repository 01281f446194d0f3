"""Checks that anydml and its peers agree, and then times them in interleaved rounds beside the hardware's limit."""

import math
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import torch

import anydml as dml
from bench.harness import checks, timing
from bench.harness.case import LIMIT, OURS, OVER_LIMIT, SPEEDUP, Figures, Settings, is_left_out, library_of
from bench.harness.contender import Contender
from bench.harness.processes import summary

SetUps = Mapping[str, Callable[[], Contender]]


@dataclass(frozen=True)
class Comparison:
    """The contenders are named for their columns, and perhaps for a way, as `library_of` explains."""

    ours: Mapping[str, Contender]  # anydml, and any variants of it that have columns of their own
    peers: SetUps
    _: KW_ONLY
    bystanders: SetUps = field(default_factory=dict)  # timed like the peers, but left out of the speed-up
    optional: Collection[str] = ()  # the libraries that may refuse the case or differ, as long as one peer is left
    speedup_column: str = SPEEDUP

    expected: Sequence[Any] | None = None  # by default, the peers are compared with our outputs
    is_exact: bool = False  # `expected` is in float64. anydml must be within rounding of it, and repeat its bits
    metric: checks.Metric = checks.largest_error
    tolerance: float | None = None  # by default, the one for `largest_error` and the output's type

    # The fastest probe of a group counts, and the slowest group is the hardware's limit.
    probes: Sequence[Sequence[Contender]] = ()
    burst_seconds: float = 0.05
    op: dml.CompiledOperator | None = None  # whose kernels --explain prints


def compare(comparison: Comparison, settings: Settings) -> Figures:
    """Gives each library's microseconds, the limit's, and their ratios."""
    if settings.explain and comparison.op:
        print(comparison.op.explain(), file=sys.stderr)
    outputs = {name: [*map(torch.as_tensor, own.outputs(own.run()))] for name, own in comparison.ours.items()}
    error = _check_ours(comparison, outputs)
    others, notes = _checked_peers(comparison, settings, outputs[OURS])
    groups = [] if LIMIT in settings.without else filter(None, comparison.probes)
    probes = {f"{LIMIT} {g}#{p}": probe for g, group in enumerate(groups) for p, probe in enumerate(group)}

    contenders = {**comparison.ours, **others, **probes}
    timers = {name: timing.timer_for(c, settings.device, comparison.burst_seconds) for name, c in contenders.items()}
    repeated = [output for own in outputs.values() for output in own] if comparison.is_exact else []
    first_results = [output.clone() for output in repeated]
    for output in repeated:
        output.fill_(math.nan)
    times = timing.interleave(timers, settings.rounds, peers=others.keys() & comparison.peers.keys())
    if not all(map(torch.equal, map(_bits, repeated), map(_bits, first_results))):
        raise checks.MismatchError("a timed run gave other bits than the first")

    best = {library_of(name): times[name] for name in sorted(times, key=times.get, reverse=True)}
    libraries = map(library_of, [*comparison.ours, *comparison.peers, *comparison.bystanders])
    figures = {name: (notes | best)[name] for name in libraries if name in notes | best}
    if peer_times := [times[name] for name in comparison.peers if name in times]:
        figures[comparison.speedup_column] = min(peer_times) / times[OURS]
    if probes:
        figures[LIMIT] = max(best[library_of(name)] for name in probes)
        figures[OVER_LIMIT] = times[OURS] / figures[LIMIT]
    return figures | ({"error": error} if comparison.is_exact else {})


def _check_ours(comparison: Comparison, outputs: Mapping[str, list[torch.Tensor]]) -> float | None:
    if comparison.expected is None:
        return None
    tolerances = _tolerances(comparison, outputs[OURS])
    if comparison.is_exact:
        tolerances = [checks.TOLERANCES[output.dtype].rounding for output in outputs[OURS]]
    errors = [checks.check(n, own, comparison.expected, comparison.metric, tolerances) for n, own in outputs.items()]
    return errors[0]


def _checked_peers(
    comparison: Comparison, settings: Settings, our_outputs: list[torch.Tensor]
) -> tuple[dict[str, Contender], dict[str, str]]:
    """The peers that agree, and for the others a word for the table."""
    agreeing, notes = {}, {}
    for name, set_up in {**comparison.peers, **comparison.bystanders}.items():
        if is_left_out(name, settings.without):
            continue
        try:
            peer = set_up()
            result = peer.run()
            if peer.outputs:
                expected = peer.expected or comparison.expected or our_outputs
                tolerances = _tolerances(comparison, our_outputs)
                checks.check(name, peer.outputs(result), expected, comparison.metric, tolerances)
            agreeing[name] = peer
        except Exception as error:  # each library has its own kinds
            if library_of(name) not in comparison.optional:
                raise
            print(f"    {name} is left out. {summary(error)}", file=sys.stderr)
            notes[library_of(name)] = "differs" if isinstance(error, checks.MismatchError) else "-"
    if notes and not agreeing:
        raise checks.MismatchError(f"no peer both runs the case and agrees with {OURS}")
    return agreeing, notes


def _tolerances(comparison: Comparison, outputs: Sequence[torch.Tensor]) -> list[float]:
    if comparison.tolerance is not None:
        return [comparison.tolerance] * len(outputs)
    return [checks.TOLERANCES.get(output.dtype, checks.EXACT).largest for output in outputs]


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.view(getattr(torch, f"int{8 * tensor.itemsize}"))
