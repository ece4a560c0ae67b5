"""Many views of one array, for the tests of overlap."""

import numpy as np

SHAPE = (12, 8, 12)

# Each gives the indices of views of one shape that share no element.
PARTITIONS = {
    "slabs": [np.s_[i] for i in range(12)],
    "fibres": [np.s_[:, j, k] for j in range(8) for k in range(12)],
    "planes": [np.s_[:, :, k] for k in range(12)],
    "reversed": [np.s_[::-1, j, ::-1] for j in range(8)],
    "tiles": [
        np.s_[i : i + 4, j : j + 2, k : k + 3]
        for i in range(0, 12, 4)
        for j in range(0, 8, 2)
        for k in range(0, 12, 3)
    ],
    "combs": [np.s_[i::3, j::2, k::4] for i in range(3) for j in range(2) for k in range(4)],
}


def shifted_views(indices, rng):
    """Those views, shuffled, of an array at a random offset. The last has an offset of its own."""
    size = np.prod(SHAPE)
    memory, start = np.zeros(3 * size), rng.integers(size // 2, size)
    indices = [indices[k] for k in rng.permutation(len(indices))]
    # Leaving some out makes room, so that a shifted view may overlap nothing.
    *staying, moving = indices[: rng.integers(6, len(indices) + 1)]
    shift = rng.choice([0, 1, -1, 3, 12, -12, 96, rng.integers(-size // 2, size)])
    here, there = (memory[at : at + size].reshape(SHAPE) for at in (start, start + shift))
    return [*(here[index] for index in staying), there[moving]]


def last_overlaps(views):
    return any(np.shares_memory(view, views[-1]) for view in views[:-1])
