"""The data that the recorder hands to the call layer. For `lambda x: model.scale * x`:

    recording.function  # the IR, with `x` and `model.scale` as its inputs
    recording.sources  # the route to `model.scale`, and a guard on its type
    recording.returned  # the template that makes an array of the result

Reading order: `recording`, `sources` (guards), `reconstruct` (templates), `journal` (effects).
"""
