"""RNN and LSTM against their formulas in PyTorch. Their own tests check those against PyTorch's and ONNX's layers."""

from anydml import ops
from anydml.schema.fields import Kind
from tests.support.oracles import Case, oracle
from tests.support.recurrent import SIGMOID, TANH, USUAL_ACTIVATIONS, expected_outputs, make_case

# None has a slope above 1 or a jump, so errors do not grow from step to step.
BOUNDED = [
    SIGMOID,
    TANH,
    ops.ActivationSoftsign(),
    ops.ActivationHardSigmoid(),
    ops.ActivationScaledTanh(Alpha=1.5, Beta=0.5),
]


@oracle(ops.Rnn, ops.Lstm)
def recurrent(draw, kind):
    sizes = (
        draw.pick([2, 1, 3, 7]),
        draw.pick([3, 1, 2, 5, 9, 17]),
        draw.pick([4, 1, 17, 40]),
        draw.pick([5, 1, 16, 33, 70]),
    )
    direction = draw.pick(["forward", "backward", "bidirectional"])
    optional = [field.name for field in kind.fields() if field.optional and field.is_tensor]
    needed = draw.pick([field.name for field in kind.fields() if field.kind is Kind.OUTPUT])
    absent = [name for name in optional if name != needed and not draw.pick([True, True, False])]
    usual = USUAL_ACTIVATIONS[kind] * (2 if direction == "bidirectional" else 1)
    fields = {"ActivationDescs": usual if draw.chance() else [draw.pick(BOUNDED) for _ in usual]}
    if kind is ops.Lstm:
        fields |= {"ClipThreshold": draw.pick([0.75, 0.1, 2.0]), "UseClipThreshold": draw.chance()}
        fields["CoupleInputForget"] = draw.chance()
    desc, inputs = make_case(
        draw.rng,
        sizes,
        direction,
        draw.data_type(kind),
        kind=kind,
        absent=absent,
        random_layouts=not draw.plain,
        **fields,
    )
    expected, error = expected_outputs(desc, inputs)
    outputs = desc.tensors(Kind.OUTPUT)
    return Case(desc, inputs, {name: expected[name] for name in outputs}, dict.fromkeys(outputs, error))
