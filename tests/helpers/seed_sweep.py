"""Runs a random check on a range of seeds, for the command line."""

import collections


def sweep_seeds(check, first, count):
    """Print each fault, and a count of what `check` gives. Return whether there was a fault."""
    counts = collections.Counter()
    for seed in range(first, first + count):
        try:
            counts[check(seed)] += 1
        except Exception as error:
            counts["faults"] += 1
            print(
                f"{seed}: {type(error).__name__}: {' '.join(str(error).split())[:260]}", flush=True
            )
    print(dict(counts))
    return counts["faults"] > 0
