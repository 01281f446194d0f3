"""The operators that update a model's weights."""
