"""A binding of PyTorch tensors. Unlike other arrays, a tensor can move to other memory while it is held."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

Dispatch = Callable[[], None]


def rebinding_when_moved(tensors: Sequence[Any], outputs: Sequence[Any], bind: Callable[[], Dispatch]) -> Dispatch:
    """Dispatches as the result of `bind` does, and calls that again whenever a tensor has moved or changed its form.

    `outputs` are the tensors that are written, which autograd is told.
    """
    autograd = sys.modules["torch"].autograd
    forward_ad, mark_as_written = autograd.forward_ad, autograd.graph.increment_version

    def bind_now() -> tuple[Dispatch, list[tuple[Any, Any, object]]]:
        run, storages = bind(), [tensor.untyped_storage() for tensor in tensors]
        return run, [(t, storage, _state(t, storage)) for t, storage in zip(tensors, storages, strict=True)]

    bound = bind_now()  # one tuple, so that another thread never sees half of a change

    def dispatch() -> None:
        nonlocal bound
        run, watched = bound
        is_dual_level = forward_ad._current_level >= 0  # only then can a tensor have gained a tangent
        for tensor, storage, state in watched:
            if _state(tensor, storage) != state or (is_dual_level and forward_ad.unpack_dual(tensor)[1] is not None):
                run, _ = bound = bind_now()
                break
        mark_as_written(outputs)
        run()

    return dispatch


def _state(tensor: Any, storage: Any) -> object:
    """A storage that was freed and made smaller may lie at its old address, so its size counts too."""
    return tensor.data_ptr(), storage.nbytes(), tensor.shape, tensor.stride(), tensor.dtype, tensor.requires_grad
