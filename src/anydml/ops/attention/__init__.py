"""Multi-head attention.

- operators.py: MULTIHEAD_ATTENTION and MULTIHEAD_ATTENTION1, with their rules.
- shapes.py: which tensor holds the queries, keys and values, and the sizes that each tensor must have.
- lowering.py: the loops that prepare the operands, and then the attention primitive.
"""
