"""A converted model leaves PyTorch as the stock one does: by ONNX, TorchScript, torch.fx and torch.export."""

import copy
import io
import subprocess
import sys

import onnx
import onnxruntime
import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.utils.rnn import PackedSequence, pack_sequence
from torch.utils._pytree import tree_leaves

from anydml import ValidationError, ops
from anydml.torch import GRU, convert, revert
from tests.support.torch_modules import MODULES, Everything, stock_and_ours
from tests.support.training import kernel_calls

pytestmark = pytest.mark.filterwarnings("ignore")
needs_jit = pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has no TorchScript")
EXPORTERS = [pytest.param(False, id="torchscript", marks=needs_jit), pytest.param(True, id="dynamo")]


class Holder(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x)


class PackedHolder(Holder):
    def forward(self, x: PackedSequence):
        return self.inner(x)


class WithLengths(Holder):
    def forward(self, x, hx, lengths):
        return self.inner(x, hx, lengths=lengths)


def own_gru(f=None, g=None, **options):
    activations = [f or ops.ActivationHardSigmoid(Alpha=0.25, Beta=0.4), g or ops.ActivationLeakyRelu(Alpha=0.3)]
    return GRU(4, 3, activations=activations, **options)


def to_onnx(model, inputs, dynamo, free_axes=None):
    names = [f"input{number}" for number in range(len(inputs))]
    if dynamo:
        shapes = free_axes and [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in free_axes]
        return torch.onnx.export(model, inputs, input_names=names, dynamic_shapes=shapes, verbose=False).model_proto
    axes = free_axes and dict(zip(names, free_axes, strict=True))
    torch.onnx.export(model, inputs, file := io.BytesIO(), input_names=names, dynamic_axes=axes, dynamo=False)
    return onnx.load_from_string(file.getvalue())


def run_onnx(proto, *inputs):
    feeds = {f"input{number}": x.numpy() for number, x in enumerate(inputs)}
    return [torch.from_numpy(y) for y in onnxruntime.InferenceSession(proto.SerializeToString()).run(None, feeds)]


@pytest.mark.parametrize("dynamo", EXPORTERS)
def test_onnx_gets_standard_nodes(dynamo):
    stock = nn.Sequential(nn.BatchNorm2d(3), Everything()).eval()
    x = torch.randn(2, 3, 2, 3)
    proto = to_onnx(convert(copy.deepcopy(stock)), (x,), dynamo)
    assert {"GRU", "LSTM", "BatchNormalization", "Resize", "LeakyRelu"} <= {node.op_type for node in proto.graph.node}
    assert not any(node.domain for node in proto.graph.node)
    torch.testing.assert_close(run_onnx(proto, x), [stock(x)])


@pytest.mark.parametrize("dynamo", EXPORTERS)
@pytest.mark.slow
def test_our_own_options_become_the_attributes_of_onnx(dynamo):
    activations = [ops.ActivationHardSigmoid(Alpha=0.25, Beta=0.4), ops.ActivationTanh()]
    activations += [ops.ActivationSigmoid(), ops.ActivationLeakyRelu(Alpha=0.5)]
    gru = GRU(4, 3, 2, batch_first=True, bidirectional=True, activations=activations, linear_before_reset=False)
    model = WithLengths(gru).eval()
    example = torch.randn(2, 3, 4), torch.randn(4, 2, 3), torch.tensor([3, 1])
    proto = to_onnx(model, example, dynamo, [[0, 1], [1], [0]])
    nodes = [node for node in proto.graph.node if node.op_type == "GRU"]
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in nodes[1].attribute}
    assert attributes["activations"] == [b"HardSigmoid", b"Tanh", b"Sigmoid", b"LeakyRelu"]
    assert attributes["activation_alpha"] == [0.25, 0.5] and not attributes.get("linear_before_reset")
    inputs = torch.randn(4, 7, 4), torch.randn(4, 4, 3), torch.tensor([9, 0, 2, 7])
    torch.testing.assert_close(run_onnx(proto, *inputs), list(model(*inputs)))


@needs_jit
@pytest.mark.parametrize(
    "activation",
    [
        ops.ActivationIdentity(),
        ops.ActivationLinear(Alpha=0.5, Beta=0.1),
        ops.ActivationCelu(),
        ops.ActivationElu(Alpha=0.4),
        ops.ActivationRelu(),
        ops.ActivationScaledElu(Alpha=0.4, Gamma=1),
        ops.ActivationScaledTanh(Alpha=0.7, Beta=1.3),
        ops.ActivationSoftplus(),
        ops.ActivationSoftsign(),
        ops.ActivationThresholdedRelu(Alpha=0.1),
    ],
    ids=lambda activation: type(activation).__name__,
)
def test_each_activation_that_onnx_has(activation):
    model, x = own_gru(g=activation, bias=False), torch.randn(5, 2, 4)
    proto = to_onnx(model, (x,), dynamo=False)
    assert "GRU" in {node.op_type for node in proto.graph.node}
    torch.testing.assert_close(run_onnx(proto, x), list(model(x)))


@pytest.mark.slow
def test_an_activation_that_onnx_lacks_becomes_a_loop():
    model = Holder(own_gru(g=ops.ActivationCelu(Alpha=0.5))).eval()
    proto, x = to_onnx(model, (torch.randn(3, 2, 4),), True, [[0]]), torch.randn(6, 2, 4)
    torch.testing.assert_close(run_onnx(proto, x), list(model(x)))


@needs_jit
def test_the_older_exporter_refuses_such_an_activation_by_name():
    with pytest.raises(ValidationError, match=r"(?s)activations hold Gelu.*dynamo=True"):
        to_onnx(own_gru(g=ops.ActivationGelu()), (torch.randn(3, 2, 4),), dynamo=False)


@needs_jit
@pytest.mark.parametrize("name", MODULES)
def test_scripting(name):
    stock, ours, x = stock_and_ours(name)
    model = Holder(ours)
    torch.testing.assert_close(torch.jit.script(model)(x), stock(x))
    with kernel_calls() as calls:
        model(x)
    assert calls and model.inner is ours
    torch.testing.assert_close(torch.jit.script(revert(model))(x), stock(x))


@needs_jit
@pytest.mark.parametrize(
    "make", [lambda: convert(nn.GRU(4, 3)), lambda: convert(nn.LSTM(4, 3)), lambda: convert(nn.RNN(4, 3)), own_gru]
)
def test_scripting_with_a_packed_sequence(make):
    model, packed = PackedHolder(make()), pack_sequence([torch.randn(n, 4) for n in (2, 5, 1)], enforce_sorted=False)
    torch.testing.assert_close(tree_leaves(torch.jit.script(model)(packed)), tree_leaves(model(packed)))


@needs_jit
def test_scripting_keeps_the_forward_pass_of_a_subclass():
    class Doubled(GRU):
        def forward(self, x):
            return 2 * x

    assert torch.jit.script(Holder(Doubled(1, 1)))(torch.ones(1)) == 2


@needs_jit
@pytest.mark.parametrize("record", [lambda m, x: torch.jit.script(m), lambda m, x: torch.jit.trace(m, x)])
def test_torchscript_keeps_our_own_options_at_any_length(record):
    model = Holder(own_gru(num_layers=2, batch_first=True, bidirectional=True, linear_before_reset=False))
    recorded, x = record(model, torch.randn(2, 3, 4)), torch.randn(3, 6, 4)
    torch.testing.assert_close(recorded(x), model(x))


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.slow
def test_an_exported_program_has_unbounded_sizes(strict):
    stock = Everything().eval()
    free = {0: torch.export.Dim("batch"), 2: torch.export.Dim("height")}
    program = torch.export.export(
        convert(copy.deepcopy(stock)), (torch.randn(2, 3, 4, 5),), dynamic_shapes=(free,), strict=strict
    )
    assert "anydml" not in str(program.graph)
    x = torch.randn(5, 3, 9, 5)
    torch.testing.assert_close(program.module()(x), stock(x))


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.slow
def test_an_exported_program_keeps_our_own_options_at_any_length(strict):
    model = WithLengths(own_gru(bidirectional=True, linear_before_reset=False))
    steps, batch = torch.export.Dim("steps"), torch.export.Dim("batch")
    example = torch.randn(5, 2, 4), torch.randn(2, 2, 3), torch.tensor([5, 1])
    shapes = {0: steps, 1: batch}, {1: batch}, {0: batch}
    program = torch.export.export(model, example, dynamic_shapes=shapes, strict=strict)
    inputs = torch.randn(7, 3, 4), torch.randn(2, 3, 3), torch.tensor([2, 7, 0])
    torch.testing.assert_close(program.module()(*inputs), model(*inputs))


@needs_jit
@pytest.mark.slow
def test_saved_programs_load_without_anydml(tmp_path):
    model = convert(nn.Sequential(Everything(), nn.Linear(2, 4), own_gru())).eval()
    x = torch.randn(2, 3, 2, 3)
    torch.save((x, model(x)), tmp_path / "expected.pt")
    torch.jit.trace(model, x).save(tmp_path / "traced.pt")
    torch.jit.script(model).save(tmp_path / "scripted.pt")
    torch.export.save(torch.export.export(model, (x,)), tmp_path / "exported.pt2")
    program = """if True:
        import sys, torch
        sys.modules["anydml"] = None
        x, expected = torch.load("expected.pt")
        for model in *map(torch.jit.load, ["traced.pt", "scripted.pt"]), torch.export.load("exported.pt2").module():
            torch.testing.assert_close(model(x), expected)
    """
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]


def test_fx_gives_the_graph_of_the_stock_model():
    stock, x = Holder(Everything()), torch.randn(2, 3, 2, 3)
    ours, theirs = (torch.fx.symbolic_trace(model) for model in (convert(copy.deepcopy(stock)), stock))
    assert ours.code == theirs.code
    torch.testing.assert_close(ours(x), theirs(x))


@pytest.mark.parametrize("mode", ["real", "fake"])
def test_make_fx_records_pytorchs_operators(mode):
    stock, x = Everything().eval(), torch.randn(2, 3, 2, 3)
    graph = make_fx(convert(copy.deepcopy(stock)), tracing_mode=mode, _allow_non_fake_inputs=True)(x)
    assert "anydml" not in graph.code
    torch.testing.assert_close(graph(x), stock(x))
