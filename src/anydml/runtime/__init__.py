"""Devices, compiled operators, and the rules by which arrays are bound to them."""
