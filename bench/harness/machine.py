"""Describes the hardware, the software and the commit that a table was measured on."""

import contextlib
import functools
import importlib.metadata
import os
import platform
import re
import subprocess
from pathlib import Path
from typing import Any

from anydml.backends.cpu.target import host_target

ROOT = Path(__file__).parents[2]
PEER_PACKAGES = ("torch", "onnxruntime", "openvino", "tract", "jax")


@functools.cache
def describe(device: str) -> dict[str, Any]:
    versions = {"Python": platform.python_version()}
    if device == "cuda":
        import torch

        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        hardware, versions["driver"] = subprocess.check_output(query, text=True).splitlines()[0].split(", ")
        cudnn = torch.backends.cudnn.version()
        versions["cuDNN"] = f"{cudnn // 10000}.{cudnn // 100 % 100}.{cudnn % 100}"
        packages = "triton", "torch", "jax"
    else:
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        hardware = f"{os.cpu_count()} cores of {model[1].strip() if model else platform.machine()}, {host_target()}"
        packages = "llvmlite", *PEER_PACKAGES
    for package in packages:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # the cases that need it will fail
            versions[package] = importlib.metadata.version(package)
    return {"hardware": hardware, "commit": _commit(), "versions": versions}


def _commit() -> str:
    """A copy of the tree without its history can name its commit in the variable ANYDML_COMMIT."""

    def git(*arguments: str) -> str:
        return subprocess.run(["git", "-C", ROOT, *arguments], capture_output=True, text=True).stdout.strip()

    if commit := os.environ.get("ANYDML_COMMIT"):
        return commit
    is_modified = git("status", "--porcelain", "src", "bench")
    return (git("rev-parse", "--short", "HEAD") or "unknown") + ("-modified" if is_modified else "")
