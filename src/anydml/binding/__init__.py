"""The rules by which users' arrays are bound to tensors. Whatever passes them is safe to hand to native code."""
