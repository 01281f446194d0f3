"""The operators that move, pad or generate values without calculating on them."""
