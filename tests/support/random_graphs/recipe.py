"""A graph as a list of calls, and the random choices that it is made from."""

import itertools
import math
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

import anydml as dml

MAX_ELEMENTS = 150_000
CHANNELS = (1, 2, 3, 4, 8, 12, 16, 17, 32, 48, 64, 80)
# Some graphs have layers whose weights outgrow a core's cache, or images with room for many tiles.
LARGE_SHARE = 0.12
MANY_CHANNELS = (3, 16, 24, 64, 96, 130, 256, 272, 520)
# What one value may be off by, as a share of the largest that it was computed from. Half precision gets 8 roundings.
TOLERANCES = {"float64": 1e-13, "float32": 1e-5, "float16": 8 * 2.0**-10, "bfloat16": 8 * 2.0**-7}


def is_float(dtype):
    return np.dtype(dtype).name in TOLERANCES


@dataclass(eq=False)
class Value:
    name: str
    expression: dml.Expression
    is_exact: bool = True  # the same bits on every device, so that a comparison or a rounding of it is too
    sources: set = field(default_factory=set)  # itself, and all that it was computed from

    def __post_init__(self):
        self.shape, self.dtype = self.expression.shape, self.expression.dtype
        self.sources.add(self)

    def __repr__(self):
        return self.name


class Recipe:
    def __init__(self, seed, is_bit_exact):
        """With `is_bit_exact` results are compared on one device only, so any value may be rounded or compared."""
        self.rng, self.is_bit_exact = np.random.default_rng(seed), is_bit_exact
        self.graph, self.values, self.calls = dml.Graph(), [], []
        self._numbers = itertools.count()
        self.arrays, self.inputs, self.constants = {}, {}, {}  # of the leaves, and of those that are passed
        self.float_type = self.choose(*[np.float32] * 7, np.float16, np.float16, ml_dtypes.bfloat16, np.float64)
        self._is_large = self.chance(LARGE_SHARE)
        channels = self.channels()
        least, most = (6, min(32, math.isqrt(60_000 // channels))) if self._is_large else (1, 15)
        sizes = (
            self.choose(1, 1, 2, 1 if self._is_large else 3),
            channels,
            *(self.between(least, most) for _ in range(2)),
        )
        self.values.append(self.leaf(self.random(sizes), "input"))

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def choose(self, *options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def sometimes(self, number, probability):
        """The number with this probability, and otherwise 0."""
        return number if self.chance(probability) else 0

    def channels(self):
        return self.choose(*(MANY_CHANNELS if self._is_large else CHANNELS))

    def random(self, sizes, dtype=None, scale=1.0, offset=0.0):
        if is_float(dtype := np.dtype(dtype or self.float_type)):
            return (self.rng.uniform(-1, 1, sizes) * scale + offset).astype(dtype)
        return self.rng.integers(0 if dtype.kind == "u" else -100, 100, sizes).astype(dtype)

    def leaf(self, array, kind=None):
        """An input, a constant, or an input that is fixed when the graph is compiled. An input may be transposed."""
        name, kind = f"a{len(self.arrays)}", kind or self.choose(*["constant"] * 6, "input", "fixed")
        if kind == "constant":
            expression = self.graph.constant(array)
        else:
            order = self.rng.permutation(array.ndim) if self.chance(0.25) else np.arange(array.ndim)
            array = np.ascontiguousarray(array.transpose(order)).transpose(np.argsort(order))
            strides = [stride // array.itemsize for stride in array.strides]
            expression = self.graph.input(name, dml.TensorDesc(array.dtype, array.shape, strides))
            (self.inputs if kind == "input" else self.constants)[name] = array
        self.arrays[name] = array
        return Value(name, expression)

    def pick(self, suits=lambda value: is_float(value.dtype)):
        """A value that suits: usually the latest, which makes chains. An earlier one makes a branch."""
        fitting = [value for value in self.values if suits(value) and math.prod(value.shape) <= MAX_ELEMENTS]
        if not fitting:
            return self.values[0]
        return fitting[-1] if self.chance(0.75) else self.choose(*fitting)

    def pick_any(self):
        return self.pick(lambda value: True)

    def pick_image(self):
        return self.pick(lambda value: is_float(value.dtype) and len(value.shape) == 4)

    def allows_discontinuity(self, value):
        return value.is_exact or self.is_bit_exact

    def second_operand(self, x, broadcasts=True):
        """Another operand: a value of the graph, or a new leaf, which may be smaller."""
        same = [value for value in self.values if (value.shape, value.dtype) == (x.shape, x.dtype)]
        if broadcasts:
            same += [v for v in self.values if v.dtype == x.dtype and v not in same and _broadcasts(v.shape, x.shape)]
        if same and self.chance(0.6 if len(same) > 1 else 0.15):
            return self.choose(*same)
        kept = self.choose(0, 0.5, 0.5, 1) if broadcasts else 1
        sizes = [size if self.chance(kept) else 1 for size in x.shape]
        return self.leaf(self.random(sizes, x.dtype))

    def call(self, function, /, *arguments, is_exact=False, **attributes):
        """Adds a node. Arrays become leaves. Returns its value, or a list of them."""
        arguments = mapped(arguments, np.ndarray, self.leaf)
        operands = []
        mapped(arguments, Value, operands.append)
        made = listed(function(*mapped(arguments, Value, lambda value: value.expression), **attributes))
        is_exact &= all(operand.is_exact for operand in operands)
        sources = set().union(*(operand.sources for operand in operands))
        values = [Value(f"v{next(self._numbers)}", result, is_exact, set(sources)) for result in made]
        self.values += values
        self.calls.append((values, function, arguments, attributes))
        return values[0] if len(values) == 1 else values

    def hide(self, *values):
        """Keeps the values from later generators, and from comparisons."""
        self.values = [value for value in self.values if value not in values]

    def finished(self):
        """Chooses the outputs: most unread values, and now and then an intermediate or the input."""
        used = {source for value in self.values for source in value.sources - {value}}
        self.outputs = [v for v in self.values[:-1] if self.chance(0.06 if v in used else 0.8)] + self.values[-1:]
        return self

    def run(self, device, outputs):
        named = {f"out_{value}": value.expression for value in outputs}
        results = device.compile(self.graph, outputs=named, constants=self.constants)(self.inputs)
        return dict(zip(outputs, results.values(), strict=True))

    def run_one_by_one(self, apply):
        """`apply` calls a function on arrays. Its results are packed in row-major order, as a node's are."""
        arrays = dict(self.arrays)
        for values, function, arguments, attributes in self.calls:
            results = apply(function, *mapped(arguments, Value, lambda value: arrays[value.name]), **attributes)
            arrays.update(zip(map(repr, values), listed(results), strict=True))
        return {value: arrays[value.name] for value in self.values}

    def __str__(self):
        kinds = dict.fromkeys(self.inputs, "input") | dict.fromkeys(self.constants, "fixed input")
        lines = [f"{n}: {kinds.get(n, 'constant')} {a.dtype} {a.shape} {a.strides}" for n, a in self.arrays.items()]
        for values, function, arguments, attributes in self.calls:
            text = ", ".join([*map(repr, arguments), *(f"{name}={value!r}" for name, value in attributes.items())])
            lines.append(f"{str(values)[1:-1]} = {function.__name__}({text})  # {values[0].dtype} {values[0].shape}")
        return "\n".join([*lines, f"outputs: {self.outputs}"])


def _broadcasts(sizes, to):
    return len(sizes) == len(to) and all(size in (1, other) for size, other in zip(sizes, to, strict=True))


def listed(results):
    return [result for result in results if result is not None] if isinstance(results, list | tuple) else [results]


def mapped(item, kind, function):
    if isinstance(item, list | tuple):
        return [mapped(part, kind, function) for part in item]
    return function(item) if isinstance(item, kind) else item
