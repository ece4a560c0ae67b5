"""The state of one run of the user's function.

    model.steps += 1  # `external` guards what is read, and logs the store for the call to commit

Reading order: `context` (which holds the rest), `wrapping` (external values become tracers),
`inputs`, `external` (side effects), `undo_log` (stores in staged regions), `staging`, `signals`,
`budget` and `stand_ins`.
"""
