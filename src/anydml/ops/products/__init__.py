"""Matrix products and convolutions, of floats and of quantised values."""
