"""The sound field of a ring of loudspeakers, from the virtual source's position and frequency."""

import numpy as np
import sfs
from case import Case

import pyad

array = sfs.array.circular(32, 1.5)
grid = sfs.util.xyz_grid([-1, 1], [-1, 1], 0, spacing=0.05)


def field(position, frequency):
    omega = 2 * np.pi * frequency
    driving, selection, source = sfs.fd.wfs.point_25d(omega, array.x, array.n, position)
    window = sfs.tapering.tukey(selection, alpha=0.3)
    return sfs.fd.synthesize(driving, window, array, source, grid=grid)


def make_args(rng):
    return np.array([-2.0, 1.5, 0.0]) + rng.uniform(-0.05, 0.05, 3), rng.uniform(400, 600)


def plain_components(components):
    return np.fromiter(components, object, len(components))


def way_out():
    """The package's grids are arrays of objects, of its own subclass."""
    global grid
    grid = tuple(grid)
    pyad.substitute(sfs.util.XyzComponents, plain_components)


CASE = Case(field, make_args, outputs="return", wrt=(0, 1))
