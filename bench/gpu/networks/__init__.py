"""Times ResNet-50 in float16 on the GPU beside PyTorch: `python -m bench.gpu.networks`."""
