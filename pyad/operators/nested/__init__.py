"""What rules and operators do when the function that is being recorded calls them.

>>> pyad.gradient(lambda t: pyad.gradient(lambda s: s**3, t), 2.0)
12.0

Reading order: `traced_values`, `nesting` (operators), `subroutines` (for the integrators),
`rule_calls` and `closures` (rules), `members` and `batching` (`vmap`).
"""
