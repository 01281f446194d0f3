"""The passes that rewrite a graph's descriptions. Those that rewrite primitives are in anydml.compiler."""
