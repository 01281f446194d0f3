"""Writes Triton source. A value is the text of an expression, usually a name."""
