"""The types that ONNX Runtime saves for its DirectML provider give what its CPU provider does for the two nodes."""

import numpy as np
import onnx
import pytest

import anydml as dml
from tests.support.onnx_models import assert_close, model, node, peer, session

IMAGE = (2, 3, 4, 5)
CASES = {
    "Add": ([IMAGE, (5,)], {}, "LeakyRelu", {"alpha": 0.3}),
    "BatchNormalization": ([IMAGE, *[(3,)] * 4], {"epsilon": 5.0}, "Selu", {"alpha": 1.5, "gamma": 2.0}),
    "Conv": ([IMAGE, (4, 3, 2, 2), (4,)], {"strides": [2, 1]}, "HardSigmoid", {"alpha": 0.3, "beta": 0.4}),
    "ConvTranspose": ([IMAGE, (3, 2, 2, 2)], {"strides": [2, 2]}, "Tanh", {}),
    "Gemm": ([(3, 4), (5, 4), (5,)], {"transB": 1, "alpha": 0.5}, "Elu", {"alpha": 0.7}),
    "InstanceNormalization": ([IMAGE, (3,), (3,)], {}, "Softplus", {}),
    "MatMul": ([IMAGE, (5, 2)], {}, "Dropout", {"ratio": 0.5}),
    "MeanVarianceNormalization": ([IMAGE], {}, "Sigmoid", {}),
    "Sum": ([IMAGE, IMAGE], {}, "Relu", {}),
}


def fused_model(name, feeds, **attributes):
    proto = model([node(f"com.microsoft.dml.DmlFused{name}", " ".join(feeds), **attributes)], feeds)
    proto.opset_import.append(onnx.helper.make_opsetid("com.microsoft.dml", 1))
    return proto


@pytest.mark.parametrize("name", CASES)
def test_an_operator_with_its_activation(device, name):
    (shapes, attributes, activation, parameters), rng = CASES[name], np.random.default_rng(0)
    feeds = {f"x{number}": rng.standard_normal(shape, np.float32) for number, shape in enumerate(shapes)}
    apart = model(
        [node(name, " ".join(feeds), "z", **attributes), node(activation, "z", **parameters)], feeds, opset=11
    )
    fusion = {"activation": activation, "activation_domain": "", "activation_since_version": 6} | parameters
    fused = fused_model(name, feeds, **attributes, **{f"fused_{key}": value for key, value in fusion.items()})
    assert_close(session(device, fused).run(None, feeds), peer(apart).run(None, feeds))


def test_an_unknown_attribute_is_refused_when_the_model_is_opened(device):
    feeds = dict.fromkeys("ab", np.ones((2, 2), np.float32))
    with pytest.raises(dml.ValidationError, match="transA"):
        session(device, fused_model("MatMul", feeds, fused_activation="Relu", transA=1))


def test_a_model_saved_for_one_processor_is_refused_with_the_remedy(device):
    proto = model([node("com.microsoft.nchwc.ReorderInput", "x")], {"x": np.ones(IMAGE, np.float32)})
    with pytest.raises(dml.ValidationError, match="ORT_ENABLE_EXTENDED"):
        session(device, proto)
