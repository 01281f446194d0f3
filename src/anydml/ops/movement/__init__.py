"""The operators that move, pad or generate values without calculating on them.

- slicing.py: slices, JOIN and SPLIT.
- rearranging.py: TILE, depth to space and back, and REVERSE_SUBSEQUENCES.
- padding.py: PADDING and PADDING1.
- generators.py: constants, sequences and diagonal matrices. random_generator.py: random bits.
- base.py: the base class, and the rules and views that these share with the indexing operators.
"""
