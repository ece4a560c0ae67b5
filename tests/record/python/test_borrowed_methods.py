"""Methods that the user's classes take from Python: mixins, and descriptors bound by hand."""

import collections
import copy
import functools
import operator
from collections.abc import MutableMapping, Sequence

import numpy as np
import pytest
from recording_checks import check, check_staged, unrolled_loops


class Options(MutableMapping):
    def __init__(self, **given):
        self.given = given

    def __getitem__(self, name):
        return self.given[name.lower()]

    def __setitem__(self, name, value):
        self.given[name.lower()] = value

    def __delitem__(self, name):
        del self.given[name.lower()]

    def __iter__(self):
        yield from self.given

    def __len__(self):
        return len(self.given)


class Lowered(collections.UserDict):
    def __setitem__(self, name, value):
        super().__setitem__(name.lower(), value)


@pytest.mark.parametrize("kind", [Options, Lowered])
def test_inherited_methods_of_a_mapping_are_followed(kind):
    def f(y, x, options):
        own = kind(c=1.0)
        own.update(options, D=x)
        for _ in range(40):
            y += 0.01 * np.sin(y) + own.get("d") * options.get("missing", 0.5)
        y *= sum(options.values()) + dict(own)["b"] + len(set(options.keys())) + ("a" in options)
        y += own.pop("d") * max(value for _, value in own.items())

    prep = check(f, kind(a=2.0, b=3.0), draws=2)
    assert prep.stats.recordings == 1 and "range(40)" not in "".join(unrolled_loops(prep))


def test_inherited_methods_of_a_sequence_are_followed():
    class Powers(Sequence):
        def __init__(self, base):
            self.base = base

        def __getitem__(self, k):
            return self.base ** range(3)[k]

        def __len__(self):
            return 3

    def f(y, x):
        y[:] = sum(Powers(x)) * next(reversed(Powers(x)))

    check_staged(f, draws=2)


class Slotted:
    __slots__ = ("level",)

    def put(self, value):
        self.level = value

    through = property(None, put)


class Plain:
    put, through = Slotted.put, Slotted.through


BIND_SETATTR = object.__setattr__.__get__
STORES = {
    "as attrs does": lambda tank, value: BIND_SETATTR(tank)("level", value),
    "function": lambda tank, value: Slotted.put.__get__(tank)(value),
    "property": lambda tank, value: Slotted.through.__set__(tank, value),
    "slot": lambda tank, value: vars(type(tank)).get("level", Plain.through).__set__(tank, value),
    "caller": lambda tank, value: operator.methodcaller("__setattr__", "level", value)(tank),
}


@pytest.mark.parametrize("kind", [Slotted, Plain])
@pytest.mark.parametrize("store", STORES.values(), ids=STORES)
@pytest.mark.parametrize("is_external", [False, True])
def test_store_through_a_descriptor_reaches_the_object(kind, store, is_external):
    outer = kind()

    def f(y, x):
        tank = outer if is_external else kind()
        store(tank, x[0])
        for _ in range(6):
            store(tank, np.sin(tank.level) + x[1])
        y[:] = tank.level

    check(f, draws=2)


def test_special_methods_that_are_other_descriptors():
    class Lattice:
        def __init__(self):
            self.rows = np.zeros(5)

        def __array__(self, dtype=None, copy=None):
            return np.array(self.rows, dtype=dtype, copy=copy)

        def apply(self, function, other):
            return function(self.rows, other)

        __setitem__ = property(lambda self: np.asarray(self).__setitem__)
        shape = property(lambda self: np.asarray(self).shape)
        __mul__ = functools.partialmethod(apply, operator.mul)

    def f(y, x):
        lattice = Lattice()
        lattice[:] = x
        y[:] = x.__add__(lattice) * (lattice * x) * np.shape(lattice)[0]

    check_staged(f, draws=2)


@functools.total_ordering
class Ranked:
    def __init__(self, rank, load):
        self.rank, self.load = rank, load

    def __lt__(self, other):
        return self.rank < other.rank

    def __repr__(self):
        return f"<{self.rank}>"


def test_methods_that_sorting_and_formatting_call():
    def f(y, x):
        low, high = Ranked(1, x), Ranked(2, x**2)
        assert "%s %r" % (low, high) + f"{[low]}" == "<1> <2>[<1>]"  # noqa: UP031
        y[:] = sorted([high, low])[0].load * max(low, high).load * (high >= low)

    check_staged(f, draws=2)


class OwnCopies:
    def __init__(self, level):
        self.level = level

    def __copy__(self):
        return OwnCopies(2 * self.level)

    def __deepcopy__(self, memo):
        return OwnCopies(3 * copy.deepcopy(self.level, memo))


class OwnState(Slotted):
    __slots__ = ()

    def __init__(self, level):
        self.level = level

    def __getstate__(self):
        return [self.level]

    def __setstate__(self, state):
        self.level = state[0] + 1


class Settings(dict):
    def __init__(self, level):
        self["level"] = level

    def __getattr__(self, name):
        if name in self:
            return self[name]
        raise AttributeError(name)


@pytest.mark.parametrize("kind", [OwnCopies, OwnState, Settings])
def test_copies_that_the_users_methods_make(kind):
    outer = kind(np.arange(5.0))

    def f(y, x):
        holder, shared = Plain(), np.sin(x)
        holder.parts, holder.itself, holder.shared = [kind(shared), (outer,)], holder, shared
        twin = copy.deepcopy(holder)
        assert twin.itself is twin is not holder
        twin.shared *= x
        y[:] = twin.parts[0].level * twin.parts[1][0].level + copy.copy(kind(shared)).level

    check_staged(f, draws=2)
