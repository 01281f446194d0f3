"""Models that PyTorch exports give ONNX Runtime's results: as they are, in float16, and after its optimisers."""

import contextlib
import functools
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.onnx_model import OnnxModel
from onnxruntime.transformers.optimizer import optimize_by_fusion

import anydml as dml
from tests.support import small_networks as networks
from tests.support.onnx_models import assert_close, peer, session
from tests.support.onnx_text import record_count

CACHES = [f"{kind}_{layer}" for layer in range(networks.LAYERS) for kind in ("keys", "values")]
STEPS = 12
# float16 keeps 11 bits, and ONNX Runtime's CPU provider works in float32 from the inputs to the outputs.
HALF_TOLERANCE = 8 * 2.0**-11


@pytest.fixture(scope="module")
def device(request):
    return dml.Device("cuda" if "cuda" in request.config.option.device else "cpu")


def feeds_of(name, batch, length):
    rng = np.random.default_rng(length)
    tokens = rng.integers(0, networks.WORDS, (batch, length))
    if name == "cnn":
        return {"image": rng.standard_normal((batch, 3, 4 * length, 4 * length), np.float32)}
    if name == "encoder":
        mask = np.arange(length) < length - 2 * np.arange(batch)[:, None]
        return {"tokens": tokens, "segments": tokens % 2, "mask": mask.astype(np.int64)}
    return {"tokens": tokens} | {
        cache: np.zeros((batch, networks.HEADS, 0, networks.HEAD_SIZE), "f") for cache in CACHES
    }


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @functools.cache
    def export(name):
        torch.manual_seed(0)
        network = {"cnn": networks.ResidualNetwork, "encoder": networks.Encoder, "decoder": networks.Decoder}[name]()
        for parameter in network.parameters():  # so that no bias is 0, and no scale 1
            parameter.data += 0.1 * torch.randn_like(parameter)
        feeds, path = feeds_of(name, 2, 4), tmp_path_factory.mktemp(name) / "model.onnx"
        axes = {key: {0: "batch", 1: "length"} for key in feeds} | {"image": {0: "batch", 2: "height", 3: "width"}}
        axes |= {cache: {0: "batch", 2: "past"} for cache in CACHES}
        with warnings.catch_warnings(action="ignore"):  # The newer exporter would need onnxscript.
            arguments = tuple(map(torch.from_numpy, feeds.values()))
            torch.onnx.export(
                network.eval(), arguments, path, dynamo=False, opset_version=17, input_names=[*feeds], dynamic_axes=axes
            )
        return path

    return export


def extended(proto):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = "extended.onnx"
    onnxruntime.InferenceSession(proto.SerializeToString(), options, ["CPUExecutionProvider"])
    return onnx.load(options.optimized_model_filepath)


def transformers(proto):
    return optimize_by_fusion(proto, "bert", networks.HEADS, networks.WIDTH).model


def float16(proto):
    converter = OnnxModel(proto)
    converter.convert_float_to_float16(keep_io_types=False)
    converter.topological_sort()
    return converter.model


def int8(proto):
    proto.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))  # which the quantiser needs
    quantize_dynamic(proto, "int8.onnx", extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})
    return onnx.load("int8.onnx")


def prepared(path, tools, fused_types):
    proto = onnx.load(path)
    with contextlib.chdir(path.parent):  # ONNX Runtime's tools leave files in the current folder.
        for tool in tools:
            proto = tool(proto)
    assert set(fused_types.split()) <= {node.op_type for node in proto.graph.node}
    return proto


def in_type(feeds, tools):
    dtype = np.float16 if float16 in tools else np.float32
    return {name: array.astype(dtype) if array.dtype.kind == "f" else array for name, array in feeds.items()}


def label(value):
    return " ".join(tool.__name__ for tool in value) or "plain" if isinstance(value, list) else None


@pytest.mark.parametrize(
    ("name", "tools", "fused_types"),
    [
        ("cnn", [], ""),
        ("cnn", [float16], ""),
        ("cnn", [extended], "FusedConv FusedGemm QuickGelu"),
        ("cnn", [extended, float16], "FusedConv FusedGemm QuickGelu"),
        ("encoder", [], ""),
        ("encoder", [float16], ""),
        ("encoder", [extended], "BiasGelu FusedMatMul"),
        ("encoder", [transformers], "Attention BiasGelu EmbedLayerNormalization SkipLayerNormalization"),
        ("encoder", [transformers, float16], "Attention EmbedLayerNormalization SkipLayerNormalization"),
    ],
    ids=label,
)
def test_a_network_agrees_with_onnx_runtime(device, exported, name, tools, fused_types):
    proto, feeds = prepared(exported(name), tools, fused_types), in_type(feeds_of(name, 3, 7), tools)
    # ONNX Runtime's CPU provider lacks float16 kernels for some fused types, so it runs the float32 model.
    expected = peer(exported(name)).run(None, feeds_of(name, 3, 7))
    actual = session(device, proto).run(None, feeds)
    if float16 in tools:
        assert_close(actual, [array.astype(np.float16) for array in expected], HALF_TOLERANCE)
    else:
        assert_close(actual, expected)
    if extended not in tools or float16 not in tools:
        assert_close(actual, peer(proto).run(None, feeds), HALF_TOLERANCE if float16 in tools else 1e-5)


def test_a_quantised_encoder_is_as_near_to_the_original_as_in_onnx_runtime(device, exported):
    """A value near a half may round to either byte, so the two need not agree more closely."""
    proto = prepared(exported("encoder"), [transformers, int8], "QAttention QEmbedLayerNormalization")
    feeds = feeds_of("encoder", 3, 7)
    sessions = session(device, proto), peer(proto), peer(exported("encoder"))
    ours, theirs, original = (each.run(None, feeds)[0] for each in sessions)
    assert np.linalg.norm(ours - original) <= 1.1 * np.linalg.norm(theirs - original)


@pytest.mark.parametrize(
    ("tools", "fused_types"),
    [([], ""), ([float16], ""), ([extended], "FusedMatMul"), ([transformers], "FastGelu SkipLayerNormalization")],
    ids=label,
)
def test_a_decoder_generates_from_an_empty_cache(device, exported, tools, fused_types):
    """Each runtime keeps its own cache. In float16 a near tie may go either way, so both get the peer's tokens."""
    proto = prepared(exported("decoder"), tools, fused_types)
    ours, theirs = session(device, proto), peer(proto)
    our_feeds = their_feeds = in_type(feeds_of("decoder", 2, 3), tools)
    for _ in range(STEPS):
        actual, expected = ours.run(None, our_feeds), theirs.run(None, their_feeds)
        assert_close(actual, expected, HALF_TOLERANCE if float16 in tools else 1e-5)
        tokens = expected[0][:, -1:].argmax(-1)
        our_feeds, their_feeds = (
            {"tokens": tokens, **dict(zip(CACHES, outputs[1:], strict=True))} for outputs in (actual, expected)
        )
    assert actual[1].shape[2] == 2 + STEPS
    assert record_count(ours) <= 2  # for the prompt, and for all the steps
