"""Whose code is it: the user's, which pyad follows and looks into, or Python's or a library's."""

import collections.abc
import contextlib
import functools
import importlib.util
import os
import sys
import sysconfig
import types
from typing import Any

import numpy as np

_STANDARD = sysconfig.get_path("stdlib") + os.sep
_LIBRARIES = {
    "IPython": "terminal", "_pytest": "fixtures", "dask": "delayed", "h5py": "h5f",
    "ipykernel": "kernelapp", "jax": "lax", "llvmlite": "binding", "matplotlib": "pyplot",
    "mpi4py": "futures", "numba": "cpython", "numexpr": "necompiler", "numpy": "ma",
    "pandas": "tseries",
    "pyad": "tracing", "rich": "console", "scipy": "ndimage", "torch": "autograd", "tqdm": "std",
}  # fmt: skip
"""The packages that pyad knows, each with a submodule that tells it from a user's namesake."""

LINEAR_OPERATORS = "scipy.sparse.linalg._interface"
"""The module of `LinearOperator`."""

_ABSTRACT_CONTAINERS = collections.abc.Mapping.get.__globals__
_VIEWS = (collections.abc.ItemsView, collections.abc.KeysView, collections.abc.ValuesView)
_IMMUTABLE_TYPE = 1 << 8


def builtin_base(kind: type) -> Any:
    """The nearest base of a class that is written in C."""
    return next(base for base in kind.__mro__ if base.__flags__ & _IMMUTABLE_TYPE)


def is_users_code(code: types.CodeType, namespace: dict[str, Any]) -> bool:
    """Whether code with these globals is to be followed."""
    module = str(namespace.get("__name__"))
    return _is_users_file(code.co_filename, module) or is_mixin(code, namespace)


def is_mixin(code: types.CodeType, namespace: dict[str, Any]) -> bool:
    """Whether it is a method that Python lends to the user's classes, such as `Mapping.keys`."""
    if namespace is vars(functools):
        return code.co_name[3:9] == "_from_"  # what `total_ordering` adds, such as `_ge_from_lt`
    if namespace is vars(collections):
        return code.co_qualname.startswith(("UserDict.", "UserList."))
    return namespace is _ABSTRACT_CONTAINERS and not code.co_name.endswith("subclasshook__")


def is_glue(code: types.CodeType, namespace: dict[str, Any]) -> bool:
    """Whether it is a library's, and is followed only because it calls the user's code."""
    is_operator = namespace.get("__name__") == LINEAR_OPERATORS
    return is_operator or namespace is vars(contextlib) or is_mixin(code, namespace)


def is_users_module(module: types.ModuleType) -> bool:
    """Whether `module` is no part of Python or of a library that pyad knows."""
    name = module.__dict__.get("__name__", "")
    if name in sys.builtin_module_names:
        return False
    return _is_users_file(module.__dict__.get("__file__") or "", name)


def is_users_class(kind: type) -> bool:
    """Whether the user's code made `kind`."""
    if builtin_base(kind) is kind:
        return False
    module = sys.modules.get(kind.__module__)
    if module is None or is_users_module(module) or kind in (*_VIEWS, np.matrix):
        return True
    if vars(module).get(kind.__name__) is kind:
        return False
    # Classes that are made by `type(...)`, `exec` or `make_dataclass` claim a library's module.
    # So do those of a file with its name that was loaded by path.
    return kind.__module__ in ("builtins", "types", "abc") or any(
        type(member) is types.FunctionType
        and member.__globals__.get("__name__") == kind.__module__
        and member.__globals__ is not vars(module)
        for member in vars(kind).values()
    )


def is_subclass_module(name: object) -> bool:
    """Whether a module is one of those that define NumPy's own subclasses of `ndarray`.

    They use nothing that the user's subclass couldn't, and so count as the user's.
    """
    return name in ("numpy.ma", "numpy.ma.core", "numpy.ma.extras", "numpy.matrixlib.defmatrix")


@functools.lru_cache(maxsize=4096)
def is_science_file(path: str) -> bool:
    """Whether `path` is a file of NumPy or SciPy."""
    packages = (sys.modules[name] for name in ("numpy", "scipy") if _is_library(name))
    return path.startswith(tuple(folder + os.sep for p in packages for folder in p.__path__))


@functools.lru_cache(maxsize=4096)
def _is_users_file(path: str, module: str) -> bool:
    if module in ("contextlib", LINEAR_OPERATORS):
        return True  # It only passes control between the user's functions.
    if module.startswith("pyad.polyfills.") or is_subclass_module(module):
        return True
    top = module.partition(".")[0]
    if top.startswith("namedtuple_") or (f"{os.sep}{top}{os.sep}" in path and _is_library(top)):
        return False
    if path == "<string>" and module == "scipy.optimize._nonlin":
        return False  # `newton_krylov` and its kin are made by `exec`.
    is_standard = path.startswith(_STANDARD) and "-packages" not in path
    return not (is_standard or path.startswith("<frozen "))


def is_known_package(name: str) -> bool:
    """Whether the imported package `name` is the library of that name, and not the user's own."""
    return "xarray.core" in sys.modules if name == "xarray" else _is_library(name)


def _is_library(name: str) -> bool:
    if name not in _LIBRARIES or not hasattr(sys.modules.get(name), "__path__"):
        return False
    submodule = f"{name}.{_LIBRARIES[name]}"
    return submodule in sys.modules or _exists(submodule, tuple(sys.modules[name].__path__))


@functools.cache
def _exists(submodule: str, folders: tuple[str, ...]) -> bool:
    """Cached, since it runs import hooks, which a recording would take for the user's code."""
    return importlib.util.find_spec(submodule) is not None
