"""Heat flow on a mesh of linear triangles: sparse assembly, then a sparse product for each step."""

from functools import partial

import numpy as np
import scipy.sparse
from case import Case


def conduct(u, u0, conductivity, points, *, triangles, steps):
    n = len(points)
    corners = points[triangles]
    edges = corners[:, [2, 0, 1]] - corners[:, [1, 2, 0]]
    area = 0.5 * (edges[:, 0, 0] * edges[:, 1, 1] - edges[:, 0, 1] * edges[:, 1, 0])
    local = np.einsum("eik,ejk->eij", edges, edges) * (conductivity / (4 * area))[:, None, None]
    rows, columns = np.repeat(triangles, 3, axis=1).ravel(), np.tile(triangles, 3).ravel()
    stiffness = scipy.sparse.coo_array((local.ravel(), (rows, columns)), shape=(n, n)).tocsr()
    mass = np.bincount(triangles.ravel(), np.repeat(area / 3, 3), minlength=n)
    u[:] = u0
    for _ in range(steps):
        u -= 0.05 * (stiffness @ u) / mass


def mesh(side):
    """The points of a square grid, and two triangles for each of its cells."""
    cells = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    triangles = (cells + [0, side, side + 1, 0, side + 1, 1]).reshape(-1, 3)
    return np.indices((side, side), float).reshape(2, -1).T, triangles


def case(scale: int = 1) -> Case:
    grid, triangles = mesh(128)

    def make_args(rng):
        points = np.ascontiguousarray(grid + rng.uniform(-0.15, 0.15, grid.shape))
        conductivity = rng.uniform(0.5, 1.5, len(triangles))
        return np.zeros(len(grid)), rng.random(len(grid)), conductivity, points

    f = partial(conduct, triangles=triangles, steps=50 * scale)
    return Case(f, make_args, outputs="u", wrt=("u0", "conductivity", "points"), step=1e-6)


def jax_version(case):
    import jax
    import jax.numpy as jnp

    # Rows padded to one length make the product a gather, which is quicker than BCOO's scatter.
    triangles, n = case.f.keywords["triangles"], len(case.args(0)[0])
    keys = (triangles[:, :, None] * n + triangles[:, None, :]).ravel()
    places, entry = np.unique(keys, return_inverse=True)
    rows = places // n
    slots = np.arange(len(rows)) - np.searchsorted(rows, rows)
    neighbours = np.tile(np.arange(n, dtype=np.int32), (slots.max() + 1, 1))
    neighbours[slots, rows] = places % n
    targets = (slots * n + rows)[entry].astype(np.int32)

    def pure(u, u0, conductivity, points):
        corners = points[triangles]
        edges = corners[:, np.array([2, 0, 1])] - corners[:, np.array([1, 2, 0])]
        area = 0.5 * (edges[:, 0, 0] * edges[:, 1, 1] - edges[:, 0, 1] * edges[:, 1, 0])
        products = sum(edges[:, :, None, k] * edges[:, None, :, k] for k in range(2))
        local = products * (conductivity / (4 * area))[:, None, None]
        stiffness = jax.ops.segment_sum(local.ravel(), targets, neighbours.size).reshape(-1, n)
        mass = jax.ops.segment_sum(jnp.repeat(area / 3, 3), triangles.ravel(), n)

        @partial(jax.checkpoint, prevent_cse=False)
        def step(u, _):
            nearby = u.at[neighbours].get(mode="promise_in_bounds")
            return u - 0.05 * sum(stiffness * nearby) / mass, None

        return jax.lax.scan(step, u0, length=case.f.keywords["steps"])[0]

    return pure
