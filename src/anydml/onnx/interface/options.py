"""The options of a session and of a run.

Those that only tune ONNX Runtime are accepted and have no effect. One whose promise anydml cannot keep is refused.
"""

import enum
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

from anydml.core.values import to_unsigned
from anydml.onnx.errors import Fail, InvalidArgument
from anydml.onnx.model.types import Declaration

_NO_OTHER_FORM = "anydml writes no other form of a model. Its kernels are cached on disk by themselves."
_NO_TRACE = "anydml writes no trace. `anydml run MODEL.onnx --profile` times each kernel."
_REFUSED_ENTRIES = {
    "ep.context_enable": _NO_OTHER_FORM,
    "ep.dml.enable_graph_serialization": _NO_OTHER_FORM,
    "session.compile_only": _NO_OTHER_FORM,
    "session.debug_layout_transformation": _NO_OTHER_FORM,
    "session.optimized_model_filepath": _NO_OTHER_FORM,
    "session.collect_node_memory_stats_to_file": _NO_TRACE,
    "session.enable_profiling": _NO_TRACE,
}


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0  # the CPU's threads, where 0 means all that the process may use
    enable_profiling: bool = False  # refused
    optimized_model_filepath: str = ""  # refused

    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _sizes_by_name: dict[str, int] = field(default_factory=dict, repr=False)
    _sizes_by_denotation: dict[str, int] = field(default_factory=dict, repr=False)
    _providers: list[tuple[str, dict[str, str]]] = field(default_factory=list, repr=False)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._sizes_by_name[name] = to_unsigned(size, f'The size of "{name}"')

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        self._sizes_by_denotation[denotation.lower()] = to_unsigned(size, f'The size of "{denotation}"')

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        if key in _REFUSED_ENTRIES and value not in ("", "0"):
            raise InvalidArgument(f'The entry "{key}"', actual=repr(value), expected="none", why=_REFUSED_ENTRIES[key])
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        return _entry(self._entries, key)

    def add_provider(self, name: str, options: dict[str, str], /) -> None:
        self._providers.append((name, options))

    def has_providers(self) -> bool:
        return bool(self._providers)

    def register_custom_ops_library(self, path: str, /) -> NoReturn:
        why = "Such a library is built against ONNX Runtime itself."
        raise InvalidArgument("A library of custom operators", actual=path, expected="none", why=why)

    def add_initializer(self, *weights: Any) -> NoReturn:
        why = "A weight that the model also lists as an input can be fed instead."
        raise InvalidArgument("A weight", actual="given in the options", expected="it in the model's files", why=why)

    add_external_initializers = add_external_initializers_from_files_in_memory = add_initializer


def check_options(options: SessionOptions) -> None:
    if not isinstance(options, SessionOptions):
        kind = type(options)
        actual = f"{kind.__module__}.{kind.__name__}"
        raise InvalidArgument(
            "sess_options", verb="is a", actual=actual, expected="an anydml.onnx.SessionOptions, or None"
        )
    if options.optimized_model_filepath:
        raise InvalidArgument("optimized_model_filepath", actual="set", expected="none", why=_NO_OTHER_FORM)
    if options.enable_profiling:
        raise InvalidArgument("enable_profiling", actual=True, expected=False, why=_NO_TRACE)


def with_overrides(declared: Declaration, options: SessionOptions) -> Declaration:
    """The declaration, in which the free sizes that the options name are fixed."""
    if declared.shape is None:
        return declared
    shape = []
    for size, denotation in zip(declared.shape, declared.denotations, strict=True):
        fixed = {size} if isinstance(size, int) else set()
        if isinstance(size, str) and size in options._sizes_by_name:
            fixed.add(options._sizes_by_name[size])
        if denotation.lower() in options._sizes_by_denotation:
            fixed.add(options._sizes_by_denotation[denotation.lower()])
        if len(fixed) > 1:
            why = "The model and the overrides of free dimensions disagree."
            raise InvalidArgument(
                f'An axis of "{declared.name}"', verb="has the sizes", actual=sorted(fixed), expected="one", why=why
            )
        shape.append(fixed.pop() if fixed else size)
    return replace(declared, shape=tuple(shape))


@dataclass(slots=True, kw_only=True, eq=False)
class RunOptions:
    terminate: bool = False  # makes the runs that have these options fail, before their next stage

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        return _entry(self._entries, key)

    def add_active_adapter(self, adapter: Any, /) -> NoReturn:
        raise InvalidArgument("An adapter", actual="given", expected="none", why="Feed its weights as inputs instead.")

    def _raise_if_terminated(self) -> None:
        if self.terminate:
            raise Fail("The run", verb="was", actual="ended by RunOptions.terminate", expected="it to go on")


def termination_check(options: RunOptions | None) -> Callable[[], None] | None:
    if options is None:
        return None
    if not isinstance(options, RunOptions):
        raise InvalidArgument("run_options", actual=type(options), expected="an anydml.onnx.RunOptions, or None")
    return options._raise_if_terminated


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"The options have no entry {key!r}.")  # the type that ONNX Runtime raises
    return entries[key]
