"""The kernel for recurrent layers of any size."""
