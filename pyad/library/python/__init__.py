"""Python's operators, builtins and `math`, on tracers."""
