"""The back ends. Each runs primitives, and none knows of operators."""
