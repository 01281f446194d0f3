"""Trains the model of train_gru.py in several processes, each on its own batches.

torchrun --nproc-per-node 2 examples/train_distributed.py
"""

import os

import torch
import torch.distributed as dist
from train_gru import Model, batches, loss_of
from training import training_step

import anydml.torch

STEPS = 20

if __name__ == "__main__":
    has_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    device = f"cuda:{os.environ['LOCAL_RANK']}" if has_gpus else "cpu"
    dist.init_process_group("nccl" if has_gpus else "gloo")
    torch.manual_seed(dist.get_rank())
    model = torch.nn.parallel.DistributedDataParallel(anydml.torch.convert(Model()).to(device))
    step = training_step(model, loss_of)
    draw_batch = batches(device)
    losses = [step(*draw_batch()) for _ in range(STEPS)]
    if dist.get_rank() == 0:
        print(f"loss {losses[0]:.4g} to {losses[-1]:.4g}, in {dist.get_world_size()} processes")
    dist.destroy_process_group()
