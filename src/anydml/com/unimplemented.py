"""Writes the C++ base classes in which every method of an interface reports that it is not implemented.

They are written as the library is built, from the interfaces as the preprocessor leaves them.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_INTERFACE = re.compile(r"\bstruct\s+(I\w+)\s*:\s*(?:public\s+)?(I\w+)\s*\{(.*?)\}\s*;", re.DOTALL)
_METHOD = re.compile(r"\bvirtual\s+([^;()]+?)\s*(\w+)\s*\(([^;()]*)\)\s*=\s*0\s*;")
_RETURNED_OBJECT = re.compile(r"\b(?:void|I\w+)\s*\*\s*\*\s*(\w+)")


class _Interface(NamedTuple):
    base: str
    body: str


def base_classes(preprocessed: str, names: Iterable[str]) -> str:
    """A specialisation of `Unimplemented` for each of the named interfaces."""
    interfaces = {name: _Interface(base, body) for name, base, body in _INTERFACE.findall(preprocessed)}
    return "#pragma GCC system_header\n" + "".join(_base_class(name, interfaces) for name in names)


def _base_class(name: str, interfaces: dict[str, _Interface]) -> str:
    chain = list(_inheritance_chain(name, interfaces))
    matches = " || ".join(f"iid == __uuidof({link})" for link in (*chain, "IUnknown"))
    methods = "".join(_method(link, *method) for link in chain for method in _METHOD.findall(interfaces[link].body))
    return f"""
template <> struct Unimplemented<{name}> : {name}, Reporter {{
    static constexpr const char *name = "{name.rstrip("0123456789")}";
    static bool has_interface(REFIID iid) {{ return {matches}; }}
{methods}}};
"""


def _inheritance_chain(name: str, interfaces: dict[str, _Interface]) -> Iterator[str]:
    while name != "IUnknown":
        yield name
        name = interfaces[name].base


def _method(interface: str, result: str, name: str, parameters: str) -> str:
    # COM promises a null pointer in place of an object that could not be made.
    clearing = "".join(f"if ({out}) *{out} = nullptr; " for out in _RETURNED_OBJECT.findall(parameters))
    body = f'{clearing}return not_implemented<{result}>({{"{interface}", "{name}"}});'
    return f"    {result} {name}({' '.join(parameters.split())}) override {{ {body} }}\n"
