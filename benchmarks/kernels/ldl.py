"""An LDL^T factorisation in place, by slices whose lengths change on every trip."""

import numpy as np
from case import Case


def ldl(factors, matrix):
    """Leaves L below the diagonal and D on it."""
    A = factors
    A[:] = np.tril(matrix)
    d = np.zeros(len(A))
    for i in range(len(A)):
        scaled = A[i, :i] * d[:i]
        d[i] = A[i, i] - A[i, :i] @ scaled
        A[i, i] = d[i]
        A[i + 1 :, i] = (A[i + 1 :, i] - A[i + 1 :, :i] @ scaled) / d[i]


def case(scale: int = 1) -> Case:
    n = round(300 * scale ** (1 / 3))

    def make_args(rng):
        root = rng.standard_normal((n, n))
        return np.zeros((n, n)), root @ root.T / n + np.eye(n)

    return Case(ldl, make_args, outputs="factors", wrt="matrix")


def jax_version(case):
    import jax
    import jax.numpy as jnp

    def pure(factors, matrix):
        # Shapes must be fixed, so each step updates a whole square. Updates of rank one save only
        # vectors, and the square shrinks in stages, so that little of the work is on zeros.
        n = len(matrix)

        def step(rest, i):
            row, after = rest[i], jnp.arange(len(rest)) > i
            column = jnp.where(after, row / row[i], 0)
            return rest - column[:, None] * row, column.at[i].set(row[i])

        rest, columns = matrix.T, []
        for done in range(0, n, stage := -(-n // 6)):
            rest, found = jax.lax.scan(step, rest, jnp.arange(min(stage, n - done)))
            rest = rest[stage:, stage:]
            columns.append(jnp.pad(found, ((0, 0), (done, 0))))
        return jnp.concatenate(columns).T

    return pure
