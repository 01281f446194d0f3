"""Rewrites of primitives that serve more than one back end."""
