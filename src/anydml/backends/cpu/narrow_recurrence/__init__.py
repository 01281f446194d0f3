"""Recurrent layers whose state fits in one vector, as in small streaming models."""
