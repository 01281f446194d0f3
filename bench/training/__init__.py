"""Times forward plus backward through autograd, beside stock PyTorch: `python -m bench.training`."""
