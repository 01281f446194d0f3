"""The callbacks of the C library. Each reads a request, and reports any exception as an HRESULT and a message."""

import ctypes
import enum
import functools
import traceback
from collections.abc import Callable, Collection
from typing import Any

from anydml import abi
from anydml.abi.graphs import read_edge_list
from anydml.abi.reading import copy_from
from anydml.backends.devices import GPU_NAME
from anydml.capi.building import interface_digest
from anydml.capi.hosted import HostedOperator
from anydml.core.exceptions import ValidationError
from anydml.graphs.edge_list import EdgeList
from anydml.runtime.device import Device
from anydml.schema.operator import Operator
from anydml.schema.validation import validate

MAX_DEVICE_NAME_BYTES = 256
MAX_OPTIONS_BYTES = 4096


class Result(enum.IntEnum):
    OK = 0
    E_FAIL = 0x80004005 - 2**32
    E_INVALIDARG = 0x80070057 - 2**32
    E_OUTOFMEMORY = 0x8007000E - 2**32
    E_UNSUPPORTED = 0x887A0004 - 2**32


class Options(ctypes.Structure):
    """anydml_options. A later release may add fields at the end, where zero must stand for the default."""

    _fields_ = (
        ("size", ctypes.c_uint32),
        ("flags", ctypes.c_int32),
        ("strict", ctypes.c_int32),
        ("threads", ctypes.c_uint32),
    )


class _MissingDevice(ValidationError):
    """The device has a valid name, but this machine cannot use it."""


_operators: dict[int, HostedOperator] = {}  # by address
_created: dict[int, tuple[Operator, Any]] = {}  # each IDMLOperator by its address, with the pointer that reserves it


def install(ffi: Any, digest: str, names: Collection[str]) -> None:
    """Defines the callbacks that a library declares, as the library starts, or refuses a stale library."""
    if digest != interface_digest():
        raise RuntimeError(
            "This library was built for another release of anydml. Run `anydml config --libs` again. "
            "Add --directml if the program was built with it."
        )
    functions = {
        "compile": _compile,
        "compile_graph": _compile_graph,
        "create_operator": _create_operator,
        "compile_created": _compile_created,
        "destroy_operator": _destroy_operator,
        "initialize": _initialize,
        "instantiate": _instantiate,
        "dispatch": _dispatch,
        "release": _release,
    }
    for name in names:
        callback = functools.partial(_run_callback, functions[name], ffi)
        ffi.def_extern(f"python_{name}", error=Result.E_FAIL)(callback)


def _run_callback(function: Callable[[Any, Any], None], ffi: Any, request: Any) -> Result:
    try:
        function(ffi, request)
    except ValidationError as error:
        result = Result.E_UNSUPPORTED if isinstance(error, _MissingDevice) else Result.E_INVALIDARG
        text = str(error)
    except Exception as error:
        result = Result.E_OUTOFMEMORY if isinstance(error, MemoryError) else Result.E_FAIL
        text = "".join(traceback.format_exception_only(error)).strip()
    else:
        return Result.OK
    truncated = text.encode(errors="backslashreplace")[: request.message_bytes - 1]
    message = truncated.decode(errors="ignore").encode() + b"\0"  # without a character that was cut in two
    ffi.memmove(request.message, message, len(message))
    return result


def _compile(ffi: Any, request: Any) -> None:
    _compile_description(ffi, request, _read_operator)


def _compile_graph(ffi: Any, request: Any) -> None:
    _compile_description(ffi, request, _read_graph)


def _compile_created(ffi: Any, request: Any) -> None:
    _compile_description(ffi, request, _find_created)


def _compile_description(ffi: Any, request: Any, read: Callable[[int], Operator | EdgeList]) -> None:
    _require_pointers(device=request.device, desc=request.desc, out=request.out)
    options = _read_options(_address(ffi, request.options))
    desc = read(_address(ffi, request.desc))
    device = _open_device(ffi.string(request.device, MAX_DEVICE_NAME_BYTES).decode(errors="replace"), options)
    _hand_over(ffi, request, HostedOperator(ffi, device, desc, options.flags))


def _hand_over(ffi: Any, request: Any, hosted: HostedOperator) -> None:
    _operators[_address(ffi, hosted.struct)] = hosted
    request.out[0] = hosted.struct


def _require_pointers(**pointers: Any) -> None:
    for name, pointer in pointers.items():
        if not pointer:
            raise ValidationError(name, actual="null", expected="a pointer")


def _read_operator(address: int) -> Operator:
    return abi.from_struct(copy_from(abi.DML_OPERATOR_DESC, address, "desc"))


def _read_graph(address: int) -> EdgeList:
    return read_edge_list(copy_from(abi.DML_GRAPH_DESC, address, "desc"), _find_created)


def _create_operator(ffi: Any, request: Any) -> None:
    """A COM object brings its own address, so that a graph's nodes can point to it. Other callers get a handle."""
    _require_pointers(desc=request.desc, out=request.node_operator or request.node_operator_out)
    desc = _read_operator(_address(ffi, request.desc))
    validate(desc, strict=bool(_read_options(_address(ffi, request.options)).strict))
    pointer = request.node_operator or ffi.new_handle(desc)
    _created[_address(ffi, pointer)] = desc, pointer
    if request.node_operator_out:
        request.node_operator_out[0] = pointer


def _destroy_operator(ffi: Any, request: Any) -> None:
    _created.pop(_address(ffi, request.node_operator), None)


def _find_created(address: int | None) -> Operator:
    if address not in _created:
        expected = "one from anydml_create_operator or IDMLDevice::CreateOperator that still exists"
        raise ValidationError("Operator", actual=hex(address) if address else "null", expected=expected)
    return _created[address][0]


def _read_options(address: int) -> Options:
    if not address:
        return Options()
    size = copy_from(ctypes.c_uint32, address, "options").value
    known_size = ctypes.sizeof(Options)
    if not known_size <= size <= MAX_OPTIONS_BYTES:
        raise ValidationError("options.size", actual=size, expected=f"sizeof(anydml_options), which is {known_size}")
    data = bytes(copy_from(ctypes.c_char * size, address, "options"))
    if any(data[known_size:]):
        why = "They are options of a later release of anydml."
        raise ValidationError(
            "options", verb="has", actual=f"values past byte {known_size}", expected="zeros there", why=why
        )
    return Options.from_buffer_copy(data)


def _open_device(name: str, options: Options) -> Device:
    try:
        return Device(name, threads=options.threads or None, strict=bool(options.strict))
    except ValidationError as error:
        if GPU_NAME.fullmatch(name) and error.field != "threads":
            raise _MissingDevice(**vars(error)) from None
        raise


def _initialize(ffi: Any, request: Any) -> None:
    _operators[_address(ffi, request.op)].initialize(request)


def _instantiate(ffi: Any, request: Any) -> None:
    _hand_over(ffi, request, _operators[_address(ffi, request.op)].instance(request))


def _dispatch(ffi: Any, request: Any) -> None:
    _operators[_address(ffi, request.op)].dispatch(request)


def _release(ffi: Any, request: Any) -> None:
    del _operators[_address(ffi, request.op)]


def _address(ffi: Any, pointer: Any) -> int:
    return int(ffi.cast("uintptr_t", pointer))
