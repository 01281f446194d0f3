"""Graphs of descriptions, the passes that work on whole operators, and their lowering to one program."""
