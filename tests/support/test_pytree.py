"""Which values are containers, and what survives taking one apart and putting it together."""

import collections
import dataclasses

import pytest

from pyad.support.pytree import children, leaves, map_leaves, map_with_paths, nodes, rebuild, spell

Pair = collections.namedtuple("Pair", "a b")


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    a: object


class Row(list):
    def __setitem__(self, key, value):
        raise AssertionError("the user's code must not run")


@pytest.mark.parametrize(
    "value", [(1, 2), [1], {"a": 1}, Pair(1, 2), Frozen(1), Row([1]), collections.OrderedDict(a=1)]
)
def test_a_container_is_rebuilt_from_its_children(value):
    made = rebuild(value, children(value, objects=True))
    assert made == value and type(made) is type(value)


def test_objects_count_only_when_asked_for():
    assert children(Frozen(1)) is None
    assert children(Frozen(1), objects=True) == [("a", 1)]
    assert children(slice(1), objects=True) is None


def test_map_leaves_goes_through_named_tuples_and_slices():
    value = {"k": [Pair(1, slice(2, 3, 4))]}
    assert map_leaves(value, lambda x: -x) == {"k": [Pair(-1, slice(-2, -3, -4))]}


def test_a_subclass_is_a_leaf_but_is_searched():
    row, table = Row([1]), collections.OrderedDict(a=collections.deque([2]))
    assert leaves([row, table]) == [1, row, table]
    assert [x for x in nodes([row, table]) if type(x) is int] == [1, 2]


def test_a_reference_to_a_parent_is_a_leaf():
    value = [Frozen({"k": 1})]
    value.append(value)
    assert map_with_paths(value, lambda path, _: spell("x", path)) == [
        Frozen({"k": "x[0].a['k']"}),
        "x[1]",
    ]
