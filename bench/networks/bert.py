"""BERT-base's twelve encoder layers, on 128 embedded tokens of which none is padding."""

import functools

import torch
from torch import nn

import anydml as dml
from bench.networks.layers import Layers, noise, seeded, varied
from bench.networks.network import Network

LAYERS, HEADS, WIDTH, TOKENS, EPSILON = 12, 12, 768, 128, 1e-12


class EncoderLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.output = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        for projection in self.query, self.key:  # so that the scores are far from even
            nn.init.normal_(projection.weight, std=WIDTH**-0.5)
        self.feed = Layers(up=nn.Linear(WIDTH, 4 * WIDTH), gelu=nn.GELU(), down=nn.Linear(4 * WIDTH, WIDTH))
        self.norm1, self.norm2 = (varied(nn.LayerNorm(WIDTH, EPSILON)) for _ in range(2))

    def forward(self, x):
        by_head = (1, TOKENS, HEADS, WIDTH // HEADS)
        q, k, v = (layer(x).view(by_head).transpose(1, 2) for layer in (self.query, self.key, self.value))
        weights = torch.softmax(q @ k.transpose(2, 3) * by_head[3] ** -0.5, dim=-1)
        x = self.norm1(x + self.output((weights @ v).transpose(1, 2).reshape(1, TOKENS, WIDTH)))
        return self.norm2(x + self.feed(x))

    def express(self, x):
        def layer(name, x):
            return Layers(**{name: getattr(self, name)}).express(x)

        projections = [layer(name, x) for name in ("query", "key", "value")]
        with x.graph.label("attention"):
            attended = dml.multihead_attention(*projections, head_count=HEADS).output
        x = layer("norm1", x + layer("output", attended))
        return layer("norm2", x + self.feed.express(x))


def network(layers: int = LAYERS) -> Network:
    with seeded():
        module = Layers(**{f"layer{number}": EncoderLayer() for number in range(layers)}).eval()
        inputs = {"embedded": noise(1, TOKENS, WIDTH)}
    return Network(module, inputs, ("encoded",), fused_onnx=functools.partial(_fused_onnx, module))


def _fused_onnx(module: Layers) -> bytes:
    """What ONNX Runtime's optimiser for transformers makes of BERT, written out so that no fusion can be missed."""
    import onnx  # which only the peers need

    nodes, weights = [], []

    def name_of(value: str | torch.Tensor) -> str:
        if isinstance(value, str):
            return value
        weights.append(onnx.numpy_helper.from_array(value.detach().numpy(), f"weight{len(weights)}"))
        return weights[-1].name

    def node(kind: str, *inputs: str | torch.Tensor, **attributes) -> str:
        domain, output = "" if kind == "MatMul" else "com.microsoft", f"value{len(nodes)}"
        nodes.append(onnx.helper.make_node(kind, [*map(name_of, inputs)], [output], domain=domain, **attributes))
        return output

    def project_and_normalize(x: str, linear: nn.Linear, skip: str, norm: nn.LayerNorm) -> str:
        product = node("MatMul", x, linear.weight.T)
        return node("SkipLayerNormalization", product, skip, norm.weight, norm.bias, linear.bias, epsilon=EPSILON)

    x = "embedded"
    for layer in module:
        stack = layer.query, layer.key, layer.value
        weight, bias = torch.cat([part.weight for part in stack]).T, torch.cat([part.bias for part in stack])
        x = project_and_normalize(node("Attention", x, weight, bias, num_heads=HEADS), layer.output, x, layer.norm1)
        wide = node("BiasGelu", node("MatMul", x, layer.feed.up.weight.T), layer.feed.up.bias)
        x = project_and_normalize(wide, layer.feed.down, x, layer.norm2)
    nodes[-1].output[0] = "encoded"
    first, last = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (1, TOKENS, WIDTH))
        for name in ("embedded", "encoded")
    )
    opsets = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid("com.microsoft", 1)]
    graph = onnx.helper.make_graph(nodes, "bert", [first], [last], weights)
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
