"""The C interface: a header, and a small shared library that hosts this package. See docs/c.md."""
