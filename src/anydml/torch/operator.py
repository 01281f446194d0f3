"""Makes a PyTorch operator of a lowering: registered with torch.library, compiled once for each kind of call.

Going through the dispatcher takes longer than a small kernel, so plain tensors in eager mode go round it. Both ways
end in `TorchOperator.run`.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from anydml.core.exceptions import ValidationError
from anydml.core.footprint import footprint
from anydml.ir.program import Program
from anydml.runtime import plan_cache
from anydml.runtime.plan_cache import key_of
from anydml.torch import loading
from anydml.torch.tensors import describe

_LIBRARY = torch.library.Library("anydml", "DEF")
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)


@dataclass(frozen=True, eq=False)
class _Prepared:
    device: torch.device
    is_on_gpu: bool  # asking the device for its type takes longer than finding the plan
    results: list[tuple[torch.Size, tuple[int, ...], torch.dtype]]
    written: list[int]  # the results that are not empty
    run: loading.Run | None  # None where there is nothing to compute from
    nbytes: int


class TorchOperator:
    """`allocate` takes the arguments, checks them all, and returns a list of results. Those not wanted are empty.

    `lower` takes a program, a list of those results and then the arguments, with views for tensors. An empty result
    is None there.
    """

    def __init__(
        self, title: str, schema: str, allocate: Callable[..., list[Tensor]], lower: Callable[..., None]
    ) -> None:
        self.title, self._allocate, self._lower = title, allocate, lower
        name = _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides))
        self.registered = getattr(torch.ops.anydml, name).default
        self._names = [argument.name for argument in self.registered._schema.arguments]
        _LIBRARY.impl(name, self.run, "CompositeExplicitAutograd")
        torch.library.register_fake(self.registered, lambda *arguments: _unwrap(self._checked(arguments)), lib=_LIBRARY)

    def __call__(self, *arguments: Any) -> Any:
        """From inside autograd, where gradients are enabled only on the way to a second derivative."""
        if torch.is_grad_enabled() or not are_plain(arguments):
            return self.registered(*arguments)
        return self.run(*arguments)

    def run(self, *arguments: Any, out: Sequence[Tensor] = ()) -> Any:
        """`out` replaces the last results, and must have the strides that those would have."""
        parts: list[Hashable] = [self, torch.get_num_threads()]
        addresses = []
        settings: list[Any] = []
        for value in arguments:
            if isinstance(value, Tensor):
                parts += len(settings), value.shape, value.stride(), value.dtype, value.device  # its position first
                addresses.append(value.data_ptr())
            elif type(value) is torch.dtype:
                parts.append(value)
            else:
                settings.append(value)
        key = key_of(parts, settings)
        prepared: _Prepared = plan_cache.shared.get(key) or plan_cache.shared.add(key, self._prepare(key, arguments))
        device, results = prepared.device, []
        for sizes, strides, dtype in prepared.results[: -len(out)] if out else prepared.results:
            results.append(torch.empty_strided(sizes, strides, dtype=dtype, device=device))
        results += out
        if prepared.run is None:
            return _unwrap([result.zero_() for result in results])
        if 0 in addresses:
            raise ValidationError(
                "A tensor", verb="has", actual="no memory", expected="its elements", operator=self.title
            )
        if prepared.is_on_gpu and torch.cuda.is_current_stream_capturing():
            plan_cache.shared.keep_captured(key, prepared)
        prepared.run(addresses + [results[number].data_ptr() for number in prepared.written])
        return _unwrap(results)

    def _checked(self, arguments: Sequence[Any]) -> list[Tensor]:
        (first, model), *others = self._tensors(arguments).items()
        try:
            for name, tensor in others:
                if tensor.device != model.device:
                    raise ValidationError(
                        name, verb="is on", actual=tensor.device, expected=f"{model.device}, where {first} is"
                    )
            if model.device.type not in ("cpu", "cuda", "meta"):
                raise ValidationError(first, verb="is on", actual=model.device, expected="the CPU or a CUDA device")
            return self._allocate(*arguments)
        except ValidationError as error:
            raise error.within(self.title) from None

    def _tensors(self, arguments: Sequence[Any]) -> dict[str, Tensor]:
        return {name: value for name, value in zip(self._names, arguments, strict=True) if isinstance(value, Tensor)}

    def _prepare(self, key: tuple[Hashable, ...], arguments: Sequence[Any]) -> _Prepared:
        results, tensors, run, nbytes = self._checked(arguments), self._tensors(arguments), None, 0
        written = [number for number, result in enumerate(results) if result.numel()]
        if written and all(tensor.numel() for tensor in tensors.values()):
            inputs = {name: describe(tensor) for name, tensor in tensors.items()}
            p = Program(inputs, {f"result{number}": describe(results[number]) for number in written})
            views = [p.views.get(name, value) for name, value in zip(self._names, arguments, strict=True)]
            self._lower(p, [p.views.get(f"result{number}") for number in range(len(results))], *views)
            run, nbytes = loading.load(p, results[0].device)
        layouts = [(result.shape, result.stride(), result.dtype) for result in results]
        return _Prepared(
            results[0].device, results[0].is_cuda, layouts, written, run, nbytes + footprint(key[1:], layouts)
        )


def _unwrap(results: list[Tensor]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def is_traced() -> bool:
    return bool(torch.compiler.is_compiling() or torch.jit.is_tracing())


def are_plain(arguments: Sequence[Any]) -> bool:
    """Whether nobody is watching, and each tensor is no more than its memory."""
    if torch._C._len_torch_dispatch_stack() or torch._C._are_functorch_transforms_active():
        return False
    for value in arguments:
        if isinstance(value, Tensor) and (type(value) not in _PLAIN_TYPES or not value.data_ptr() or value.is_neg()):
            return False
    return True
