"""The systems that an object file can be made for, and the processors whose code it holds on each."""

import re
from dataclasses import dataclass

import llvmlite.binding as llvm

from anydml.aot.x86 import LEVELS, Level
from anydml.backends.cpu.target import Target
from anydml.core.exceptions import ValidationError


@dataclass(frozen=True, kw_only=True)
class Platform:
    title: str
    usual_name: str
    names: str  # a regular expression for its triples, as GCC, Clang and Rust spell them
    triple: str  # for LLVM
    levels: tuple[Level, ...]  # from the least processor up
    suffix: str = ".o"

    @property
    def is_linux(self) -> bool:
        return "linux" in self.triple

    @property
    def is_windows(self) -> bool:
        return "windows" in self.triple

    def target(self, level: Level) -> Target:
        return Target(self.triple, level.processor, ",".join(f"+{feature}" for feature in level.features))


_LINUX = r"(-[a-z0-9_]+)?-linux(-gnu|-musl)?"

PLATFORMS = (
    Platform(
        title="Linux on x86-64",
        usual_name="x86_64-linux-gnu",
        names=f"(x86_64|amd64){_LINUX}",
        triple="x86_64-unknown-linux-gnu",
        levels=LEVELS,
    ),
    Platform(
        title="Linux on 64-bit Arm",
        usual_name="aarch64-linux-gnu",
        names=f"(aarch64|arm64){_LINUX}",
        triple="aarch64-unknown-linux-gnu",
        levels=(Level("neon", "generic", ("neon",)),),
    ),
    Platform(
        title="Windows on x64",
        usual_name="x86_64-windows-msvc",
        names=r"(x86_64|amd64)(-pc|-unknown|-w64)?-(windows(-msvc[\d.]*|-gnu|-gnullvm)?|mingw32)",
        triple="x86_64-pc-windows-gnu",  # Its objects suit Microsoft's linker too, and add no symbols of their own.
        levels=LEVELS,
        suffix=".obj",
    ),
    Platform(
        title="macOS on Arm",
        usual_name="arm64-apple-darwin",
        names=r"(aarch64|arm64)-apple-(darwin|macosx?)[\d.]*",
        triple="arm64-apple-macosx11.0.0",
        levels=(Level("neon", "apple-m1", ("neon",)),),
    ),
)


def platform_named(name: object) -> Platform:
    """None means the system that this process runs on."""
    name = llvm.get_process_triple() if name is None else name
    for platform in PLATFORMS:
        if isinstance(name, str) and re.fullmatch(platform.names, name.lower()):
            return platform
    expected = "one of " + ", ".join(platform.usual_name for platform in PLATFORMS)
    raise ValidationError("The target", actual=repr(name), expected=expected)
