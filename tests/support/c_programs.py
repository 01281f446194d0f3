"""Builds and runs C programs, and calls the C library from this process."""

import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from anydml import abi
from anydml.capi import building

WARNINGS = ("-Wall", "-Wextra", "-pedantic", "-Werror")
INCLUDE = f"-I{building.INCLUDE}"
# As Windows' own headers have them.
OK, E_FAIL, E_INVALIDARG, E_OUTOFMEMORY, UNSUPPORTED = 0, 0x80004005, 0x80070057, 0x8007000E, 0x887A0004


def lacking(reason):
    (pytest.fail if os.environ.get("ANYDML_REQUIRE_COMPILERS") else pytest.skip)(reason)


def compiler(name):
    if not shutil.which(name):
        lacking(f"the compiler {name} is not installed")
    return name


def asserting(facts):
    return "".join(f'static_assert({fact}, "");\n' for fact in facts)


def in_a_shell(line, folder, **variables):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | variables
    result = subprocess.run(["sh", "-c", line], cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0 and not result.stderr, result.stderr[-3000:]
    return result.stdout


def build(name, *arguments, source=None):
    result = subprocess.run([compiler(name), *map(str, arguments)], input=source, capture_output=True, text=True)
    assert result.returncode == 0 and not result.stderr, result.stderr[-3000:]


def run_bare(program, *arguments, status=0, **environment):
    """Runs a program from the root folder, with no environment but the path of the tests' kernel cache."""
    environment |= {"ANYDML_CACHE_DIR": os.environ["ANYDML_CACHE_DIR"]}
    result = subprocess.run([program, *arguments], capture_output=True, text=True, cwd="/", env=environment, timeout=90)
    assert result.returncode == status, result.stdout + result.stderr[-3000:]
    return result


class Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t))


class Refusal(Exception):
    """The arguments are the HRESULT and the message."""


class Library:
    """Each method raises a Refusal unless the result is 0. A buffer is an array, a Buffer or None."""

    def __init__(self, path, kind=ctypes.CDLL):
        self.c = kind(path)
        self.c.anydml_last_error.restype = ctypes.c_char_p

    def check(self, result):
        if result:
            raise Refusal(result % 2**32, self.c.anydml_last_error().decode())

    def compile(self, desc, device="cpu", options=None):
        struct, op = desc if isinstance(desc, ctypes.Structure) else abi.to_struct(desc), ctypes.c_void_p(1)
        words = options and (ctypes.c_uint32 * len(options))(*options)
        function = self.c.anydml_compile_graph if isinstance(struct, abi.DML_GRAPH_DESC) else self.c.anydml_compile_with
        result = function(device.encode(), ctypes.byref(struct), words, ctypes.byref(op))
        assert bool(op) == (result == 0)
        self.check(result)
        return op

    def create_operator(self, desc):
        struct, operator = abi.to_struct(desc), ctypes.POINTER(abi.DML_OPERATOR_DESC)()
        self.check(self.c.anydml_create_operator(ctypes.byref(struct), ctypes.byref(operator)))
        return operator

    def initialize(self, op, inputs):
        self.check(self.c.anydml_initialize(op, *listed(inputs)))

    def dispatch(self, op, inputs, outputs):
        self.check(self.c.anydml_dispatch(op, *listed(inputs), *listed(outputs)))


def listed(arrays):
    buffers = [
        a if isinstance(a, Buffer) else Buffer() if a is None else Buffer(a.ctypes.data, a.nbytes) for a in arrays
    ]
    return (Buffer * len(buffers))(*buffers), ctypes.c_size_t(len(buffers))
