"""Step response of a PID loop around a second-order plant, from its gains and the damping."""

import control as ct
import numpy as np
from case import Case

times = np.linspace(0, 10, 201)


def response(gains, damping):
    plant = ct.tf([1.0], [1.0, 2 * damping, 1.0])
    controller = ct.tf([gains[2], gains[0], gains[1]], [0.05, 1.0, 0.0])
    loop = ct.feedback(controller * plant, 1)
    return np.asarray(ct.step_response(loop, times).outputs)


def make_args(rng):
    return rng.uniform(0.8, 1.2, 3) * [3.0, 1.0, 0.5], rng.uniform(0.3, 0.6)


CASE = Case(response, make_args, outputs="return", wrt=(0, 1))
