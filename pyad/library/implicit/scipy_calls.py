"""A call of one of SciPy's searches, made in Python on each run, with its result as tracers.

    found = run(Call("fsolve", callback(residual, start), operand(start), xtol=1e-6))

The result has no derivative. Which fields it has depends on the method and on SciPy's version, so
they are read off one call of a trivial problem, whose functions are zero.
"""

from __future__ import annotations

import contextlib
import inspect
import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize

from pyad.library.base.fallback import concrete_tree
from pyad.library.base.operands import as_static
from pyad.library.base.outlined import Outlined, followed, outline
from pyad.library.base.subprograms import call_solver
from pyad.library.implicit.roots import as_floats
from pyad.library.scipy.sparse_matrix import SparseMatrix
from pyad.support.pytree import map_leaves, rebuild
from pyad.tracing.arrays import Array
from pyad.tracing.concretisation import concrete
from pyad.tracing.elements import FLOAT, INT
from pyad.tracing.subfunctions import as_type, spec_of
from pyad.tracing.trace import current, unsupported

# Any other field that is an int in the trivial problem is a float that happens to be whole.
_COUNTS = ("n", "cg_", "func", "iterations", "status", "active_mask", "ipvt", "warnflag", "success")


class Call:
    """A function of `scipy.optimize` or of this module, by name, and its arguments.

    Among those, and in their lists and dicts, may be callbacks, operands and other calls. All the
    rest are settings, which are fixed under guards.
    """

    def __init__(self, name: str, /, *args: Any, **keywords: Any) -> None:
        self.name, self.args, self.keywords = name, args, keywords


@dataclass
class _Callback:
    function: Outlined
    data: list[Array]


@dataclass
class _Operand:
    value: Array
    example: Any


@dataclass
class _Slot:
    """The place of a callback or an operand in a call, which then holds no tracer."""

    is_callback: bool
    position: int


class Text(NamedTuple):
    """A string in a result, such as its `message`, by its position among all that have been met."""

    number: Any

    def __str__(self) -> str:
        return _TEXTS[int(concrete(self.number, "the text of a solver's message is used"))]


_TEXTS: list[str] = []


def _number_of(text: str) -> int:
    if text not in _TEXTS:
        _TEXTS.append(text)  # Two threads may both add it, and then find the same one.
    return _TEXTS.index(text)


def callback(f: Callable[..., Any], *like: Any) -> _Callback:
    """The user's function of arguments such as `like`. It gives an array, or a tuple of them."""

    def on_arrays(*arrays: Array) -> Any:
        given = [x if x.ndim else as_type(x, x.dtype.type) for x in arrays]
        found = followed(f)(*given)
        return tuple(as_floats(as_static(x)) for x in (found if type(found) is tuple else (found,)))

    return _Callback(*outline(on_arrays, *like))


def operand(value: Any, example: Any = 0.0) -> _Operand:
    """Data that may change from run to run. The trivial problem has `example` in its place."""
    array = as_floats(as_static(value))
    plain = concrete_tree(example, "a solver's setting")
    return _Operand(array, np.zeros(array.shape, array.dtype) + plain)


def covariance_operand(errors: Any) -> _Operand:
    """An operand that is a fit's standard deviations, or else their covariance matrix."""
    return operand(errors, np.eye(len(errors)) if np.ndim(errors) == 2 else 1.0)


def run(call: Call, like: Any = None, trivial: Callable[[Any], Any] = np.zeros_like) -> Any:
    """The result of `call`, which is an array like `like` if that is given.

    In it, a result object is a dict, a string is a `Text`, and any other object is None.
    `trivial` is the function of the trivial problem, for a search that fails on zero.
    """
    callbacks: list[_Callback] = []
    operands: list[_Operand] = []
    template = _template(call, callbacks, operands)
    if like is None:
        sample = _sample(template, callbacks, operands, trivial)
    else:
        sample = np.zeros(*spec_of(as_static(like)))[()]
    fields = [(path, x, _spec(path, x)) for path, x in _fields(sample) if _is_kept(x)]
    texts, count = {path for path, x, _ in fields if isinstance(x, str)}, len(callbacks)

    def solve(*given: Any) -> tuple[Any, ...]:
        functions, arrays = list(map(_on_numbers, given[:count])), map(np.array, given[count:])
        found = dict(_fields(_evaluate(template, functions, [x[()] for x in arrays])))
        return tuple(
            _number_of(str(found.get(path))) if path in texts else _fit(found.get(path), spec)
            for path, _, spec in fields
        )

    pairs, inputs = [(c.function, c.data) for c in callbacks], [x.value for x in operands]
    arrays = call_solver(call.name, solve, pairs, inputs, [spec for *_, spec in fields])
    made = {}
    for (path, example, (_, dtype)), array in zip(fields, arrays, strict=True):
        is_python = type(example) in (bool, int, float) and np.dtype(type(example)) == dtype
        pytype = np.ndarray if array.ndim else type(example) if is_python else dtype.type
        made[path] = Text(array.item()) if path in texts else as_type(array, pytype)
    return _holding(sample, made)


def _template(node: Any, callbacks: list[_Callback], operands: list[_Operand]) -> Any:
    def convert(leaf: Any) -> Any:
        if isinstance(leaf, Call):
            args, keywords = map_leaves((leaf.args, leaf.keywords), convert)
            return Call(leaf.name, *args, **keywords)
        if isinstance(leaf, _Callback | _Operand):
            found: list[Any] = callbacks if isinstance(leaf, _Callback) else operands
            found.append(leaf)
            return _Slot(found is callbacks, len(found) - 1)
        if isinstance(leaf, FunctionType | MethodType):
            what = f"`{node.name}` with `{leaf.__name__}` as a callback or among its options"
            raise unsupported(what, "Leave that out, or give the solver a rule with @pyad.rule.")
        if isinstance(leaf, SparseMatrix):
            return leaf.real_matrix()
        return concrete(leaf, "a solver's setting")

    current().callees.exposed((node.args, node.keywords))
    return convert(node)


def _evaluate(node: Any, functions: list[Any], arrays: list[Any]) -> Any:
    def fill(leaf: Any) -> Any:
        if isinstance(leaf, Call):
            args, keywords = map_leaves((leaf.args, leaf.keywords), fill)
            function = _ADAPTERS.get(leaf.name) or getattr(scipy.optimize, leaf.name)
            return function(*args, **keywords)
        if isinstance(leaf, _Slot):
            return (functions if leaf.is_callback else arrays)[leaf.position]
        return leaf

    return fill(node)


def _on_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        found = function(*args)
        return tuple(x[()] for x in found) if type(found) is tuple else found[()]

    return call


def _sample(
    template: Call,
    callbacks: list[_Callback],
    operands: list[_Operand],
    trivial: Callable[[Any], Any],
) -> Any:
    def zero(f: Outlined) -> Callable[..., Any]:
        def call(x: Any, *_: Any) -> Any:
            value = np.sum(trivial(x))
            found = tuple(np.full(shape, value, dtype) for shape, dtype in f.outputs)
            return found if len(found) > 1 else found[0]

        return _on_numbers(call)

    functions, examples = [zero(c.function) for c in callbacks], [x.example[()] for x in operands]
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        with contextlib.redirect_stdout(io.StringIO()):
            return _evaluate(template, functions, examples)


def _members(value: Any) -> Any:
    return value.items() if isinstance(value, dict) else enumerate(value)


def _fields(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(value, dict | tuple):
        for key, member in _members(value):
            yield from _fields(member, (*path, key))
    else:
        yield path, value


def _holding(sample: Any, made: dict[Any, Any], path: tuple[Any, ...] = ()) -> Any:
    if not isinstance(sample, dict | tuple):
        return made.get(path)
    pairs = [(key, _holding(member, made, (*path, key))) for key, member in _members(sample)]
    return dict(pairs) if isinstance(sample, dict) else rebuild(sample, pairs)


def _is_kept(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic) and not isinstance(value, str):
        return value.dtype.kind in "biufc"
    return isinstance(value, str | int | float | complex)


def _spec(path: tuple[Any, ...], value: Any) -> Any:
    if isinstance(value, str):
        return (), INT
    dtype, key = np.asarray(value).dtype, path[-1] if path else None
    is_float = dtype.kind in "iu" and isinstance(key, str) and not key.startswith(_COUNTS)
    return np.shape(value), FLOAT if is_float else dtype


def _fit(value: Any, spec: Any) -> Any:
    """A field as the trivial problem had it. A search that fails early may leave some out."""
    shape, dtype = spec
    if _is_kept(value) and np.size(value) == np.prod(shape):
        return np.reshape(value, shape)
    return np.nan if dtype.kind in "fc" else 0


# Searches that call their function in another way than with one array of a fixed shape


def _curve_fit(model: Any, count: int, ydata: Any, jac: Any = None, **options: Any) -> Any:
    def f(_: Any, *parameters: Any) -> Any:
        return model(parameters)

    names = (
        inspect.Parameter(f"p{k}", inspect.Parameter.POSITIONAL_ONLY) for k in range(count + 1)
    )
    f.__signature__ = inspect.Signature(list(names))  # type: ignore[attr-defined]
    slopes = (lambda _, *parameters: jac(parameters)) if callable(jac) else jac
    return scipy.optimize.curve_fit(f, None, ydata, jac=slopes, **options)


def _elementwise(name: str) -> Callable[..., Any]:
    """SciPy drops the elements that have converged, so each goes with its position."""

    def search(f: Any, like: Any, *args: Any, **options: Any) -> Any:
        from scipy.optimize import elementwise

        whole = np.array(like)

        def of_some(x: Any, positions: Any) -> Any:
            flat, at = whole.reshape(-1), np.ravel(positions).astype(int)
            found = np.empty(at.size, whole.dtype)
            # While it widens a bracket, each position comes once for each end.
            left = np.arange(at.size)
            while left.size:
                now = left[np.unique(at[left], return_index=True)[1]]
                flat[at[now]] = np.ravel(x)[now]
                found[now] = np.ravel(f(whole))[at[now]]
                left = np.setdiff1d(left, now, assume_unique=True)
            return found.reshape(np.shape(x))

        positions = np.arange(whole.size).reshape(whole.shape)
        return getattr(elementwise, name)(of_some, *args, args=(positions,), **options)

    return search


_ADAPTERS: dict[str, Callable[..., Any]] = {
    "curve_fit": _curve_fit,
    **{
        name: _elementwise(name)
        for name in ("find_root", "find_minimum", "bracket_root", "bracket_minimum")
    },
}
