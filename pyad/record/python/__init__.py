"""Python's semantics, carried out step by step so that each step is guarded or followed.

    model.w[k] * x  # `attributes.get`, `items.get`, then `operators.binary`

Reading order: `attributes`, `items`, `operators`, `mixed_numbers`, `contexts`, `patterns`; then
`functions` and `calls`, which hands each callable that it doesn't follow to `handlers`,
`library_calls`, `polyfill_calls`, `memoized` or `progress`.
"""
