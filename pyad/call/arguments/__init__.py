"""The arguments of a call: which are selected, and their structure.

In `prepare_pullback(f, y, model, wrt="model.k")`, `selection` parses `wrt` into a path, and
`signature` notes the shapes and dtypes that later calls must have. Then read `containers` (copies
of pytrees), `stores` (writes to objects) and `argument_errors`.
"""
