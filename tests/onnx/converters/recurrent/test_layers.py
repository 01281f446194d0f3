"""GRU, LSTM and RNN, against ONNX Runtime."""

import numpy as np
import pytest

import anydml as dml
from tests.support.onnx_models import agree, assert_close, explanation, model, node, peer, session

STEPS, BATCH, INPUTS, HIDDEN = 3, 4, 5, 6
LENGTHS = np.int32([3, 0, 1, 2])
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def layer(kind, absent="", **attributes):
    """A node with all its inputs but the absent ones, its feeds, its outputs and its weights."""
    rng, rows = np.random.default_rng(0), GATES[kind] * HIDDEN
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    state = directions, BATCH, HIDDEN
    shapes = {"x": (STEPS, BATCH, INPUTS), "w": (directions, rows, INPUTS), "r": (directions, rows, HIDDEN)}
    shapes |= {"b": (directions, 2 * rows), "lengths": (), "h": state}
    shapes |= {"c": state, "p": (directions, 3 * HIDDEN)} if kind == "LSTM" else {}
    arrays = {name: np.float32(rng.normal(0, 0.5, shape)) for name, shape in shapes.items()} | {"lengths": LENGTHS}
    inputs = " ".join("-" if name in absent.split() else name for name in arrays)
    feeds = {name: array for name, array in arrays.items() if name not in absent.split()}
    weights = {name: feeds.pop(name) for name in "wrbp" if name in feeds}
    outputs = "y y_h y_c" if kind == "LSTM" else "y y_h"
    return node(kind, inputs, outputs, hidden_size=HIDDEN, **attributes), feeds, outputs, weights


CASES = [
    ("GRU", {"direction": "bidirectional", "linear_before_reset": 1}),
    ("GRU", {"direction": "reverse", "absent": "b h"}),
    ("GRU", {"activations": ["HardSigmoid", "LeakyRelu"], "activation_alpha": [0.3, 0.1], "activation_beta": [0.4]}),
    ("GRU", {"activations": ["sigmoid", "ScaledTanh"], "activation_alpha": [0.7], "activation_beta": [1.5]}),
    ("GRU", {"clip": 0.5, "direction": "bidirectional"}),
    ("GRU", {"clip": 0.5, "linear_before_reset": 1, "absent": "b lengths h"}),
    ("LSTM", {"direction": "bidirectional"}),
    ("LSTM", {"clip": 0.5, "input_forget": 1, "absent": "h"}),
    ("LSTM", {"activations": ["HardSigmoid", "Elu", "Softsign"], "absent": "lengths p"}),
    ("RNN", {"direction": "bidirectional", "activations": ["Relu", "Tanh"]}),
    ("RNN", {"activations": ["Tanh", "Tanh"], "clip": 0.5, "direction": "reverse"}),
]


@pytest.mark.parametrize(("kind", "attributes"), CASES)
def test_layers(device, kind, attributes):
    agree(device, *layer(kind, **attributes), opset=7)


@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
def test_batch_first_is_the_transpose(device, kind):
    plain, feeds, outputs, weights = layer(kind, direction="bidirectional")
    y, *finals = peer(model([plain], feeds, outputs, weights)).run(None, feeds)
    feeds = {name: array.swapaxes(0, 1) if array.ndim == 3 else array for name, array in feeds.items()}
    proto = model([layer(kind, direction="bidirectional", layout=1)[0]], feeds, outputs, weights)
    expected = [y.transpose(2, 0, 1, 3), *(final.swapaxes(0, 1) for final in finals)]
    assert_close(session(device, proto).run(None, feeds), expected)


def test_known_lengths_and_weights_that_are_fed(device):
    gru, feeds, outputs, weights = layer("GRU", direction="reverse")
    lengths = {"lengths": feeds.pop("lengths")}
    agree(device, gru, feeds | weights, outputs, lengths)


def test_fed_lengths_beyond_the_steps_are_refused(device):
    gru, feeds, outputs, weights = layer("GRU", direction="bidirectional", linear_before_reset=1)
    proto = model([gru], feeds, outputs, weights)
    for length in 99, -1:
        with pytest.raises(dml.ValidationError, match="sequence_lens is out of range"):
            session(device, proto).run(None, feeds | {"lengths": np.int32([3, length, 1, 2])})


def test_no_steps_give_zeros(device):
    gru, feeds, outputs, weights = layer("GRU", absent="lengths")
    feeds["x"] = feeds["x"][:0]
    y, final = session(device, model([gru], feeds, outputs, weights)).run(None, feeds)
    assert y.shape == (0, 1, BATCH, HIDDEN)
    assert_close(final, np.zeros_like(feeds["h"]))


def test_a_gru_copies_nothing():
    gru, feeds, _, weights = layer("GRU", absent="lengths", linear_before_reset=1, direction="bidirectional")
    nodes = [gru, node("Transpose", "y", "t", perm=[0, 2, 1, 3]), node("Reshape", "t shape", "rows")]
    proto = model(nodes, feeds, "rows y_h", weights | {"shape": np.int64([0, 0, -1])})
    text = explanation(session(dml.Device("cpu"), proto), feeds)
    assert text.count("Recurrence") == 1
    assert "Elementwise" not in text and "Transposing" not in text


@pytest.mark.parametrize(
    ("attributes", "changes", "message"),
    [
        ({"direction": "up"}, {}, "direction is 'up'"),
        ({"activations": ["Tanh"]}, {}, "2 names"),
        ({"activations": ["Tanh", "Gelu"]}, {}, "activation is 'gelu'"),
        ({"clip": -1.0}, {}, "above 0"),
        ({}, {"lengths": np.int32([4, 1, 1, 1])}, "is 4; expected one from 0 to 3"),
        ({}, {"h": np.float32([[0]])}, r"initial_h has shape \(1, 1\)"),
    ],
)
def test_refusals(device, attributes, changes, message):
    gru, feeds, outputs, weights = layer("GRU", **attributes)
    x = {"x": feeds.pop("x")}
    with pytest.raises(dml.ValidationError, match=message):
        session(device, model([gru], x, outputs, weights | feeds | changes)).run(None, x)
