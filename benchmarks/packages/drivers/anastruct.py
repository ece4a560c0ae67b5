"""Sway of a loaded three-storey frame, from its members' stiffnesses."""

from anastruct import SystemElements
from anastruct.fem.cython import celements, elements
from case import Case

import pyad


def sway(stiffness, wind):
    frame = SystemElements()
    for storey, (column, beam) in enumerate(stiffness):
        low, high = 3.0 * storey, 3.0 * storey + 3.0
        frame.add_element([[0, low], [0, high]], EA=1e6, EI=8e3 * column)
        frame.add_element([[5, low], [5, high]], EA=1e6, EI=8e3 * column)
        floor = frame.add_element([[0, high], [5, high]], EA=1e6, EI=5e3 * beam)
        frame.q_load(q=-10.0, element_id=floor)
    frame.add_support_fixed([frame.find_node_id([0, 0]), frame.find_node_id([5, 0])])
    top = frame.find_node_id([0, 9])
    frame.point_load(top, Fx=wind)
    frame.solve()
    moved = frame.get_node_displacements(top)
    return moved["ux"], moved["uy"]


def make_args(rng):
    return rng.uniform(0.7, 1.3, (3, 2)), rng.uniform(10, 20)


def way_out():
    pyad.substitute(celements, elements)


CASE = Case(sway, make_args, outputs="return", wrt=(0, 1), step=1e-4)
