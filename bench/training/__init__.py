"""Forward plus backward through autograd, beside stock PyTorch."""
