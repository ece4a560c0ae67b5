"""What plain runs tell of the arguments: which are outputs, and which ints should be floats."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyad.call.arguments.containers import replacing
from pyad.call.plan.prep_spec import PrepSpec, unwrapped
from pyad.diagnosis.plain_runs import outputs_of_run
from pyad.params import Params
from pyad.support.pytree import Path, follow, is_float, walk

Undone = Callable[[], contextlib.AbstractContextManager[object]]
_MOST_TRIED = 16


def only_returns(spec: PrepSpec, args: Sequence[Any], undone: Undone) -> bool:
    """Whether `f` returns floats, and leaves its first argument as it was."""
    values = unwrapped(args)

    def contents() -> list[object]:
        leaves = (leaf for _, leaf in walk(values[:1]))
        return [np.asarray(x).tobytes() for x in leaves if is_float(x)]

    with undone():
        before, returned = contents(), spec.run(values)
        return before == contents() and any(is_float(leaf) for _, leaf in walk(returned))


def ints_in_wrt(spec: PrepSpec, args: Sequence[Any], undone: Undone) -> dict[Path, Any]:
    """The ints under `wrt` that could have a derivative, as floats.

    Those are all of a part that has no floats. Beside floats, an int may well be a count or an
    index, unless `f` takes a fraction in its place and the outputs move.
    """
    if isinstance(spec.wrt, Params):
        return {}
    values = unwrapped(args)
    found: dict[Path, Any] = {}

    def outputs(replacements: dict[Path, Any]) -> list[bytes] | None:
        with contextlib.suppress(Exception), undone(), replacing(values, replacements) as moved:
            return [leaf.tobytes() for leaf in outputs_of_run(spec, moved)[1]]
        return None

    for root in spec.wrt.paths:
        leaves = dict(walk(follow(values, root), root))
        floats = {path: x * 1.0 for path, x in leaves.items() if _is_int(x)}
        if not any(map(is_float, leaves.values())):
            found |= floats
            continue
        for path, x in list(floats.items())[:_MOST_TRIED]:
            if (near := outputs({path: x + 1e-3})) and outputs({path: x + 2e-3}) not in (
                near,
                None,
            ):
                found[path] = x
    return found


def _is_int(value: object) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "iu"
    return type(value) is int
