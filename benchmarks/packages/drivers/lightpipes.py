"""Intensity near the focus of a lens behind a phase mask, from the mask and the focal length."""

import LightPipes as lp
from case import Case


def image(mask, focal_length):
    beam = lp.Begin(8 * lp.mm, 633 * lp.nm, 64)
    beam = lp.GaussAperture(beam, 1.5 * lp.mm)
    beam = lp.CircAperture(beam, 3 * lp.mm)
    beam = lp.MultPhase(beam, mask)
    beam = lp.Lens(beam, focal_length)
    beam = lp.Forvard(beam, 1.0)
    beam = lp.Fresnel(beam, 0.8)
    return lp.Intensity(beam)


def make_args(rng):
    return 0.3 * rng.standard_normal((64, 64)), rng.uniform(2.5, 3.5)


CASE = Case(image, make_args, outputs="return", wrt=(0, 1))
