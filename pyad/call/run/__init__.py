"""Finding the variant that holds, and running it.

    value, cotangent = Engine(spec).call(DERIVATIVE, args, seed, None, None)

Reading order: `engine`, `workspace` (arenas and buffers), `matrices` (many sweeps in a call),
`saved_forward` (sweeps after it), `peers` (other processes), `engine_cache`, `explain`.
"""
