"""State that Python keeps outside any variable. Each case gives a reader of it, and a change."""

import abc
import collections
import contextvars
import enum
import functools
import inspect
import numbers
import operator
import sys
import threading
import types
import typing
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

import pyad

CASES = []


def case(function):
    CASES.append(function)
    return function


def material():
    class Material(enum.Enum):
        STEEL = 7.8
        OAK = 0.7

        def __init__(self, density):
            self.density = density

        @property
        def weight(self):
            return 9.8 * self.density

    return Material, partial(setattr, Material.STEEL, "density", 8.0)


def settings():
    class Base:
        gain = 1.0

    class Settings(Base):
        rate = 2.0

    return Settings, partial(setattr, Settings, "rate", 3.0)


@case
def attribute_of_an_enum_member():
    kind, change = material()
    return lambda: kind.STEEL.density, change


@case
def property_of_each_enum_member():
    kind, change = material()
    return lambda: sum(member.weight for member in kind), change


@case
def enum_member_by_value_and_name():
    kind, change = material()
    return lambda: kind(7.8).density * kind["STEEL"].density, change


@case
def enum_member_under_attrgetter():
    kind, change = material()
    return lambda: operator.attrgetter("density")(kind.STEEL), change


@case
def enum_members_that_c_code_compares():
    kind, _ = material()
    kind.__lt__ = lambda a, b: a.density < b.density
    return lambda: min(kind).value, partial(setattr, kind.OAK, "density", 9.0)


@case
def new_attribute_of_an_enum_member():
    kind, _ = material()
    return lambda: getattr(kind.OAK, "price", 1), partial(setattr, kind.OAK, "price", 2)


@case
def enum_that_looks_up_missing_values():
    default = {"name": "LOW"}

    class Level(enum.IntEnum):
        LOW, HIGH = 1, 2

        @classmethod
        def _missing_(cls, value):
            return cls[default["name"]]

    return lambda: Level(7).value, partial(default.update, name="HIGH")


@case
def dotted_name_in_a_pattern():
    names = types.SimpleNamespace(squared="a")

    def read():
        match "a":
            case names.squared:
                return 2
        return 1

    return read, partial(setattr, names, "squared", "b")


@case
def class_and_key_in_a_pattern():
    names = types.SimpleNamespace(kind=int, key="a")

    def read():
        match {"a": 1}:
            case {names.key: names.kind()}:
                return 2
        return 1

    return read, partial(setattr, names, "kind", str)


@case
def overload_of_singledispatch():
    energy = functools.singledispatch(lambda kind: 1)
    return lambda: energy(1), lambda: energy.register(int, lambda kind: 2)


@case
def overload_asked_for_by_dispatch():
    energy = functools.singledispatch(lambda kind: 1)
    return lambda: energy.dispatch(int)(1), lambda: energy.register(int, lambda kind: 2)


@case
def registry_of_singledispatch():
    energy = functools.singledispatch(lambda kind: 1)
    return lambda: len(energy.registry), lambda: energy.register(int, lambda kind: 2)


@case
def overload_of_singledispatchmethod():
    class Model:
        @functools.singledispatchmethod
        def energy(self, kind):
            return 1

    model = Model()
    return lambda: model.energy(1.5), lambda: Model.energy.register(float, lambda self, kind: 2)


@case
def virtual_subclass():
    marker, (kind, _) = abc.ABCMeta("Marker", (), {}), settings()
    thing = kind()
    return lambda: 1 + isinstance(thing, int | marker), partial(marker.register, kind)


@case
def virtual_subclass_of_a_standard_class():
    kind, _ = settings()
    return lambda: 1 + issubclass(kind, numbers.Real), partial(numbers.Real.register, kind)


@case
def builtin_as_a_virtual_subclass():
    marker = abc.ABCMeta("Marker", (), {})
    return lambda: 1 + isinstance(1.5, (marker,)), partial(marker.register, float)


@case
def instancecheck_of_a_metaclass():
    limit = [1]

    class Meta(type):
        def __instancecheck__(cls, value):
            return value > limit[0]

    large = Meta("Large", (), {})
    return lambda: 1 + isinstance(2, large), partial(limit.insert, 0, 5)


@case
def protocol_with_data():
    @typing.runtime_checkable
    class Charged(typing.Protocol):
        charge: float

    thing = types.SimpleNamespace()
    return lambda: 1 + isinstance(thing, Charged), partial(setattr, thing, "charge", 1.0)


@case
def subclasses():
    force = type("Force", (), {})
    kept = [type("Gravity", (force,), {"k": 1.0})]
    return (
        lambda: sum(kind.k for kind in force.__subclasses__()),
        lambda: kept.append(type("Drag", (force,), {"k": 2.0})),
    )


@case
def subclasses_by_the_unbound_method():
    force, kept = type("Force", (), {}), []
    return (
        lambda: 1 + len(type.__subclasses__(force)),
        lambda: kept.append(type("Drag", (force,), {})),
    )


@case
def item_of_a_class_dict():
    kind, change = settings()
    return lambda: kind.__dict__["rate"], change


@case
def new_item_of_a_class_dict():
    kind, _ = settings()
    return (
        lambda: sum(v for k, v in vars(kind).items() if not k.startswith("_")),
        partial(setattr, kind, "other", 1.0),
    )


@case
def names_of_a_class():
    kind, _ = settings()
    return lambda: len(dir(kind)), partial(setattr, kind.__base__, "other", 1.0)


@case
def names_of_an_object():
    thing = settings()[0]()
    return lambda: len(dir(thing)), partial(setattr, thing, "other", 1.0)


@case
def class_under_attrgetter():
    kind, change = settings()
    return lambda: operator.attrgetter("rate")(kind), change


@case
def class_attribute_of_an_object_under_attrgetter():
    kind, change = settings()
    thing = kind()
    return lambda: sum(map(operator.attrgetter("rate"), [thing])), change


@case
def members_by_inspect():
    kind, change = settings()
    return lambda: dict(inspect.getmembers(kind))["rate"], change


@case
def class_in_a_format_string():
    kind, change = settings()
    return lambda: float("{0.rate}".format(kind)), change  # noqa: UP030, UP032


def rebased(read):
    kind, _ = settings()
    other = type("Other", kind.__bases__, {})
    return partial(read, kind, other), partial(setattr, kind, "__bases__", (other,))


@case
def order_of_resolution():
    return rebased(lambda kind, _: len(kind.__mro__))


@case
def order_of_resolution_by_method():
    return rebased(lambda kind, _: len(kind.mro()))


@case
def new_base():
    return rebased(lambda kind, other: 1 + isinstance(kind(), other))


@case
def name_of_a_class():
    kind, _ = settings()
    return lambda: len(kind.__name__), partial(setattr, kind, "__name__", "A")


@case
def annotations():
    kind = type("Fields", (), {"__annotations__": {"a": int}})
    return lambda: len(kind.__annotations__), partial(kind.__annotations__.update, b=int)


@case
def attribute_of_a_metaclass():
    meta = type("Meta", (type,), {})
    kind = meta("Kind", (), {})
    return lambda: getattr(kind, "rate", 1), partial(setattr, meta, "rate", 2)


@case
def registry_in_a_metaclass():
    class Meta(type):
        known = {"a": 1}

        def __getitem__(cls, key):
            return cls.known[key]

        def __len__(cls):
            return cls.known["a"]

    kind = Meta("Kind", (), {})
    return lambda: kind["a"] + len(kind), partial(Meta.known.update, a=2)


@case
def attribute_of_a_function():
    def read():
        return read.gain

    read.gain = 1.0
    return read, partial(setattr, read, "gain", 2.0)


@case
def attribute_through_a_method():
    class Model:
        def step(self):
            pass

        step.order = 1

    model = Model()
    return lambda: model.step.order, partial(setattr, Model.step, "order", 2)


@case
def signature_of_a_function():
    def step(dt=1.0):
        pass

    return (
        lambda: inspect.signature(step).parameters["dt"].default,
        partial(setattr, step, "__defaults__", (2.0,)),
    )


@case
def attribute_of_a_tuple():
    pair = type("Pair", (tuple,), {})((1.0, 2.0))
    pair.unit = 1.0
    return lambda: pair.unit * pair[0], partial(setattr, pair, "unit", 2.0)


@case
def attribute_of_a_float():
    length = type("Length", (float,), {})(2.0)
    length.unit = 1.0
    return lambda: length.unit * length, partial(setattr, length, "unit", 2.0)


@case
def getattr_of_a_module():
    module, values = types.ModuleType("constants"), {"g": 1.0}
    module.__getattr__ = lambda name: values[name] if name in values else getattr(0, name)
    return lambda: module.g, partial(values.update, g=2.0)


@case
def property_of_a_module():
    values = {"g": 1.0}
    module = type("Module", (types.ModuleType,), {"g": property(lambda _: values["g"])})(
        "constants"
    )
    return lambda: module.g, partial(values.update, g=2.0)


@case
def module_under_attrgetter():
    module = types.ModuleType("constants")
    module.g = 1.0
    return lambda: operator.attrgetter("g")(module), partial(setattr, module, "g", 2.0)


def installed(read):
    def install(g):
        sys.modules["swapped_constants"] = module = types.ModuleType("swapped_constants")
        module.g = g

    install(1.0)
    return read, partial(install, 2.0)


@case
def module_that_is_imported_inside():
    def read():
        from swapped_constants import g

        return g

    return installed(read)


@case
def table_of_modules():
    return installed(lambda: sys.modules["swapped_constants"].g)


@case
def context_variable():
    gain = contextvars.ContextVar("gain", default=1.0)
    return lambda: gain.get(), partial(gain.set, 2.0)


@case
def thread_local():
    local = threading.local()
    return lambda: getattr(local, "gain", 1.0), partial(setattr, local, "gain", 2.0)


@case
def subclass_of_thread_local():
    local = type("Local", (threading.local,), {"gain": 1.0})()
    return lambda: local.gain, partial(setattr, local, "gain", 2.0)


@case
def weak_registry():
    registry, (kind, _) = weakref.WeakValueDictionary(), settings()
    return lambda: 1 + len(registry), partial(registry.update, a=kind)


@case
def chain_of_maps():
    chain = collections.ChainMap({}, {"g": 1.0})
    return lambda: chain["g"], partial(chain.update, g=2.0)


@case
def view_of_a_dict():
    values = {"g": 1.0}
    view = values.values()
    return lambda: sum(view), partial(values.update, g=2.0)


UNGUARDED = {
    attribute_of_a_float, chain_of_maps, context_variable, registry_of_singledispatch,
    view_of_a_dict, weak_registry,
}  # fmt: skip
"""These go through a library's object, and so are recorded on every call."""


@pytest.mark.parametrize("make", CASES)
def test_a_prep_sees_the_change(make):
    read, change = make()
    prep = pyad.prepare_gradient(lambda x: x * read(), 3.0, backend="interpreted")
    before = prep.gradient(3.0)
    assert before == prep.gradient(3.0) == read()
    assert prep.stats.recordings == 1 or make in UNGUARDED
    change()
    assert prep.gradient(3.0) == read() != before


def test_stores_to_an_enum_member_and_a_thread_local_are_undone_and_replayed():
    (kind, _), local = material(), threading.local()
    local.total = 1.0

    def f(x):
        kind.OAK.density *= x
        local.total += x
        return kind.OAK.density * local.total

    assert pyad.gradient(f, 2.0, backend="interpreted") == pytest.approx(0.7 * 5)
    assert (kind.OAK.density, local.total) == (0.7, 1.0)
    pyad.preallocate(f, 2.0, backend="interpreted")(2.0)
    assert (kind.OAK.density, local.total) == (1.4, 3.0)


def test_each_thread_has_its_own_locals():
    local = type("Local", (threading.local,), {"gain": 1.0})()
    local.gain = 2.0
    prep = pyad.prepare_gradient(lambda x: x * local.gain, 3.0, backend="interpreted")
    with ThreadPoolExecutor(1) as pool:
        assert (prep.gradient(3.0), pool.submit(prep.gradient, 3.0).result()) == (2.0, 1.0)


def test_a_metaclass_that_passes_a_call_on():
    class Doubling(type):
        def __call__(cls, value):
            return super().__call__(2 * value)

    class Box(metaclass=Doubling):
        def __init__(self, value):
            self.value = value

    assert pyad.gradient(lambda x: Box(x).value, 1.0, backend="interpreted") == 2.0


def test_a_list_under_two_differentiated_arguments_is_still_one_object():
    def f(a, b):
        return a[0] * b[0] ** 2 * (2 if a is b else 3)

    shared = [5.0]
    prep = pyad.prepare_gradient(f, shared, shared, wrt=(0, 1), backend="interpreted")
    for _ in range(2):
        assert prep.gradient(shared, shared) == ([50.0], [100.0])
        assert prep.gradient(shared, [5.0]) == ([75.0], [150.0])
    assert prep.stats.recordings == 2
