"""DistributedDataParallel and both forms of FSDP, on loopback. Run by torchrun, this file is one rank.

On the CPU there are two gloo ranks. A GPU runs one NCCL rank, since NCCL gives each rank a GPU of its own.
"""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy

from anydml.torch import convert
from tests.support.training import kernel_calls, use_kernels_at_any_size

ROOT = Path(__file__).parents[2]
SHARDED = (nn.GRU, nn.LSTM, nn.LSTMCell)


class Model(nn.Module):
    """Its BatchNorm is frozen, since in training each rank would have its own statistics."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        layers = nn.BatchNorm1d(3).eval(), nn.LeakyReLU(), nn.Upsample(scale_factor=2, mode="linear")
        self.first = nn.Sequential(*layers)
        self.gru = nn.GRU(12, 5, 2, batch_first=True, bidirectional=True)
        self.lstm = nn.LSTM(10, 3, batch_first=True)
        self.cell = nn.LSTMCell(3, 3)

    def forward(self, x):
        x = nn.functional.interpolate(self.first(x), 12)
        return self.cell(self.lstm(self.gru(x)[0])[0].mean(1))[0]


def with_fsdp(model, device):
    return FullyShardedDataParallel(model, auto_wrap_policy=ModuleWrapPolicy(SHARDED), device_id=torch.device(device))


def with_fully_shard(model, device):
    mesh = init_device_mesh(torch.device(device).type, (dist.get_world_size(),))
    for module in model.gru, model.lstm, model.cell, model:
        fully_shard(module, mesh=mesh)
    return model


WRAPPERS = {
    "ddp": lambda model, _: nn.parallel.DistributedDataParallel(model),
    "fsdp": with_fsdp,
    "fully_shard": with_fully_shard,
}


def train(model, rows, device="cpu"):
    optimizer = torch.optim.SGD(model.parameters(), lr=2)
    for batch in torch.randn(3, 6, 3, 4, generator=torch.Generator().manual_seed(1)).to(device):
        optimizer.zero_grad()
        (model(batch[rows]) - 0.3).square().mean().backward()
        optimizer.step()


def torchrun(script, *arguments, device="cpu"):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = ["--master-addr", "127.0.0.1", "--master-port", str(unused.getsockname()[1])]
    ranks = ["--nproc-per-node", "2" if device == "cpu" else "1"]
    command = [sys.executable, "-m", "torch.distributed.run", *ranks, *address, script, *arguments]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    environment["PYTHONPATH"] = os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
    if device == "cpu":
        environment["CUDA_VISIBLE_DEVICES"] = ""
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stderr[-4000:]
    return result.stdout


@pytest.mark.slow
def test_the_ranks_learn_what_one_stock_process_does(tmp_path, native_device):
    torchrun(__file__, tmp_path, native_device, device=native_device)
    train(single := Model(), slice(None))
    assert not torch.allclose(single.gru.weight_hh_l0, Model().gru.weight_hh_l0)
    for name in WRAPPERS:
        for rank in range(2 if native_device == "cpu" else 1):
            learnt = torch.load(tmp_path / f"{name}-{rank}.pt", map_location="cpu")
            torch.testing.assert_close(learnt, dict(single.state_dict()), rtol=0, atol=1e-6)


@pytest.mark.slow
def test_the_example():
    words = torchrun(ROOT / "examples" / "train_distributed.py").replace(",", "").split()
    assert float(words[3]) < 0.7 * float(words[1]) and words[-2:] == ["2", "processes"]


def run_one_rank(folder, device):
    use_kernels_at_any_size(pytest.MonkeyPatch())
    dist.init_process_group("gloo" if device == "cpu" else "nccl")
    device = "cpu" if device == "cpu" else "cuda:0"
    for name, wrap in WRAPPERS.items():
        model = wrap(convert(Model().to(device)), device)
        with kernel_calls() as calls:
            train(model, slice(dist.get_rank(), None, dist.get_world_size()), device)
        assert calls.count("recurrent_backward") == 9 and calls.count("interpolate_backward") == 6, calls
        state = get_model_state_dict(model, options=StateDictOptions(full_state_dict=True))
        torch.save(dict(state), Path(folder, f"{name}-{dist.get_rank()}.pt"))
    dist.barrier()
    os._exit(0)  # After FSDP, gloo's threads sometimes abort an ordinary exit, also with a stock model.


if __name__ == "__main__":
    run_one_rank(*sys.argv[1:])
