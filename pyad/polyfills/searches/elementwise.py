"""`scipy.optimize.elementwise`, which SciPy itself runs. Each element succeeds or warns alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyad.library.implicit.minima import minimum
from pyad.library.implicit.results import derived, judged, tolerances
from pyad.library.implicit.roots import Root
from pyad.library.implicit.scipy_calls import Call, callback, operand, run
from pyad.polyfills import Floats, Function
from pyad.polyfills.searches.results import Found

__all__ = ["bracket_minimum", "bracket_root", "find_minimum", "find_root"]


def _on_whole_arrays(
    f: Function, points: Sequence[Any], args: Sequence[ArrayLike]
) -> tuple[Function, Floats]:
    """The function of `x` alone, and the first of `points`, both with the shape of the problem."""
    shape = np.broadcast_shapes(*(np.shape(x) for x in (*points, *args)))
    rest = [np.broadcast_to(x, shape) for x in args]
    return lambda x: f(x, *rest) + np.zeros(shape), np.zeros(shape) + points[0]


def _find(name: str, function: Function, start: Floats, init: Any, options: Any) -> dict[str, Any]:
    points = tuple(operand(np.zeros(np.shape(start)) + x, k) for k, x in enumerate(init))
    return run(Call(name, callback(function, start), operand(start), points, **options))


def find_root(
    f: Function, init: Any, /, *, args: Sequence[ArrayLike] = (), **options: Any
) -> Found:
    function, start = _on_whole_arrays(f, init, args)
    found = _find("find_root", function, start, init, options)
    root = Root(function, found["x"], solve="diagonal", **tolerances(np.ravel(found["success"])))
    x = judged("find_root", root)
    return Found(derived("find_root", found, (x, *init), {"x": x, "f_x": function(np.copy(x)[()])}))


def find_minimum(
    f: Function, init: Any, /, *, args: Sequence[ArrayLike] = (), **options: Any
) -> Found:
    function, start = _on_whole_arrays(f, init, args)
    found, shape = _find("find_minimum", function, start, init, options), np.shape(start)
    allowed = tolerances(np.ravel(found["success"]))
    root = minimum(
        lambda v: function(v.reshape(shape)), np.ravel(found["x"]), solve="diagonal", **allowed
    )
    x = judged("find_minimum", root).reshape(shape)
    exact = {"x": x, "f_x": function(x.copy())}
    return Found(derived("find_minimum", found, (x, *init), exact))


def _bracket(
    name: str, f: Function, args: Sequence[ArrayLike], examples: dict[str, float], options: Any
) -> Found:
    """A bracket has no derivative. It serves to start a search, which needs none."""
    points = {key: options[key] for key in examples if options.get(key) is not None}
    function, start = _on_whole_arrays(f, list(points.values()), args)
    options = options | {
        key: operand(np.zeros(np.shape(start)) + x, examples[key]) for key, x in points.items()
    }
    found = run(Call(name, callback(function, start), operand(start), **options))
    return Found(derived(name, found, (function(np.copy(start)[()]), *points.values()), {}))


def bracket_root(
    f: Function, xl0: ArrayLike, xr0: Any = None, *, args: Sequence[ArrayLike] = (), **options: Any
) -> Found:
    examples = {"xl0": 0.0, "xr0": 1.0, "xmin": -2.0, "xmax": 2.0}
    return _bracket("bracket_root", f, args, examples, {"xl0": xl0, "xr0": xr0, **options})


def bracket_minimum(
    f: Function, xm0: ArrayLike, *, args: Sequence[ArrayLike] = (), **options: Any
) -> Found:
    examples = {"xm0": 0.0, "xl0": -1.0, "xr0": 1.0, "xmin": -2.0, "xmax": 2.0}
    return _bracket("bracket_minimum", f, args, examples, {"xm0": xm0, **options})
