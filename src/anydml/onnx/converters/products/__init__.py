"""Matrix products, Einsum and the determinant."""
