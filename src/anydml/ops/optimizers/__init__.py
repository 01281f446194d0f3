"""The operators that update a model's weights. DirectML has only one, ADAM_OPTIMIZER, which is in adam.py."""
