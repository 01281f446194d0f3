"""Says what a photograph shows, with a trained ResNet-18 that is built as one graph.

    $ pip install pillow safetensors huggingface_hub
    $ python examples/classify.py IMAGE

The model is timm/resnet18.a1_in1k, by Ross Wightman (Apache-2.0). Its 47 MB are downloaded from Hugging Face on the
first run, with the names of ImageNet's classes from microsoft/resnet-50.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import anydml as dml

# The preprocessing that the model expects: a centre crop, resized, with each colour channel standardised.
SIZE = 224
CROP = 0.95
MEAN = np.float32([0.485, 0.456, 0.406])
DEVIATION = np.float32([0.229, 0.224, 0.225])


def load_weights():
    return load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))


def load_class_names():
    config = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_bytes())
    return {int(index): name for index, name in config["id2label"].items()}


def load_image(path):
    """Returns the preprocessed image as a batch of one, with the shape (1, 3, SIZE, SIZE)."""
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file).convert("RGB")
    side = CROP * min(image.size)
    left = (image.width - side) / 2
    top = (image.height - side) / 2
    image = image.resize((SIZE, SIZE), Image.Resampling.BICUBIC, box=(left, top, left + side, top + side))
    standardized = (np.asarray(image, np.float32) / 255 - MEAN) / DEVIATION
    return standardized.transpose(2, 0, 1)[None]


def resnet(x, weights):
    """Adds ResNet-18 to the graph of x, and returns the logits. The weights are arrays, so they become constants."""

    def layer(x, convolution, normalization, stride):
        filter = weights[f"{convolution}.weight"]
        statistics = (weights[f"{normalization}.{name}"] for name in ("running_mean", "running_var", "weight", "bias"))
        padding = filter.shape[-1] // 2
        with x.graph.label(convolution):
            x = dml.convolution(x, filter, strides=stride, start_padding=padding, end_padding=padding)
            return dml.batch_normalization(x, *statistics, axis=1)  # the compiler folds it into the filter

    def block(x, name, stride):
        y = dml.activation_relu(layer(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = layer(y, f"{name}.conv2", f"{name}.bn2", 1)
        shortcut = x if stride == 1 else layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return dml.activation_relu(y + shortcut)

    x = dml.activation_relu(layer(x, "conv1", "bn1", 2))
    x = dml.max_pooling(x, window_size=(3, 3), strides=2, start_padding=1, end_padding=1)
    for stage, stride in enumerate([1, 2, 2, 2], start=1):
        x = block(block(x, f"layer{stage}.0", stride), f"layer{stage}.1", 1)
    features = dml.average_pooling(x, window_size=x.shape[2:], include_padding=False).reinterpret(x.shape[:2])
    return dml.gemm(features, weights["fc.weight"], weights["fc.bias"], trans_b="transpose")


def compile_model(device, weights):
    graph = dml.Graph()
    logits = resnet(graph.input("image", dml.TensorDesc("float32", (1, 3, SIZE, SIZE))), weights)
    return device.compile(graph, outputs={"logits": logits, "probabilities": dml.activation_softmax(logits)})


def main():
    parser = argparse.ArgumentParser(description="Prints the five likeliest of ImageNet's classes for a photograph.")
    parser.add_argument("image", metavar="IMAGE")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or reference")
    arguments = parser.parse_args()
    try:
        image = load_image(arguments.image)
        device = dml.Device(arguments.device)
        weights = load_weights()
        names = load_class_names()
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        sys.exit(f"Cannot classify {arguments.image!r}: {error}")
    probabilities = compile_model(device, weights)(image=image)["probabilities"][0]
    for index in np.argsort(-probabilities)[:5]:
        print(f"{probabilities[index]:6.1%}  {names[index]}")


if __name__ == "__main__":
    main()
