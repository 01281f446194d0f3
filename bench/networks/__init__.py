"""Whole networks. Each has a module with the PyTorch model, and the same network in anydml's graph functions.

Those modules import no peer but PyTorch:

    network = resnet.network(batch=32, dtype="float16")
    op = network.compile(dml.Device("cuda"))
    op(network.inputs)["logits"]  # close to network.expected()["logits"]
"""
