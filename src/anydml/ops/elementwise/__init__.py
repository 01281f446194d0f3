"""The operators whose result at each index is a formula of their inputs at that index.

- base.py: the base classes, with the shared rules and lowering.
- activations.py: the activations that can be fused into another operator. unfused.py has the others.
- arithmetic.py, mathematics.py and powers.py: functions of two tensors, functions of one, and powers.
- logic.py: comparisons, logical operators and bitwise operators.
- clipping.py: clips, thresholds and their gradients.
- converting.py: copies, casts and linear scaling.
"""
