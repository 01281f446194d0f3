"""Partial evaluation: folds what is known of a model, and converts the rest into graphs, one to a stage."""
