"""Acoustic waves from one shot, recorded at a line of receivers: full-waveform inversion."""

import numpy as np
from case import Case

DT, DX = 2e-3, 10.0
SOURCE_ROW, SOURCE_COLUMN, RECEIVER_ROW = 96, 128, 32


def wave2d(y, velocity, wavelet):
    old, now, new = np.zeros_like(velocity), np.zeros_like(velocity), np.zeros_like(velocity)
    courant2 = (velocity[1:-1, 1:-1] * (DT / DX)) ** 2
    for t in range(len(wavelet)):
        laplacian = (
            now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2] - 4 * now[1:-1, 1:-1]
        )
        new[1:-1, 1:-1] = 2 * now[1:-1, 1:-1] - old[1:-1, 1:-1] + courant2 * laplacian
        new[SOURCE_ROW, SOURCE_COLUMN] += wavelet[t]
        y[t] = new[RECEIVER_ROW, 1:-1]
        old, now, new = now, new, old


def case(scale: int = 1) -> Case:
    n, steps = 256, 300 * scale

    def make_args(rng):
        velocity = np.linspace(2000, 3000, n)[:, None] + rng.uniform(-100, 100, (n, n))
        phase = (np.pi * 15 * (DT * np.arange(steps) - 0.08)) ** 2
        return np.zeros((steps, n - 2)), velocity, (1 - 2 * phase) * np.exp(-np.minimum(phase, 50))

    return Case(wave2d, make_args, outputs="y", wrt="velocity")


def jax_version(case):
    import jax

    def shift(u, axis, by):
        return jax.lax.pad(u, 0.0, [(by, -by, 0) if a == axis else (0, 0, 0) for a in range(2)])

    def pure(y, velocity, wavelet):
        courant2 = (velocity[1:-1, 1:-1] * (DT / DX)) ** 2

        def step(fields, amplitude):  # the fields leave out the walls, which stay zero
            old, now = fields
            around = shift(now, 0, 1) + shift(now, 0, -1) + shift(now, 1, 1) + shift(now, 1, -1)
            new = 2 * now - old + courant2 * (around - 4 * now)
            new = new.at[SOURCE_ROW - 1, SOURCE_COLUMN - 1].add(amplitude)
            return (now, new), new[RECEIVER_ROW - 1]

        rest = jax.numpy.zeros_like(courant2)
        return jax.lax.scan(step, (rest, rest), wavelet)[1]

    return pure


def c_version(case):
    from harness import build_adjoint

    y, velocity, _ = case.args(0)
    sizes = dict(NY=velocity.shape[0], NX=velocity.shape[1], STEPS=len(y))
    survey = dict(SOURCE_ROW=SOURCE_ROW, SOURCE_COLUMN=SOURCE_COLUMN, RECEIVER_ROW=RECEIVER_ROW)
    return build_adjoint(__file__, DT=DT, DX=DX, **sizes, **survey)
