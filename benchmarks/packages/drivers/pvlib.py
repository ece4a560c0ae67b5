"""A week's hourly DC power of a solar module, from its tilt, azimuth and diode parameters."""

import pandas as pd
import pvlib
from case import Case

times = pd.date_range("2021-06-01", periods=7 * 24, freq="h", tz="Etc/GMT+7")
site = pvlib.location.Location(35.05, -106.54, altitude=1600)
sun = site.get_solarposition(times)
sky = site.get_clearsky(times, model="simplified_solis")
day = sun["apparent_zenith"] < 80
sun, sky = sun[day], sky[day]


def power(tilt, azimuth, series_resistance, wind):
    plane = pvlib.irradiance.get_total_irradiance(
        tilt, azimuth, sun["apparent_zenith"], sun["azimuth"], sky["dni"], sky["ghi"], sky["dhi"]
    )
    cell = pvlib.temperature.faiman(plane["poa_global"], 25.0, wind)
    diode = pvlib.pvsystem.calcparams_desoto(
        plane["poa_global"], cell, 0.0045, 2.6, 5.1, 8e-10, 380.0, series_resistance
    )
    return pvlib.pvsystem.singlediode(*diode)["p_mp"].to_numpy()


def make_args(rng):
    return rng.uniform(25, 35), rng.uniform(170, 190), rng.uniform(0.9, 1.2), rng.uniform(1, 4)


CASE = Case(power, make_args, outputs="return", wrt=(0, 1, 2, 3))
