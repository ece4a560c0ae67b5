"""`preallocate`: `f` alone, compiled."""

from collections.abc import Callable
from typing import Any, Unpack

from pyad.call.plan.plans import PRIMAL, primal
from pyad.call.plan.prep_spec import PrepSpec
from pyad.operators.prep import Prep
from pyad.options import OptionKeywords, documents_options


class Preallocated(Prep):
    """A callable that does what `f` does, from `preallocate`."""

    _mode = PRIMAL


@documents_options
def preallocate(
    f: Callable[..., Any], /, *args: object, **options: Unpack[OptionKeywords]
) -> Preallocated:
    """Return a callable that replays `f` compiled, with its temporaries planned once.

    It has the effects and the return value of `f`. The options are those of `prepare_pullback`.

    Examples
    --------
    >>> def step(u):
    ...     u += 0.5 * u * (1 - u)
    >>> u = np.array([0.5, 1.0])
    >>> fast_step = pyad.preallocate(step, u)
    >>> fast_step(u)
    >>> u
    array([0.625, 1.   ])
    """
    return Preallocated._prepared(PrepSpec.of(primal, f, args, None, None, options), args)
