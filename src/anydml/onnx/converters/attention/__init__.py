"""Attention, its key-value caches and rotary embeddings."""
