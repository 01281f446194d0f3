"""Another value of a scalar attribute, or of a size in a formula, needs no new kernel and no new record."""

from dataclasses import replace

import numpy as np
import pytest

from anydml import Device, TensorDesc, ops
from anydml.runtime.families import compile_in_family
from anydml.schema.fields import Kind, ScaleBias
from anydml.schema.operator import OPERATORS
from anydml.schema.validation import validate
from tests.support import guarded, normalization, recurrent
from tests.support.activations import ACTIVATIONS
from tests.support.layouts import normal
from tests.support.oracles import Draw, oracles
from tests.support.replaying import checking_replays

SCALARS = (Kind.FLOAT, Kind.SCALAR_UNION, Kind.SCALE_BIAS, Kind.OPERATOR)
# A resampling's scales decide which taps it has, and so which kernel suits them.
NAMES = sorted(
    name
    for name, kind in OPERATORS.items()
    if any(field.kind in SCALARS for field in kind.fields()) and not name.startswith("RESAMPLE")
)
INTEGER_NAMES = [
    name
    for name in NAMES
    if any(member.name == "INT32" for member in OPERATORS[name].data_types) and OPERATORS[name] in oracles()
]
FRACTIONS = (0.3, 0.41, 0.57, 0.66)
WHOLE_NUMBERS = (3, 6, 20, 48)


def example(rng, kind, dtype):
    """A description and its inputs."""
    if kind in oracles():
        case = oracles()[kind](Draw(rng, plain=True, wanted_type=dtype), kind)
        return case.desc, case.inputs
    if kind in normalization.NORMALIZATIONS:
        return normalization.make_case(rng, kind, (2, 3, 4, 6), kept=[1])
    if kind is ops.Gru:
        return recurrent.make_case(rng, (3, 2, 4, 5), "bidirectional")
    assert kind in ACTIVATIONS
    tensor = TensorDesc(dtype, (3, 20))
    numbers = {field.name: 0.3 for field in kind.fields() if field.kind is Kind.FLOAT}
    return kind(InputTensor=tensor, OutputTensor=tensor, **numbers), {"InputTensor": normal(rng, tensor)}


def attributes(desc, value):
    """Another number for each scalar of the description, the nested ones included."""
    changed = {}
    for position, field in enumerate(field for field in desc.fields() if field.kind in SCALARS):
        own = value + position * (2 if isinstance(value, int) else 0.013)
        if field.kind is Kind.SCALE_BIAS:
            own = ScaleBias(own, -own)
        elif field.kind is Kind.OPERATOR:
            own = ops.ActivationHardSigmoid(Alpha=own, Beta=own * 0.9)
        changed[field.name] = (own,) * len(getattr(desc, field.name)) if field.count else own
    return changed | ({"UseClipThreshold": True} if "ClipThreshold" in changed else {})


@pytest.fixture
def kernels(device, monkeypatch):
    """Gains the kernels of each plan that the device loads."""
    if device.name == "reference":
        pytest.skip("it has no kernels")
    loaded, load = [], device.backend.load

    def noting_load(plan, *others):
        loaded.append([repr(getattr(launch, "units", launch.kernel)) for launch in plan.setup + plan.steps])
        return load(plan, *others)

    monkeypatch.setattr(device.backend, "load", noting_load)
    return loaded


CASES = [(name, "float32") for name in NAMES] + [(name, "int32") for name in INTEGER_NAMES]


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_one_record_and_its_kernels_serve_every_value(device, kernels, rng, name, dtype):
    """The oracles check each formula. The reference device shows here that each value reaches the formula."""
    desc, inputs = example(rng, OPERATORS[name], dtype)
    identity = (object(),)

    def make_program(*values):
        changed = replace(desc, **dict(zip(names, values, strict=True)))
        validate(changed, strict=False)
        return changed.program(), list(changed.warnings())

    with checking_replays() as compilers:
        for value in FRACTIONS if dtype == "float32" else WHOLE_NUMBERS:
            names, values = zip(*attributes(desc, value).items(), strict=True)
            compile_in_family(identity, values, make_program, device.backend, name)
    (compiler,) = compilers
    assert (compiler.replayer.record_count, compiler.replayer.replay_count) == (1, 2)
    assert max(replayer.record_count for replayer in compiler.replayers) == 1

    changed = replace(desc, **attributes(desc, value))
    outputs, expected = (guarded.run(own, changed, inputs) for own in (device, Device("reference")))
    assert all(own == kernels[0] for own in kernels) and len(kernels) == 5
    for output, values in outputs.items():
        np.testing.assert_allclose(values, expected[output], rtol=1e-4, atol=1e-5, err_msg=output)


def floats(*sizes):
    return TensorDesc("float32", sizes)


SIZES_IN_FORMULAS = {
    "a mean's count": lambda n: ops.Reduce.describe(floats(3, n), function="average", axes=[1]),
    "a gather's bound": lambda n: ops.GatherElements.describe(floats(n, 16), TensorDesc("int32", (5, 16)), axis=0),
    "a padding's bounds": lambda n: ops.Padding.describe(floats(n, n + 2), start_padding=2, padding_value=n),
    "a reflection": lambda n: ops.Padding.describe(floats(n, 32), end_padding=(3, 0), padding_mode="reflection"),
    "a sequence's start": lambda n: ops.FillValueSequence.describe(sizes=[40], data_type="int64", value_start=n),
    "a window's bounds": lambda n: ops.MaxPooling1.describe(
        floats(1, 2, n, 20), window_size=3, start_padding=1, with_indices=True
    ),
}


@pytest.mark.parametrize("name", SIZES_IN_FORMULAS)
def test_another_size_in_a_formula_needs_no_new_kernel(device, kernels, name):
    for size in 101, 105, 119:
        device.compile(SIZES_IN_FORMULAS[name](size).desc)
    assert kernels == [kernels[0]] * 3
