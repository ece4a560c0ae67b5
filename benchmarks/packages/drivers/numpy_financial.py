"""Net present value and rate of return of a mortgaged flat, from its rents and the interest."""

import numpy as np
import numpy_financial as npf
from case import Case


def investment(interest, rents, price):
    years, loan = np.arange(1, 21), 0.7 * price
    payment = npf.pmt(interest, 20, loan)
    relief = -0.25 * npf.ipmt(interest, years, 20, loan)
    flows = np.concatenate([[loan - price], rents + payment + relief])
    return npf.npv(0.06, flows) / price, npf.irr(flows), npf.mirr(flows, interest, 0.03)


def make_args(rng):
    return rng.uniform(0.03, 0.05), rng.uniform(22, 28, 20), rng.uniform(280, 320)


CASE = Case(investment, make_args, outputs="return", wrt=(0, 1, 2))
