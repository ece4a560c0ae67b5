"""`grad` and `value_and_grad`: a derivative as a function with the signature of `f`."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Unpack

from pyad.call.arguments.selection import RETURN, Selector, name_of
from pyad.call.arguments.signature import describe
from pyad.call.plan.plans import DERIVATIVE
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.run.engine_cache import selection_key
from pyad.call.run.profile import Profile
from pyad.operators.gradients import GradientPrep, derive_gradient, derive_gradient_with_aux
from pyad.operators.nested.nesting import NestedEngine
from pyad.operators.transformed import TransformedFunction
from pyad.options import OptionKeywords, documents_options, parse_options
from pyad.params import Params
from pyad.record import OVERRIDES
from pyad.record.state.context import RecordingContext
from pyad.record.tracebacks import hide_internal_frames


@dataclass(frozen=True)
class Settings:
    """What was passed to `grad` or `value_and_grad`, besides the function."""

    wrt: Selector | Params
    has_aux: bool
    gives_value: bool
    options: OptionKeywords

    @property
    def key(self) -> Hashable:
        return selection_key(RETURN, self.wrt, self.options), self.has_aux

    def spec(self, f: Any, args: tuple[Any, ...], keywords: tuple[str, ...]) -> PrepSpec:
        derive = derive_gradient_with_aux if self.has_aux else derive_gradient
        spec = PrepSpec.of(derive, f, args, RETURN, self.wrt, self.options, keywords)
        return replace(spec, compiles_at_once=True)

    def result(self, pair: tuple[Any, Any]) -> Any:
        if self.gives_value:
            return pair
        return (pair[1], pair[0][1]) if self.has_aux else pair[1]


class GradientFunction(TransformedFunction[Settings]):
    """The gradient of a function, from `grad` or `value_and_grad`."""

    _prep_class = GradientPrep

    def __call__(self, /, *args: object, **keywords: object) -> Any:
        try:
            return self._settings.result(self._run(DERIVATIVE, self.__wrapped__, args, keywords))
        except Exception as error:
            hide_internal_frames(error)
            raise

    def profile(self, /, *args: object, **keywords: object) -> Profile:
        """Time a call with these arguments by source line, as a prep's `profile` does."""
        engine, args = self._engine_and_arguments(self.__wrapped__, args, keywords)
        return GradientPrep(engine).profile(*args)

    def __repr__(self) -> str:
        operator = "value_and_grad" if self._settings.gives_value else "grad"
        return f"<pyad.{operator} of {name_of(self.__wrapped__)}, wrt={self._settings.wrt!r}>"


def _gradient_function(f: Callable[..., Any] | None, settings: Settings) -> Any:
    parse_options(settings.options, f)
    if f is None:
        return functools.partial(GradientFunction, settings=settings)
    if not callable(f):
        raise TypeError(f"The first argument must be a function, not {describe(f)}.")
    return GradientFunction(f, settings)


@documents_options
def grad(
    f: Callable[..., Any] | None = None,
    wrt: Selector | Params = 0,
    has_aux: bool = False,
    **options: Unpack[OptionKeywords],
) -> Any:
    """Return the gradient of an `f` that returns a real scalar, as a function with its signature.

    Every argument of a call, by position or by keyword, goes to `f`, and stays as it is. The first
    call for each shape prepares. With no `f`, this is a decorator.

    Parameters
    ----------
    wrt
        A position, the name of a parameter or a keyword, a path such as "self.rate", a tuple of
        these, or a `Params`. A parameter may be left at its default.
    has_aux
        Whether `f` returns `(scalar, aux)`. A call then gives `(gradient, aux)`.

    Examples
    --------
    >>> def energy(x, stiffness=2.0):
    ...     return stiffness * np.sum(x**2)
    >>> pyad.grad(energy)(np.array([1.0, 2.0]), stiffness=0.5)
    array([1., 2.])
    >>> pyad.grad(pyad.grad(lambda t: t**3))(2.0)
    12.0
    """
    return _gradient_function(f, Settings(wrt, has_aux, False, options))


@documents_options
def value_and_grad(
    f: Callable[..., Any] | None = None,
    wrt: Selector | Params = 0,
    has_aux: bool = False,
    **options: Unpack[OptionKeywords],
) -> Any:
    """As `grad`, but a call gives `(value, gradient)`. With `has_aux`, the value is the pair.

    Examples
    --------
    >>> pyad.value_and_grad(lambda t, power=3.0: t**power)(2.0)
    (8.0, 12.0)
    """
    return _gradient_function(f, Settings(wrt, has_aux, True, options))


def _trace_call(
    context: RecordingContext, function: GradientFunction, /, *args: object, **keywords: object
) -> Any:
    f, settings = function.__wrapped__, function._settings
    if function in context.external:
        context.external.pin(function)
        f = context.external.root(f, name_of(f))
    args = (*args, *keywords.values())
    engine = NestedEngine(context, settings.spec(f, args, tuple(keywords)))
    return settings.result(engine.call(DERIVATIVE, args, None, None, None))


OVERRIDES[GradientFunction.__call__] = _trace_call
