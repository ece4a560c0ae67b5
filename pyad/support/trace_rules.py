"""Where the user's code ends, and what is known about the code beyond."""

import abc
import collections
import datetime
import decimal
import enum
import fractions
import functools
import inspect
import pathlib
import re
import types
from typing import Any

import numpy as np

import pyad
from pyad.support.ownership import builtin_base, is_users_class
from pyad.support.pytree import is_namespace

STRUCTURAL_MODULES = {
    "_bisect", "_collections", "_functools", "_heapq", "_operator", "_queue", "_struct",
    "_weakrefset", "abc", "bisect", "builtins", "cmath", "collections", "copy", "dataclasses",
    "enum", "functools", "heapq", "inspect", "itertools", "math", "numbers", "operator", "pprint",
    "queue", "re", "statistics", "string", "textwrap", "types", "typing", "weakref",
}  # fmt: skip
"""Their functions have no effect but on their arguments, so they simply run on tracers."""

EXACT_MODULES = {"decimal", "fractions"}
"""Their functions are pure too, but take only real numbers."""

EXACT = {"datetime.timedelta", "json.dumps"}

OBSERVER_MODULES = {"_warnings", "logging", "matplotlib", "rich", "tqdm", "warnings"}
"""Their functions only show what they are given."""

OBSERVERS = {
    "builtins.print", "pprint.pprint", "pprint.pp", "numpy.save", "numpy.savez", "numpy.savetxt",
    "numpy.savez_compressed", "logging.debug", "logging.info", "logging.warning", "logging.error",
    "logging.critical", "logging.exception", "logging.log", "_warnings.warn", "tqdm.write",
    "_csv.writerow", "_csv.writerows", "csv.writerow", "csv.writerows", "json.dump",
    "numpy.assert_allclose", "numpy.assert_almost_equal", "numpy.assert_array_almost_equal",
    "numpy.assert_array_equal", "numpy.assert_array_less", "numpy.assert_equal",
}  # fmt: skip

IMPURE = {
    "builtins.open", "builtins.input", "builtins.breakpoint", "numpy.load", "numpy.loadtxt",
    "numpy.genfromtxt", "numpy.fromfile", "numpy.fromregex", "numpy.memmap", "numpy.seterr",
    "numpy.set_printoptions", "weakref.finalize",
}  # fmt: skip

PURE = {
    "posixpath.join", "posixpath.basename", "posixpath.dirname", "posixpath.splitext",
    "ntpath.join", "ntpath.basename", "ntpath.dirname", "ntpath.splitext", "posix.fspath",
    "json.loads", "pathlib.Path", "pathlib.PurePath",
    "numpy.errstate", "argparse.Namespace", "datetime.date", "datetime.datetime", "numpy.vectorize",
}  # fmt: skip

CLOCKS = {
    f"time.{name}{unit}"
    for name in ("time", "perf_counter", "monotonic", "process_time")
    for unit in ("", "_ns")
} | {"mpi4py.Wtime"}

QUERIES = {
    "logging.getLogger",
    "logging.isEnabledFor",
    "logging.getEffectiveLevel",
    "os.getenv",
    "functools.dispatch",
}
"""They are cheap and change nothing, so that guards can repeat them."""

COLUMNS = {"pandas.__getitem__", "pandas.to_numpy"}
"""Given a name, or nothing, they are as good as queries."""

MADE_AT_RUN_TIME = {
    "numpy.default_rng": True, "numpy.RandomState": True, "numpy.Generator": True,
    "numpy.SeedSequence": True, "numpy.PCG64": True, "numpy.MT19937": True, "numpy.Philox": True,
    "numpy.SFC64": True, "random.Random": True, "numpy.printoptions": False,
    "warnings.catch_warnings": False, "contextlib.redirect_stdout": False,
    "contextlib.redirect_stderr": False,
}  # fmt: skip
"""They make objects whose state must be fresh in each call. True if making one shows nowhere."""

TAKE_A_KEY = {
    "__contains__", "__delitem__", "__getitem__", "add", "discard", "get", "pop", "remove",
    "setdefault",
}  # fmt: skip

TAKE_ITERABLES = {
    "accumulate", "chain", "combinations", "compress", "cycle", "deque", "dropwhile", "extend",
    "filter", "filterfalse", "from_iterable", "groupby", "islice", "list", "map", "pairwise",
    "permutations", "reduce", "starmap", "takewhile", "tuple", "zip_longest",
}  # fmt: skip
"""They move items about or pass them on, and look no further than into a list or a dict."""

KEEP_THEIR_ARGUMENTS = {
    "SimpleNamespace", "appendleft", "insert", "partial", "slice", "setdefault",
}  # fmt: skip

MAKE_CONTAINERS = {"copy", "deepcopy", "split"}

MUTATORS = {
    "__delitem__", "__iadd__", "__imul__", "__ior__", "__setitem__", "add", "append", "appendleft",
    "clear", "delitem", "difference_update", "discard", "extend", "extendleft", "heapify",
    "heappop", "heappush", "heappushpop", "heapreplace", "insert", "insort", "insort_left",
    "insort_right", "intersection_update", "move_to_end", "pop", "popitem", "popleft", "remove",
    "reverse", "rotate", "setdefault", "setitem", "sort", "subtract",
    "symmetric_difference_update", "update",
}  # fmt: skip
"""The names under which structural functions and methods change their first argument."""

READERS = {"__contains__", "__getitem__", "__iter__", "__len__", "get", "items", "keys", "values"}
"""The methods that leave any collection as it is."""

# Among the names of NumPy's and SciPy's modules, functions and parameters.
_UNSTEADY = {
    "_qmc", "ctypeslib", "datasets", "get_printoptions", "geterr", "io", "qmc", "rand", "random",
    "random_array", "random_state", "rng", "rvs", "seed",
}  # fmt: skip
_STATELESS = {"_index_tricks_impl", "interpolate", "polynomial", "sparse", "spatial"}

CONTAINERS = (list, dict, set, collections.deque)

ATOMS = frozenset(
    {type(None), type(...), type(NotImplemented), bool, int, float, complex, str, bytes, range}
    | {kind for kind in np.sctypeDict.values() if kind not in (np.object_, np.void)}
)
"""The exact types of values that hold nothing that can change."""

VALUES = (
    np.dtype, frozenset, fractions.Fraction, decimal.Decimal, pathlib.PurePath, datetime.date,
    datetime.timedelta, re.Pattern,
)  # fmt: skip
"""More immutable types, which compare by value."""


class _MPIHandle(abc.ABC):  # noqa: B024
    """Stands for some of mpi4py's classes, without importing it."""

    @classmethod
    def __subclasshook__(cls, kind: type) -> bool:
        names = {base.__name__ for base in kind.__mro__ if base.__module__ == "mpi4py.MPI"}
        is_handle = not names.isdisjoint(("Comm", "Datatype", "Group", "InPlaceType", "Op"))
        return is_handle and kind.__module__ == "mpi4py.MPI"


FIXED = (
    type, types.ModuleType, enum.Enum, np.ufunc, np.finfo, np.iinfo, property, staticmethod,
    classmethod, functools.cached_property, _MPIHandle,
)  # fmt: skip
"""The types of objects that are known by identity."""


def definer(function: Any) -> type | None:
    """The class that defines a method, bound or not."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if hasattr(function, "__objclass__") or isinstance(owner, types.NoneType | types.ModuleType):
        return getattr(function, "__objclass__", None)
    for base in (owner.__mro__ if isinstance(owner, type) else ()) + type(owner).__mro__:
        # The user's own override is never asked about, but the method that it passes on to is.
        is_override = isinstance(vars(base).get(name), types.FunctionType) and is_users_class(base)
        if name in vars(base) and not is_override:
            return base
    return None


def module_of(function: Any) -> str:
    """The module that defines a callable."""
    kind = definer(function) or (function if hasattr(function, "__name__") else type(function))
    module = getattr(kind, "__module__", None) or ""
    if module == "pyad":  # as every public name says
        return f"pyad.{vars(pyad)['_MODULE_OF'][kind.__name__]}"
    # An extension's class that names no module of its own claims to be a builtin.
    return (
        "" if module == "builtins" and isinstance(kind, type) and is_users_class(kind) else module
    )


def package(function: Any) -> str:
    """The top-level module that defines a callable."""
    return module_of(function).partition(".")[0]


def full_name(function: Any) -> str:
    """A callable's package and name, as the tables here spell them."""
    return f"{package(function)}.{getattr(function, '__name__', type(function).__name__)}"


def is_pure_science(function: Any, on_external_object: bool) -> bool:
    """Whether a callable of NumPy or SciPy gives the same result each time, and does no more."""
    parts = {*module_of(function).split("."), getattr(function, "__name__", "")}
    if parts & _UNSTEADY or (on_external_object and not parts & _STATELESS):
        return False
    try:
        return _UNSTEADY.isdisjoint(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return True


def is_science_object(value: Any) -> bool:
    """Whether it is an object of NumPy or SciPy that may hold arrays, such as a spline."""
    kind = type(value)
    if str(kind.__module__).partition(".")[0] not in ("numpy", "scipy"):
        return False
    is_function = hasattr(kind, "__get__")
    return not is_function and not issubclass(kind, (np.ndarray, np.generic, *FIXED, *VALUES))


def is_generated(code: types.CodeType) -> bool:
    """Whether `dataclasses` wrote it. Such code reads nothing but its arguments."""
    return code.co_qualname.startswith("__create_fn__")


def is_record(value: Any) -> bool:
    """Whether `value` is an object whose whole state is in its attributes."""
    kind = type(value)
    if is_namespace(kind):
        return True
    is_plain = kind.__new__ is object.__new__ or isinstance(kind.__new__, types.FunctionType)
    return (
        is_plain
        and builtin_base(kind) is object
        and is_users_class(kind)
        and not isinstance(value, FIXED)
    )
