"""Reads a model's file into plain data: bodies of nodes, declared types and weights."""
