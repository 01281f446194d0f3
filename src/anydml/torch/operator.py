"""Registers a lowering with torch.library, and compiles it for each combination of layouts and settings.

PyTorch's dispatcher takes longer than a small kernel, so plain tensors in eager mode bypass it. Both paths end in
`TorchOperator.run`.
"""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from anydml.backends.interface import Backend, Runnable
from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes
from anydml.core.tensor import TensorDesc
from anydml.ir.program import Program
from anydml.runtime import plan_cache
from anydml.runtime.families import compile_in_family
from anydml.runtime.plan_cache import key_of
from anydml.torch import loading
from anydml.torch.eligibility import can_serve, is_observed
from anydml.torch.tensors import describe

BYTES_PER_TENSOR = 400  # what a cached call holds for each argument and result: its key, or its layout

_LIBRARY = torch.library.Library("anydml", "DEF")


@dataclass(frozen=True, eq=False)
class _Prepared:
    """An operator, compiled for one combination of layouts and settings."""

    device: torch.device
    is_on_gpu: bool  # Asking the device for its type takes longer than finding the plan.
    results: list[tuple[torch.Size, tuple[int, ...], torch.dtype]]  # the shape, strides and type of each
    written: list[int]  # the indices of the results that are not empty
    run: loading.Run | None  # None if an argument is empty, or every result is
    nbytes: int
    shared: Mapping[int, int]


class TorchOperator:
    """A custom PyTorch operator, defined by two functions.

    `allocate` takes the arguments, checks them all, and returns a list of uninitialised results. An unwanted result is
    an empty tensor. It is also the operator's fake implementation, which tracing uses.

    `lower` takes a program, a list of the results and then the arguments, with a view for each tensor and None for an
    empty result. It must be pure, and its sizes and scalars may be symbols.
    """

    def __init__(
        self, title: str, schema: str, allocate: Callable[..., list[Tensor]], lower: Callable[..., None]
    ) -> None:
        self.title, self.allocate, self.lower = title, allocate, lower
        name = _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides))
        self.registered = getattr(torch.ops.anydml, name).default
        self._names = [argument.name for argument in self.registered._schema.arguments]
        _LIBRARY.impl(name, self.run, "CompositeExplicitAutograd")
        torch.library.register_fake(self.registered, lambda *arguments: _unwrap(self._checked(arguments)), lib=_LIBRARY)

    def __call__(self, *arguments: Any, out: Sequence[Tensor] = ()) -> Any:
        """Runs the operator beneath autograd, on tensors that are plain or that a tracer has made."""
        if is_observed() or torch.compiler.is_compiling():
            return self.registered(*arguments)
        if torch._C._is_torch_function_mode_enabled():  # The mode would be called for each shape and stride.
            with torch._C.DisableTorchFunction():
                return self.run(*arguments, out=out)
        return self.run(*arguments, out=out)

    def check(self, *arguments: Any) -> None:
        """Raises the ValidationError that a call would, if the kernels could take a tensor like the first."""
        if can_serve(arguments[0]):
            self._checked(arguments)

    def run(self, *arguments: Any, out: Sequence[Tensor] = ()) -> Any:
        """`out` replaces the last results, and must have the strides that those would have."""
        parts: list[Hashable] = [self, torch.get_num_threads()]
        addresses = []
        settings: list[Any] = []
        for value in arguments:
            if isinstance(value, Tensor):  # The count of settings so far tells which argument this is.
                parts += len(settings), value.shape, value.stride(), value.dtype, value.device
                addresses.append(value.data_ptr())
            elif type(value) is torch.dtype:
                parts.append(value)
            else:
                settings.append(value)
        key = key_of(parts, settings)
        prepared: _Prepared | None = plan_cache.shared.get(key)
        if prepared is None:
            results = self._checked(arguments)
            prepared = plan_cache.shared.add(key, self._prepare(arguments, results))
            del results[len(results) - len(out) :]
        else:
            results = []
            for sizes, strides, dtype in prepared.results[: -len(out)] if out else prepared.results:
                results.append(torch.empty_strided(sizes, strides, dtype=dtype, device=prepared.device))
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
        """Checks the arguments, and allocates the results."""
        (first, first_tensor), *others = self._tensors(arguments).items()
        device = first_tensor.device
        try:
            for name, tensor in others:
                if tensor.device != device:
                    raise ValidationError(
                        name, verb="is on", actual=tensor.device, expected=f"{device}, where {first} is"
                    )
            return self.allocate(*arguments)
        except ValidationError as error:
            raise error.within(self.title) from None

    def _tensors(self, arguments: Sequence[Any]) -> dict[str, Tensor]:
        return {name: value for name, value in zip(self._names, arguments, strict=True) if isinstance(value, Tensor)}

    def _prepare(self, arguments: Sequence[Any], results: list[Tensor]) -> _Prepared:
        layouts = [(result.shape, result.stride(), result.dtype) for result in results]
        written = [number for number, result in enumerate(results) if result.numel()]
        tensors = self._tensors(arguments)
        device = results[0].device
        run = None
        shared: Mapping[int, int] = {}
        nbytes = BYTES_PER_TENSOR * (len(arguments) + len(results))
        if written and all(tensor.numel() for tensor in tensors.values()):
            for number in written:
                tensors[f"result{number}"] = results[number]
            settings = [None if isinstance(value, Tensor) else value for value in arguments]
            run, executable = loading.load(functools.partial(self._compile, tensors, settings, len(results)), device)
            nbytes += executable.nbytes
            shared = executable.shared
        return _Prepared(device, results[0].is_cuda, layouts, written, run, nbytes, shared)

    def _compile(
        self, tensors: dict[str, Tensor], settings: list[Any], result_count: int, backend: Backend[Any]
    ) -> tuple[Runnable, tuple[Sizes, Sizes]]:
        """`tensors` are the arguments and the results that are not empty. `settings` has None for each tensor."""
        dtypes = tuple([tensor.dtype for tensor in tensors.values()])
        layouts = [(tuple(tensor.shape), tensor.stride()) for tensor in tensors.values()]

        def make_program(
            layouts: list[tuple[Sizes, Sizes]], settings: list[Any]
        ) -> tuple[Program, tuple[Sizes, Sizes]]:
            inputs: dict[str, TensorDesc] = {}
            outputs: dict[str, TensorDesc] = {}
            for name, dtype, layout in zip(tensors, dtypes, layouts, strict=True):
                (inputs if name in self._names else outputs)[name] = describe(dtype, *layout)
            p = Program(inputs, outputs)
            results = [p.views.get(f"result{number}") for number in range(result_count)]
            self.lower(p, results, *map(p.views.get, self._names, settings))
            nbytes = tuple([view.buffer.nbytes for view in p.views.values()])
            return p, (nbytes[: len(inputs)], nbytes[len(inputs) :])

        identity = self, backend, tuple(tensors), dtypes
        executable, nbytes = compile_in_family(identity, (layouts, settings), make_program, backend, self.title)
        assert executable
        return executable, nbytes


def _unwrap(results: list[Tensor]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)
