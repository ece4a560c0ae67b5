"""Python's semantics, step by step."""
