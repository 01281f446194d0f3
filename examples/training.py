"""Common code of the training examples: trains a stock and a converted model, and compares their losses and times."""

import argparse
import copy
import statistics
import time

import torch
from matplotlib.figure import Figure
from rich.progress import track

import anydml.torch


def parse_options(description, plot):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--steps", type=int, default=200, help="the number of training steps for each model (200)")
    parser.add_argument("--plot", metavar="FILE", default=plot, help=f"where to save the loss curves ({plot})")
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda needs a GPU, and PyTorch finds none")
    return options


def training_step(model, loss_of):
    """Returns a function that takes a batch, runs one optimiser step on it, and returns the loss."""
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)

    def step(inputs, targets):
        optimizer.zero_grad()
        loss = loss_of(model(inputs), targets)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def compare(model, loss_of, draw_batch, options):
    model = model.to(options.device)
    converted = anydml.torch.convert(copy.deepcopy(model))  # the only line that anydml needs
    axes = Figure(layout="constrained").subplots()
    for name, variant, line_style in [("PyTorch", model, "-"), ("anydml", converted, "--")]:
        torch.manual_seed(0)  # both see the same batches
        step = training_step(variant, loss_of)
        losses = []
        seconds = []
        for _ in track(range(options.steps), f"{name:8}", transient=True):
            batch = draw_batch()
            start = time.perf_counter()
            losses.append(step(*batch))
            seconds.append(time.perf_counter() - start)
        print(f"{name:8} loss {losses[0]:.4g} to {losses[-1]:.4g}, {1e3 * statistics.median(seconds):.1f} ms a step")
        axes.semilogy(losses, line_style, label=name)
    axes.set(xlabel="step", ylabel="loss")
    axes.legend()
    axes.figure.savefig(options.plot)
    print(f"The loss curves are in {options.plot}")
