"""ONNX Runtime's execution providers, as anydml's devices."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from anydml.backends import devices
from anydml.core.exceptions import ValidationError
from anydml.core.user_warnings import warn_user
from anydml.onnx.errors import InvalidArgument
from anydml.onnx.interface.options import SessionOptions
from anydml.runtime.device import MAX_THREADS, Device

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
DML = "DmlExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[Any, Any]]] | None
ProviderOptions: TypeAlias = Sequence[Mapping[Any, Any]] | None


class Provider(NamedTuple):
    name: str
    options: dict[str, str]
    device: Device

    @property
    def users_stream(self) -> int | None:
        """The CUDA stream on which the caller computes the inputs that it binds."""
        handle = self.options.get("user_compute_stream") if self.device.memory else None
        return None if handle is None else int(handle)


def get_all_providers() -> list[str]:
    return [CUDA, DML, CPU]


def get_available_providers() -> list[str]:
    """The providers that this machine has, found without importing PyTorch or initialising CUDA."""
    return [CUDA, DML, CPU] if devices.has_gpu() else [DML, CPU]


def get_device() -> str:
    return "GPU" if devices.has_gpu() else "CPU"


def provider_of(device: Device) -> Provider:
    return (
        Provider(CUDA, {"device_id": str(device.memory.index)}, device) if device.memory else Provider(CPU, {}, device)
    )


def choose_provider(providers: Providers, provider_options: ProviderOptions, options: SessionOptions) -> Provider:
    """The first provider that is available, and else the CPU. Each that is skipped gets a warning."""
    threads = min(options.intra_op_num_threads, MAX_THREADS) if options.intra_op_num_threads > 0 else None
    for name, settings in _paired(providers or options._providers, provider_options):
        if name == CPU or (name == DML and not devices.has_gpu()):
            return Provider(name, settings, Device("cpu", threads=threads))
        reason = f"anydml has {', '.join(get_available_providers())} here."
        if name in (CUDA, DML) and devices.has_gpu():
            try:
                return Provider(name, settings, Device(f"cuda:{settings.get('device_id', 0)}"))
            except ValidationError as error:
                reason = str(error)
        warn_user(f"The provider {name!r} is not available, and is passed over. {reason}")
    if options._entries.get("session.disable_cpu_ep_fallback") == "1":
        why = "session.disable_cpu_ep_fallback is set."
        raise InvalidArgument("providers", actual=providers, expected="one that is available", why=why)
    return Provider(CPU, {}, Device("cpu", threads=threads))


def _paired(providers: Any, provider_options: Any) -> list[tuple[str, dict[str, str]]]:
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        raise InvalidArgument("providers", actual=repr(providers), expected="a list")
    if providers and provider_options is not None:
        if not isinstance(provider_options, Sequence) or len(provider_options) != len(providers):
            raise InvalidArgument(
                "provider_options", actual=provider_options, expected="a list of one dict for each provider"
            )
        providers = zip(providers, provider_options, strict=True)
    pairs: list[tuple[str, dict[str, str]]] = []
    for provider in providers:
        match provider:
            case str(name):
                pairs.append((name, {}))
            case (str(name), Mapping() as settings):
                pairs.append((name, {str(key): str(value) for key, value in settings.items()}))
            case _:
                raise InvalidArgument(
                    "A provider", actual=repr(provider), expected="a name, or a name with one dict of options"
                )
    return pairs
