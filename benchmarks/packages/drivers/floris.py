"""Power of a six-turbine wind farm with Gaussian wakes, from the turbines' yaw angles."""

from case import Case
from floris import FlorisModel

farm = FlorisModel("defaults")
farm.set(
    layout_x=[0.0, 630.0, 1260.0, 0.0, 630.0, 1260.0],
    layout_y=[0.0, 20.0, -30.0, 500.0, 540.0, 480.0],
    wind_directions=[265.0, 270.0, 275.0],
    wind_speeds=[8.2, 8.2, 9.3],
    turbulence_intensities=[0.06, 0.06, 0.08],
)


def megawatts(yaw):
    farm.set(yaw_angles=yaw)
    farm.run()
    return farm.get_turbine_powers() / 1e6


def make_args(rng):
    return (rng.uniform(5, 20, (3, 6)),)


CASE = Case(megawatts, make_args, outputs="return", wrt=0)
