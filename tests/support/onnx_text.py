"""Models in ONNX's own text format, which reads better than nested nodes where there are branches and loops."""

import numpy as np
import onnx.parser

from tests.support.onnx_models import IR_VERSION, assert_close, peer, session


def parse(text, opset=21):
    """A graph, and then any functions, whose domain is `local`."""
    return onnx.parser.parse_model(f'<ir_version: {IR_VERSION}, opset_import: ["": {opset}, "local": 1]>\n{text}')


def agree_on(device, text, *calls, opset=21):
    """Runs one session on each call's inputs, given in order, beside ONNX Runtime. Returns the session."""
    proto = parse(text, opset) if isinstance(text, str) else text
    ours, theirs = session(device, proto), peer(proto)
    for call in calls:
        feeds = feeds_of(proto, call)
        assert_close(ours.run(None, feeds), theirs.run(None, feeds))
    return ours


def feeds_of(proto, values):
    """Arrays of the declared types."""
    types = [onnx.helper.tensor_dtype_to_np_dtype(entry.type.tensor_type.elem_type) for entry in proto.graph.input]
    return {entry.name: np.array(v, dtype) for entry, dtype, v in zip(proto.graph.input, types, values, strict=False)}


def stage_count(session):
    """How many stages the session has compiled and kept."""
    return len(session._runner.stages)


def record_count(session):
    """How often the session has recorded the planning of a stage."""
    return sum(entry.plan.replayer.record_count for entry in session._runner.families._entries.values())
