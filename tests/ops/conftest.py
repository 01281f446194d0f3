import torch

torch.set_num_threads(1)  # the oracles' idle workers would spin against ours
