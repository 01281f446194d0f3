"""Times whole networks beside ONNX Runtime and OpenVINO: `python -m bench.networks`.

Each network has a module of its own, with the PyTorch module and the same network written with anydml's graph
functions. Those modules import no peer but PyTorch:

    network = resnet.network(batch=32, dtype="float16")
    op = network.compile(dml.Device("cuda"))
    op(network.inputs)["logits"]  # close to network.expected()["logits"]
"""
