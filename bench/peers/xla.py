"""JAX as a peer on the GPU."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from bench.harness.contender import Contender

QUEUED_CALLS = 20


def jitted(function: Callable, rotation: Sequence[Sequence[torch.Tensor]], like: Sequence[torch.Tensor]) -> Contender:
    """One executable calls `function(jax, *inputs)` for each set of inputs in the rotation.

    JAX has no strides, so an NHWC tensor reaches it with the channels last, and so does an output that is `like` one.
    It has a stream of its own, so the host's clock times it.
    """
    import jax

    def to_jax(tensor: torch.Tensor) -> Any:
        return jax.dlpack.from_dlpack(tensor if tensor.is_contiguous() else tensor.movedim(1, -1))

    def outputs(results: Any) -> list[torch.Tensor]:
        pairs = zip(map(torch.from_dlpack, jax.block_until_ready(results)[0]), like, strict=True)
        return [output if ours.is_contiguous() else output.movedim(-1, 1) for output, ours in pairs]

    torch.cuda.synchronize()
    arrays = [[to_jax(tensor) for tensor in inputs] for inputs in rotation]
    run = jax.jit(lambda arrays: [function(jax, *inputs) for inputs in arrays])
    return Contender(
        lambda: run(arrays), outputs, repeats=len(arrays), wait=jax.block_until_ready, queued_calls=QUEUED_CALLS
    )
