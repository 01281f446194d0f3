"""The names in a model, as text."""

from typing import TypeAlias

FunctionKey: TypeAlias = tuple[str, str]  # the type with its domain, and the overload


def text_of(value: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8, as where an exporter wrote a path in a local encoding."""
    return value if isinstance(value, str) else value.decode(errors="backslashreplace")


def domain_of(name: str | bytes) -> str:
    """Normalises a domain's name, so that ONNX's own is "" however the file spells it."""
    return "" if name == "ai.onnx" else text_of(name)


def qualified(domain: str | bytes, name: str | bytes) -> str:
    return f"{domain}.{text_of(name)}" if (domain := domain_of(domain)) else text_of(name)


def function_key(domain: str | bytes, name: str | bytes, overload: str | bytes) -> FunctionKey:
    return qualified(domain, name), text_of(overload)
