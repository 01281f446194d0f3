"""The types that ONNX Runtime writes for its DirectML provider."""
