"""What an integrand does at a limit or a break point, and whether that moves with its data."""

from typing import Any

import numpy as np

from pyad.polyfills import EPSILON, Floats, Truth

_OFFSETS = np.array([-3.0, -1.0, 1.0, 3.0])
# A kink shows only across the wide gap, and a jump that moves very slowly leaves only the narrow.
_WIDE, _NARROW = 1e-8, 32 * EPSILON
_SHIFTS = np.array([0.0, 1e-3, -1e-3])


class Edge:
    """Samples of `f`, a `Subroutine`, on both sides of `x`, as they are and with its data shifted.

    Attributes
    ----------
    is_jump
        Whether `f` jumps at `x`, by enough to add `tolerance` over the `width` beside it.
    stays
        Whether a jump, a kink or a singularity is still there after a shift.
    leaves
        Whether a shift takes all or part of a jump away.
    """

    def __init__(self, f: Any, x: float, width: float, tolerance: float, is_limit: Truth) -> None:
        scale = min(width, max(abs(x), 1.0))
        narrow = _NARROW * max(abs(x), scale)
        gaps = np.array([max(_WIDE * scale, 8 * narrow), narrow])
        samples = np.zeros((len(_OFFSETS), len(_SHIFTS), len(gaps)))
        for k in range(samples.size):
            offset, gap, shift = k % 4, k // 4 % 2, k // 8
            moved = _SHIFTS[shift] * np.ones(max(f.directions, 1))
            place = x + _OFFSETS[offset] * gaps[gap]
            samples[offset, shift, gap] = f.tentatively(place, np.zeros(1), offsets=moved)[0]
            if k == len(_OFFSETS) - 1 and is_limit and not _is_step(samples[:, 0, 0]):
                break
        before, across, after = samples[1:] - samples[:-1]
        jumps = across - (before + after) / 2
        noise = 1e-12 * np.abs(samples).max(0) + 0.2 * np.minimum(np.abs(before), np.abs(after))
        roughness = np.abs(jumps) + np.abs(after - before)
        roughness = np.where(roughness > noise, roughness, 0)
        gap = int(roughness[:, 1].any())
        wide, own = jumps[0]
        is_steady = abs(own - wide) < abs(wide) / 10  # which rounding errors are not
        self.is_jump = _is_step(samples[:, 0, 0]) & is_steady & (abs(own) * width > tolerance)
        self.stays = roughness[1:, gap].max() > 1e-3 * roughness[0, gap]
        change = abs(jumps[1:, 1].mean() - own)
        self.leaves = change > max(0.05 * np.abs(jumps[:, 1]).max(), tolerance / width)


def _is_step(samples: Floats) -> Truth:
    before, across, after = np.abs(samples[1:] - samples[:-1])
    return across > 10 * (before + after)
