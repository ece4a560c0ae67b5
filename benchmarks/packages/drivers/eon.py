"""An epidemic on a contact network by a pairwise model, from its transmission and recovery."""

import EoN
import networkx as nx
from case import Case

contacts = nx.barabasi_albert_graph(200, 3, seed=1)


def epidemic(transmission, recovery):
    _, _, infected, recovered = EoN.SIR_compact_pairwise_from_graph(
        contacts, transmission, recovery, rho=0.02, tmax=10, tcount=51
    )
    return infected, recovered


def make_args(rng):
    return rng.uniform(0.3, 0.5), rng.uniform(0.8, 1.2)


# The package integrates to a relative 1e-8, which a small step would magnify.
CASE = Case(epidemic, make_args, outputs="return", wrt=(0, 1), step=3e-3, rtol=1e-4)
