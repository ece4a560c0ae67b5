"""Staging: loops and branches that stay loops and branches in the IR.

    for _ in range(n):  # traced with a symbolic index, until the carries are stable
        u = u + dt * f(u)  # `u` gets a carry

Reading order: `branches`, `loops` and `loop_fixpoint`; `variables` (what a region changes);
`carry`, `carry_types` and `promotion` (what holds it); `aliases`, `array_identity` and `rotation`
(arrays that a carry copies); `iterables` and `generators` (what a loop runs over); `dynamic_index`,
`lookups` and `appends` (lists and dicts).
"""
