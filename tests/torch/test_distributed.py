"""DistributedDataParallel with two gloo ranks on loopback. Run by torchrun, this file is one rank."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

import anydml.torch


def make_model():
    """The model's BatchNorm is frozen, since in training each rank would have its own statistics."""
    torch.manual_seed(0)
    layers = nn.BatchNorm1d(3).eval(), nn.LeakyReLU(), nn.Upsample(scale_factor=2, mode="linear")
    return nn.Sequential(*layers, nn.GRU(8, 5, 2, batch_first=True, bidirectional=True))


def train(model, rows):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for batch in torch.randn(3, 6, 3, 4, generator=torch.Generator().manual_seed(1)):
        optimizer.zero_grad()
        (model(batch[rows])[0] - 0.3).square().mean().backward()
        optimizer.step()


def torchrun(script, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = ["--master-addr", "127.0.0.1", "--master-port", str(unused.getsockname()[1])]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", *address, script, *arguments]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def test_two_ranks_learn_what_one_stock_process_does(tmp_path):
    torchrun(__file__, tmp_path)
    train(single := make_model(), slice(None))
    assert not torch.allclose(single[3].weight_hh_l0, make_model()[3].weight_hh_l0)
    for rank in 0, 1:
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), single.state_dict(), rtol=0, atol=1e-6)


def test_the_example():
    words = torchrun(Path(__file__).parents[2] / "examples" / "train_distributed.py").replace(",", "").split()
    assert float(words[3]) < 0.7 * float(words[1]) and words[-2:] == ["2", "processes"]


if __name__ == "__main__":
    dist.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(anydml.torch.convert(make_model()))
    train(model, slice(dist.get_rank(), None, 2))
    torch.save(model.module.state_dict(), Path(sys.argv[1], f"{dist.get_rank()}.pt"))
    dist.destroy_process_group()
