"""What a suite declares: tables of cases, each of which measures some named figures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

THREADS = 2

# The names of figures that many tables have.
OURS = "anydml"
SPEEDUP = f"best peer ÷ {OURS}"
LIMIT = "limit"
OVER_LIMIT = f"{OURS} ÷ {LIMIT}"
MEASURED = "measured"

# glibc reads these variables as a process starts. With them, its allocator keeps the memory that is freed. Otherwise
# a peer that must allocate its output would spend most of its time on page faults.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40), "THP_MEM_ALLOC_ENABLE": "1"}

Figures = dict[str, float | str]  # by column. A word in place of a number says why a peer has no time


@dataclass(frozen=True)
class Settings:
    device: str
    rounds: int
    scratch: Path  # a folder that is deleted after the suite
    without: Sequence[str] = ()  # the peers to leave out
    explain: bool = False


@dataclass(frozen=True)
class Case:
    """One row of a table.

    `measure` runs in a worker process, and raises an exception if a result is wrong. It may time contenders with
    `comparison.compare`, take a one-off time or a peak of memory with `processes.in_fresh_process`, or run a program.
    """

    name: str
    measure: Callable[[Settings], Figures]
    _: KW_ONLY
    at_least: Mapping[str, float | None] = field(default_factory=dict)  # targets, by column
    at_most: Mapping[str, float | None] = field(default_factory=dict)
    # By contender. For a GPU, many processes call these beforehand, which fills the compilers' disk caches.
    compile_ahead: Mapping[str, Callable[[], object]] = field(default_factory=dict)
    mark: str = ""  # printed after the name


@dataclass(frozen=True)
class Table:
    name: str
    cases: Sequence[Case]
    _: KW_ONLY
    runs: int = 1  # each run is a new process, and the table gives the median
    rounds: int = 5  # how often each contender is timed in a run
    environment: Mapping[str, str] = field(default_factory=KEEP_MEMORY.copy)
    timeout: float = 120  # seconds, for one case


def library_of(contender: str) -> str:
    """A name such as "torch#fused" is one of several ways to use a library. The quickest way gives its time."""
    return contender.partition("#")[0]


def is_left_out(contender: str, without: Sequence[str]) -> bool:
    return library_of(contender) in without or ("peers" in without and not contender.startswith(OURS))


def spell(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))


def hyphenated(*words: str, **flags: bool) -> str:
    """A case's name: the words, and then the names of the flags that are set."""
    return "-".join([*words, *(name for name, is_set in flags.items() if is_set)])
