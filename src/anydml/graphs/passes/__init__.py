"""The passes that rewrite a graph's descriptions. The passes that rewrite primitives are in anydml.compiler."""
