"""The operators that read, write or find values by their indices."""
