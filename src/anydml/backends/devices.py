"""Devices by name. This is the one module that knows which back ends there are.

Each back end is imported only when it is asked for, which keeps `import anydml` quick.
"""

import re
from collections.abc import Iterator
from typing import Any

from anydml.backends.cuda import discovery, libraries, presence
from anydml.backends.device_memory import DeviceMemory
from anydml.backends.interface import Backend
from anydml.core.exceptions import ValidationError

HOST_DEVICES = ("cpu", "reference")
GPU_NAME = re.compile(r"cuda(?::(0|[1-9][0-9]{0,8}))?")


def require_device_name(name: object) -> None:
    if not isinstance(name, str) or not (name in HOST_DEVICES or GPU_NAME.fullmatch(name)):
        expected = "'cpu', 'reference', 'cuda' or one such as 'cuda:1'"
        raise ValidationError("The device", actual=repr(name), expected=expected)


def open_backend(name: str, threads: int | None) -> Backend[Any]:
    if name == "cpu":
        from anydml.backends.cpu import CpuBackend

        return CpuBackend(threads)
    if name == "reference":
        from anydml.backends.reference import ReferenceBackend

        return ReferenceBackend()
    gpu = discovery.open_gpu(_gpu_index(name))
    from anydml.backends.cuda.backend import CudaBackend

    return CudaBackend(gpu)


def device_holding(value: Any) -> str | None:
    """The name of the device in whose memory an array lies. It is None for host memory, and for what is no array."""
    index = libraries.gpu_of(value)
    return None if index is None else f"cuda:{index}"


def memory_of(name: str) -> DeviceMemory:
    """For a name that `device_holding` gave."""
    return discovery.open_gpu(_gpu_index(name))


def has_gpu() -> bool:
    """Whether a GPU is likely to work. This loads no library that would keep the process from forking."""
    return presence.has_gpu()


def describe_gpus() -> Iterator[str]:
    """A line for each GPU, or one that says why there is none."""
    try:
        for index in range(discovery.count_gpus()):
            yield f"cuda:{index}: {discovery.describe_gpu(index)}"
    except ValidationError as error:
        yield f"cuda: none. {error}".replace("\n", " ")


def _gpu_index(name: str) -> int | None:
    _, _, number = name.partition(":")
    return int(number) if number else None
