"""Seeds spread by a wide dispersal matrix, which each of a year's stages applies once."""

import numpy as np
import scipy.sparse
from case import Case

CELLS, REACH = 10_000, 50
OFFSETS = np.arange(-REACH, REACH + 1)
DISPERSAL = scipy.sparse.diags(
    np.exp(-0.1 * np.abs(OFFSETS)) / 20.0, OFFSETS, shape=(CELLS, CELLS), format="csr"
)


def spread(plants, vigour, years):
    for _ in range(years):
        pollen = DISPERSAL @ plants
        seeds = DISPERSAL @ (vigour * plants * pollen / (1.0 + pollen))
        shade = DISPERSAL @ plants**2
        plants += 0.1 * (seeds - plants * shade)


def make_args(rng):
    return rng.random(CELLS), rng.uniform(1.0, 2.0), 20


CASE = Case(spread, make_args, outputs="plants", wrt=("plants", "vigour"))
