"""A year's river flow from two reservoirs stepped by implicit Euler, from their parameters."""

from case import Case
from superflexpy.framework.unit import Unit
from superflexpy.implementation.elements.hbv import PowerReservoir, UnsaturatedReservoir
from superflexpy.implementation.numerical_approximators.implicit_euler import ImplicitEulerPython
from superflexpy.implementation.root_finders.pegasus import PegasusPython

scheme = ImplicitEulerPython(root_finder=PegasusPython(tol_F=1e-12, tol_x=1e-12, iter_max=50))
soil = UnsaturatedReservoir(
    {"Smax": 50.0, "Ce": 1.0, "m": 0.01, "beta": 2.0}, {"S0": 25.0}, scheme, id="soil"
)
fast = PowerReservoir({"k": 0.1, "alpha": 1.0}, {"S0": 10.0}, scheme, id="fast")
model = Unit([[soil], [fast]], id="m")
model.set_timestep(1.0)


def flow(p, rain, evaporation):
    model.set_parameters({"m_soil_Smax": 50 * p[0], "m_soil_beta": 2 * p[1]})
    model.set_parameters({"m_fast_k": 0.1 * p[2], "m_fast_alpha": 1.3 * p[3]})
    model.reset_states()
    model.set_input([rain, evaporation])
    return model.get_output()[0]


def make_args(rng):
    rain = rng.exponential(8.0, 365) * (rng.random(365) < 0.4)
    return rng.uniform(0.9, 1.1, 4), rain, rng.uniform(1, 3, 365)


CASE = Case(flow, make_args, outputs="return", wrt=0)
