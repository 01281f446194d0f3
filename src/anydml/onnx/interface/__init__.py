"""ONNX Runtime's Python interface, under the same names."""
