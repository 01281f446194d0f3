"""Modules, functions, variables and control flow. The body of a Python `for` or `with` is traced once.

The IR is written as plain text, which is all that LLVM takes from llvmlite's objects in the end.
"""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from anydml.backends.cpu.codegen.values import I64, VOID, Number, Type, Value
from anydml.backends.cpu.target import Target


class Module:
    def __init__(self, target: Target, name: str) -> None:
        """The module's name prefixes its functions' names, so that modules can be linked together."""
        self.target = target
        self.name = name
        self.functions: dict[str, Function] = {}
        self.called: dict[str, str] = {}  # the declaration of each outside function and constant that is used

    def function(self, name: str, result: Type, *parameters: Type) -> "Function":
        self.functions[name] = Function(self, f"{self.name}_{name}", result, parameters)
        return self.functions[name]

    @property
    def attributes(self) -> str:
        """What LLVM must know of each function."""
        width = 8 * self.target.vector_bytes
        return f'nounwind "min-legal-vector-width"="{width}" "prefer-vector-width"="{width}"'

    def __str__(self) -> str:
        heading = f'target triple = "{self.target.triple}"'
        definitions = [function.definition("external", self.attributes) for function in self.functions.values()]
        return "\n".join([heading, *self.called.values(), *definitions])


class Variable:
    """A value that changes inside loops and branches. LLVM keeps it in a register."""

    def __init__(self, address: Value, initial: Value) -> None:
        self._address = address
        self._initial = initial
        self.value = initial

    @property
    def value(self) -> Value:
        return self._address.function.load(self._initial.type, self._address)

    @value.setter
    def value(self, value: Number) -> None:
        self._address.function.store(self._address, self._initial.like(value))


class LoopExit:
    def __init__(self, function: "Function", end: str) -> None:
        self._function = function
        self._end = end

    def leave_if(self, condition: Value) -> None:
        stay = self._function.new_label()
        self._function.branch(condition, self._end, stay)
        self._function.start(stay)


class Function:
    def __init__(self, module: Module, name: str, result: Type, parameters: Sequence[Type]) -> None:
        self.module = module
        self.target = module.target
        self._name = name
        self._result = result
        self.parameters = [Value(self, f"%p{number}", type) for number, type in enumerate(parameters)]
        self._numbers = itertools.count()
        self.formula_arguments: Sequence[Value] = ()  # the address of each formula parameter's bits
        self._stack_slots: list[str] = []
        self._prologue: list[str] = []
        self._lines: list[str] = []

    def definition(self, linkage: str, attributes: str) -> str:
        parameters = ", ".join(map(str, self.parameters))
        heading = f"define {linkage} {self._result} @{self._name}({parameters}) {attributes} {{"
        ending = "ret void" if self._result == VOID else "unreachable"
        return "\n".join([heading, *self._stack_slots, *self._prologue, *self._lines, ending, "}"])

    def emit(self, type: Type, instruction: str) -> Value:
        name = "" if type == VOID else f"%v{next(self._numbers)}"
        self._lines.append(f"{name} = {instruction}" if name else instruction)
        return Value(self, name, type)

    def constant(self, number: float | Sequence[float], type: Type = I64) -> Value:
        return Value(self, type.literal(number), type, None if isinstance(number, Sequence) else number)

    def as_value(self, number: Number) -> Value:
        return number if isinstance(number, Value) else self.constant(number)

    def call(self, callee: str | Value, result: Type, *arguments: Number) -> Value:
        """Calls an earlier or outside function by name, or through a pointer."""
        values = [self.as_value(argument) for argument in arguments]
        if callee in self.module.functions:
            callee = f"{self.module.name}_{callee}"
        elif isinstance(callee, str):
            self.module.called[callee] = f"declare {result} @{callee}({', '.join(str(v.type) for v in values)})"
        name = f"@{callee}" if isinstance(callee, str) else callee.text
        return self.emit(result, f"call {result} {name}({', '.join(map(str, values))})")

    def address_of(self, name: str) -> Value:
        """The address of a function that this module has already defined."""
        return Value(self, f"@{self.module.name}_{name}", Type("ptr"))

    def load(self, type: Type, address: Value) -> Value:
        return self.emit(type, f"load {type}, {address}, align 1")

    def store(self, address: Value, value: Number) -> None:
        self.emit(VOID, f"store {self.as_value(value)}, {address}, align 1")

    def stack_memory(self, type: Type) -> Value:
        name = f"%v{next(self._numbers)}"
        self._stack_slots.append(f"{name} = alloca {type}")
        return Value(self, name, Type("ptr"))

    def zeros(self, nbytes: int) -> Value:
        """The address of read-only memory that holds zeros."""
        name = f"@zeros{nbytes}"
        self.module.called[name] = f"{name} = private constant [{nbytes} x i8] zeroinitializer, align 64"
        return Value(self, name, Type("ptr"))

    @contextmanager
    def in_prologue(self) -> Iterator[None]:
        """What is emitted meanwhile runs once, as the function starts. It may use only other values of the prologue."""
        lines, self._lines = self._lines, self._prologue
        yield
        self._lines = lines

    def variable(self, initial: Number) -> Variable:
        initial = self.as_value(initial)
        return Variable(self.stack_memory(initial.type), initial)

    def new_label(self) -> str:
        return f"b{next(self._numbers)}"

    def start(self, label: str) -> None:
        self._lines.append(f"{label}:")

    def branch(self, condition: Value, if_true: str, if_false: str) -> None:
        self.emit(VOID, f"br {condition}, label %{if_true}, label %{if_false}")

    def _jump(self, label: str, then_start: str) -> None:
        self.emit(VOID, f"br label %{label}")
        self.start(then_start)

    def finish(self, result: Value | None = None) -> None:
        """Returns from the function."""
        self.emit(VOID, "ret void" if result is None else f"ret {result}")
        self.start(self.new_label())

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        body = self.new_label()
        end = self.new_label()
        self.branch(condition, body, end)
        self.start(body)
        yield
        self._jump(end, then_start=end)

    def either(self, condition: Value) -> Iterator[bool]:
        """Traces the body for True, then for False."""
        yes = self.new_label()
        no = self.new_label()
        end = self.new_label()
        self.branch(condition, yes, no)
        self.start(yes)
        yield True
        self._jump(end, then_start=no)
        yield False
        self._jump(end, then_start=end)

    def switch(self, selector: Value, cases: Sequence[int]) -> Iterator[int]:
        """Traces the body once for each case. The selector must be one of them."""
        labels = [self.new_label() for _ in cases]
        end = self.new_label()
        listed = " ".join(f"{selector.like(case)}, label %{label}" for case, label in zip(cases, labels, strict=True))
        self.emit(VOID, f"switch {selector}, label %{labels[0]} [{listed}]")
        self.start(labels[0])
        for case, next_label in zip(cases, [*labels[1:], end], strict=True):
            yield case
            self._jump(end, then_start=next_label)

    @contextmanager
    def loop(self) -> Iterator[LoopExit]:
        top = self.new_label()
        end = self.new_label()
        self._jump(top, then_start=top)
        yield LoopExit(self, end)
        self._jump(top, then_start=end)

    def range(self, start: Number, stop: Number, step: Number = 1) -> Iterator[Value]:
        counter = self.variable(start)
        with self.loop() as loop:
            index = counter.value
            loop.leave_if(index >= stop)
            yield index
            counter.value = self.emit(I64, f"add nsw {index}, {index.like(step).text}")
