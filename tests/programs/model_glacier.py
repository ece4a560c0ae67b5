"""A mountain glacier in the shallow-ice approximation, under a noisy climate."""

import argparse
import logging
from contextlib import contextmanager
from time import perf_counter

import numpy as np
from case import Case
from scipy.ndimage import gaussian_filter

logger = logging.getLogger("glacier")


@contextmanager
def timed(label):
    start = perf_counter()
    try:
        yield
    finally:
        logger.info("%s took %.2f s", label, perf_counter() - start)


def average(a):
    return 0.25 * (a[1:, 1:] + a[:-1, 1:] + a[1:, :-1] + a[:-1, :-1])


class Glacier:
    RHO_G = 910 * 9.81

    def __init__(self, bed, options, seed=3):
        self.bed = gaussian_filter(bed, 1.0, mode="nearest")
        self.options = options
        self.H = np.zeros(bed.shape)
        self.year = 0.0
        self.rng = np.random.default_rng(seed)
        self.records = []
        self.observers = []

    def balance(self, anomaly):
        o = self.options
        b = o.gradient * (self.bed + self.H - o.snowline - anomaly)
        b[b > o.accumulation] = o.accumulation
        return b

    def flow(self):
        dx, S = self.options.dx, self.bed + self.H
        Sx = np.diff(S[1:] + S[:-1], axis=1) / (2 * dx)
        Sy = np.diff(S[:, 1:] + S[:, :-1], axis=0) / (2 * dx)
        D = 0.4 * self.options.softness * self.RHO_G**3 * average(self.H) ** 5 * (Sx**2 + Sy**2)
        qx = -0.5 * (D[1:] + D[:-1]) * np.diff(S[1:-1], axis=1) / dx
        qy = -0.5 * (D[:, 1:] + D[:, :-1]) * np.diff(S[:, 1:-1], axis=0) / dx
        divergence = (np.diff(qx, axis=1) + np.diff(qy, axis=0)) / dx
        return np.pad(-divergence, 1), dx**2 / (4.1 * max(D.max(), 1e-6))

    def run(self, years):
        for year in range(years):
            anomaly = self.rng.normal(0.0, 40.0)
            while self.year < year + 1 - 1e-12:
                rate, limit = self.flow()
                dt = min(limit, 0.5, year + 1 - self.year)
                self.H += dt * (rate + self.balance(anomaly))
                np.maximum(self.H, 0, out=self.H)
                self.H[[0, -1], :] = self.H[:, [0, -1]] = 0
                self.year += dt
            if year % 10 == 9:
                self.records.append({"year": year, "volume": self.volume, "H": self.H.copy()})
                for observer in self.observers:
                    observer(self)
        return self

    @property
    def volume(self):
        return self.H.sum() * self.options.dx**2 / 1e9


def misfit(bed, options):
    model = Glacier(bed, options)
    model.observers.append(lambda g: logger.info(f"year {g.year:.0f}: {g.volume:.3f} km3"))
    with timed("spin-up"):
        model.run(options.years)
    volumes = np.array([record["volume"] for record in model.records])
    covered = model.H > 1.0
    return np.sum((volumes - 0.5) ** 2) + 1e-3 * model.H[covered].mean()


def make_args(rng):
    y, x = np.mgrid[-1:1:14j, -1:1:16j]
    bed = 2000 + 1200 * np.exp(-2 * (x**2 + y**2)) + rng.normal(0, 30, x.shape)
    options = argparse.Namespace(
        dx=400.0, softness=1e-16, snowline=2750.0, gradient=0.007, accumulation=2.0, years=60
    )
    return bed, options


CASE = Case(misfit, make_args, outputs="return", wrt=(0, 1), step=1e-7)
