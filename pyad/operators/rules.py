"""Custom derivatives: registering the user's rules, and deriving rules from functions."""

import functools
import types
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar, Unpack

from pyad.call.arguments.selection import RETURN, name_of
from pyad.call.arguments.signature import describe
from pyad.call.plan.plans import DERIVATIVE
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.plan.trees import tree_of
from pyad.call.run.engine import Engine
from pyad.call.run.engine_cache import recent_engine
from pyad.call.run.saved_forward import SavedForward, after_forward_sweep
from pyad.operators.nested.rule_calls import trace_rule
from pyad.operators.pullbacks import reverse
from pyad.options import OptionKeywords, is_integer
from pyad.params import Params
from pyad.record import OVERRIDES
from pyad.support.rule_table import EDITION, RULES, RuleConfig, Rules
from pyad.wrappers import Constant, Wrapper, unwrap

_Rule = TypeVar("_Rule", bound=Callable[..., Any])
Pullback: TypeAlias = Callable[..., tuple[Any, ...]]


def rule(g: Callable[..., Any], *, mutates: Sequence[int] = ()) -> Callable[[_Rule], _Rule]:
    """Register the decorated `rule(config, *args) -> (value, pullback)` for the callable `g`.

    The rule gets plain arrays and does what `g` does. `pullback(dvalue)` returns a tuple with a
    cotangent, or None, for each argument. The rule may keep its arguments and its value, and must
    be pure, for pyad runs it again. It replaces any earlier rule and any cached derivative.

    Parameters
    ----------
    mutates
        The positions of the arguments that `g` writes into. `pullback(dvalue, *dmutated)` then also
        gets the cotangents of their final contents, and returns those of the contents on entry.

    Examples
    --------
    >>> def quantize(a):
    ...     return np.round(a)
    >>> @pyad.rule(quantize)
    ... def straight_through(config, a):
    ...     return np.round(a), lambda dvalue: (dvalue,)
    >>> pyad.gradient(lambda x: np.sum(quantize(x) ** 2), np.array([0.6, 2.4]))
    array([2., 4.])
    """
    return _registration(g, "reverse", _positions(mutates))


def forward_rule(
    g: Callable[..., Any], *, mutates: Sequence[int] | None = None
) -> Callable[[_Rule], _Rule]:
    """Register the decorated `rule(config, args, tangents) -> (value, tangent)` for `g`.

    `tangents` has one for each argument, or None where there is no floating-point data. A rule for
    a `g` that `mutates` arguments updates their tangents in place. By default, `mutates` is that of
    the reverse rule.

    Examples
    --------
    >>> def cube(a):
    ...     return a**3
    >>> @pyad.forward_rule(cube)
    ... def cube_forward(config, args, tangents):
    ...     return args[0] ** 3, 3 * args[0] ** 2 * tangents[0]
    >>> pyad.pushforward(cube, 2.0, tangent=1.0, outputs="return")
    12.0
    """
    return _registration(g, "forward", None if mutates is None else _positions(mutates))


def rrule_via_ad(
    config: RuleConfig, f: Callable[..., Any], /, *args: object
) -> tuple[Any, Pullback]:
    """Return `(value, pullback)` from the rule of `f`, or else from one that pyad derives.

    Rules call this to differentiate their callable arguments. A derived rule is kept for the next
    call, and raises `MutationError` if `f` writes to an argument.

    Examples
    --------
    >>> value, pullback = pyad.rrule_via_ad(pyad.RuleConfig(), lambda a, n: a**n, 2.0, 3)
    >>> value, pullback(1.0)
    (8.0, (12.0, None))
    """
    if (registered := _reverse_rule(f)) is not None:
        return registered(config, *args)
    if isinstance(f, types.MethodType) and (registered := _reverse_rule(f.__func__)) is not None:
        value, pullback = registered(config, f.__self__, *args)
        return value, lambda *seeds: tuple(pullback(*seeds))[1:]
    wrt = _differentiable(args)
    engine = recent_engine(f, (rrule_via_ad, len(args), wrt), lambda: rule_spec(f, args, (), {}))
    return _derived(engine, (*protected(args, ()), f), len(args))


def make_rrule(
    f: Callable[..., Any],
    /,
    *args: object,
    mutates: Sequence[int] = (),
    **options: Unpack[OptionKeywords],
) -> Callable[..., tuple[Any, Pullback]]:
    """Derive `rule(config, *args) -> (value, pullback)` from `f`, for arguments like `args`.

    Each pullback keeps its own inputs. `mutates` is as for `rule`, and the options are those of
    `prepare_pullback`.

    Examples
    --------
    >>> rule = pyad.make_rrule(np.multiply, 1.0, 1.0)
    >>> value, pullback = rule(pyad.RuleConfig(), 2.0, 3.0)
    >>> pullback(1.0)
    (3.0, 2.0)
    """
    written = _positions(mutates)
    engine = Engine(rule_spec(f, args, written, options))
    engine.prepare(DERIVATIVE, protected(args, written))

    def derived_rule(config: RuleConfig, *args: object) -> tuple[Any, Pullback]:
        return _derived(engine, protected(args, written), len(args))

    return derived_rule


def _registration(
    g: Callable[..., Any], mode: str, mutates: tuple[int, ...] | None
) -> Callable[[_Rule], _Rule]:
    if not callable(g):
        raise TypeError(f"A rule is for a function or another callable, not {describe(g)}.")

    def register(function: _Rule) -> _Rule:
        if not callable(function):
            raise TypeError(
                f"A rule for `{name_of(g)}` must be callable, not {describe(function)}."
            )
        changes: dict[str, Any] = {mode: function}
        if mutates is not None:
            changes["mutates"] = mutates
        RULES[g] = RULES.get(g, Rules())._replace(**changes)
        OVERRIDES[g] = functools.partial(trace_rule, g)
        EDITION[0] = object()
        return function

    return register


def _positions(mutates: Any) -> tuple[int, ...]:
    is_valid = isinstance(mutates, tuple | list) and all(is_integer(k) and k >= 0 for k in mutates)
    if not is_valid or len(set(mutates)) < len(mutates):
        raise TypeError(f"`mutates` takes a tuple of distinct positions, not {mutates!r}.")
    return tuple(mutates)


def _reverse_rule(f: Callable[..., Any]) -> Callable[..., Any] | None:
    return RULES.get(f, Rules()).reverse


def _differentiable(args: Sequence[Any]) -> tuple[int, ...]:
    values = enumerate(map(unwrap, args))
    return tuple(k for k, a in values if not callable(a) and tree_of(a, ()) is not None)


def protected(args: Sequence[Any], mutates: Sequence[int]) -> tuple[Any, ...]:
    """A write that was not declared would be undone, which is not what `f` does."""
    return tuple(
        arg if k in mutates or isinstance(arg, Wrapper) else Constant(arg)
        for k, arg in enumerate(args)
    )


def rule_spec(
    f: Callable[..., Any], args: Sequence[Any], mutates: Sequence[int], options: OptionKeywords
) -> PrepSpec:
    wrt = _differentiable(args) or Params([])
    return PrepSpec.of(reverse, f, args, (RETURN, *mutates), wrt, options)


def _derived(engine: Engine, args: tuple[Any, ...], count: int) -> tuple[Any, Pullback]:
    saved, value = after_forward_sweep(
        engine,
        DERIVATIVE,
        args,
        lambda runner, args: (SavedForward.of(runner), runner.commit(args)),
    )
    wrt = engine.spec.wrt
    positions = [] if isinstance(wrt, Params) else wrt.roots

    def pullback(*seeds: Any) -> tuple[Any, ...]:
        (cotangents,) = saved.sweep(engine, DERIVATIVE, (seeds,), (None,))
        found = dict(zip(positions, cotangents, strict=True))
        return tuple(found.get(k) for k in range(count))

    return value[0], pullback
