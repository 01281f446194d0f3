"""Runs one ONNX node in ONNX Runtime."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read as the library loads

import onnx.helper
import onnxruntime


def run_node(op_type, inputs, output_count=1, domain="", **attributes):
    """`inputs` are arrays in the node's order, with None for an absent one."""
    names = ["" if array is None else f"input{number}" for number, array in enumerate(inputs)]
    feeds = {name: array for name, array in zip(names, inputs, strict=True) if name}
    outputs = [f"output{number}" for number in range(output_count)]
    declared = [
        onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feeds.items()
    ]
    node = onnx.helper.make_node(op_type, names, outputs, domain=domain, **attributes)
    graph = onnx.helper.make_graph([node], op_type, declared, map(onnx.helper.make_empty_tensor_value_info, outputs))
    opsets = [onnx.helper.make_opsetid("", 20), onnx.helper.make_opsetid("com.microsoft", 1)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"]).run(None, feeds)
