"""The machinery behind every operator: from a call's arguments to a program, and back.

Reading order:

- `selection`, `spec`, `default_outputs`: `outputs` and `wrt`, and all else that a prep holds fixed.
- `signature`, `trees`, `containers`: the structure of arguments and of derivatives.
- `variant`, `variant_cache`: one recording, and all those of a spec.
- `derivations`, `plans`, `programs`: what an operator makes of a variant; fitting and compiling it.
- `engine`, `workspace`, `turns`: finding a variant that holds; its memory; the lock for recording.
- `_fast`, `stores`, `complaints`: Python's side of a call, in Cython; the core has the rest.
- `matrices`, `sparsity`, `point`, `outcome`: calls of many sweeps, and sweeps after the call.
- `finite`, `derivative_warnings`: what is amiss in a result.
- `progress`, `explain`, `peers`: the progress bar, descriptions, and MPI.
- `wiring`, `statuses`: the pointers and the errors of a call from C.
- `recent`: what one-shot forms and unpickled preps reuse.
"""
