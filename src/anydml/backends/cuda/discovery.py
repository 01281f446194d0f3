"""Finds the GPUs, or says what is missing. PyTorch and Triton are imported only once one is asked for."""

import functools
import importlib
import sys
from typing import TYPE_CHECKING

from anydml.core.exceptions import ValidationError

if TYPE_CHECKING:
    from anydml.backends.cuda.gpu import Gpu

LEAST_CAPABILITY = (8, 0)


def count_gpus() -> int:
    """At least one, or else an error."""
    if (system := sys.platform) != "linux":
        raise _unusable(f"is on {system}", "Linux", "Triton is made only for that. On Windows, WSL 2 provides it.")
    for package in "torch", "triton":
        try:
            importlib.import_module(package)
        except ImportError as error:
            why = f"Install it with `pip install 'anydml[cuda]'`. Importing it failed with: {error}."
            raise _unusable(f"lacks the package {package}", "PyTorch and Triton", why) from None
    import torch

    if torch.version.cuda is None:
        build = "ROCm" if torch.version.hip else "CPU-only"
        why = "Install a CUDA build of PyTorch in its place."
        raise _unusable(f"has a {build} build of PyTorch, {torch.__version__}", "a CUDA build", why)
    if not torch.cuda.is_available():
        why = (
            f"Check with nvidia-smi that the driver supports CUDA {torch.version.cuda}, and check CUDA_VISIBLE_DEVICES."
        )
        raise _unusable("finds no GPU", "an NVIDIA GPU and its driver", why)
    return int(torch.cuda.device_count())


def describe_gpu(index: int) -> str:
    import torch

    gpu = torch.cuda.get_device_properties(index)
    return f"{gpu.name}, compute capability {gpu.major}.{gpu.minor}, {gpu.total_memory / 2**30:.0f} GiB"


def open_gpu(index: int | None) -> "Gpu":
    """None means PyTorch's current GPU."""
    if index is not None:
        return _open_gpu(index)
    count_gpus()
    import torch

    return _open_gpu(torch.cuda.current_device())


@functools.cache
def _open_gpu(index: int) -> "Gpu":
    if index >= (count := count_gpus()):
        expected = f"'cuda:0' to 'cuda:{count - 1}'" if count > 1 else "'cuda:0'"
        raise ValidationError(
            "The device", actual=f"'cuda:{index}'", expected=expected, why="There is no GPU of that number."
        )
    import torch

    from anydml.backends.cuda.gpu import Gpu

    if torch.cuda.get_device_capability(index) < LEAST_CAPABILITY:
        expected = "compute capability {}.{} or later".format(*LEAST_CAPABILITY)
        raise ValidationError(f"The device 'cuda:{index}'", actual=describe_gpu(index), expected=expected)
    return Gpu(index)


def _unusable(fault: str, expected: str, why: str) -> ValidationError:
    verb, actual = fault.split(" ", 1)
    return ValidationError("The CUDA device", verb=verb, actual=actual, expected=expected, why=why)
