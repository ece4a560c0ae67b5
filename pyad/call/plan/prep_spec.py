"""A prep's specification: the function, the selections, the operator and the options."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from pyad.call.arguments.selection import RETURN, Default, Parameters, Selection, Selector
from pyad.call.arguments.signature import describe, held_tables
from pyad.call.plan.trees import Nothing, ParamsBranch, Tree, tree_of_selection
from pyad.errors import NotDifferentiableError, PreparationMismatchError
from pyad.options import OptionKeywords, Options, parse_options, thread_count
from pyad.params import Params
from pyad.recording.recording import Request
from pyad.support.convention import Follow, Route, directly, fetch
from pyad.support.pytree import Path, follow
from pyad.wrappers import unwrap

if TYPE_CHECKING:
    from pyad.call.plan.plans import Derive

SECOND_ORDER: set["Derive"] = set()
"""The operators that take second derivatives."""


@dataclass(frozen=True)
class PrepSpec:
    """What a prep holds fixed. Its first recording settles it, and its copies share it."""

    f: Callable[..., Any]
    parameters: Parameters
    outputs: Selection
    wrt: Selection | Params
    options: Options
    derive: "Derive"
    takes_function: bool = False
    """Whether each call passes the function too, last, so that an equal one made later will do."""
    takes_implied: bool = False
    """Whether each call passes the implied arguments too. Otherwise the engine adds them."""
    is_one_shot: bool = False
    compiles_at_once: bool = False
    """Whether it compiles for each new signature, though it is one-shot."""
    guesses_outputs: bool = False
    """Whether `outputs` was not given, and no recording has yet shown what it should be."""
    threads: int = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "threads", thread_count(self.options.threads))

    @classmethod
    def of(
        cls,
        derive: "Derive",
        f: Callable[..., Any],
        args: Sequence[Any],
        outputs: Selector | Default | None,
        wrt: Selector | Params | None,
        options: OptionKeywords,
        keywords: tuple[str, ...] = (),
    ) -> "PrepSpec":
        """Validate an operator's arguments, of which the last go to `f` by these `keywords`.

        With no `outputs`, nothing is differentiated.
        """
        if not callable(f):
            raise TypeError(f"The first argument must be a function, not {describe(f)}.")
        parsed, parameters = (
            parse_options(options, f),
            Parameters.of(f, len(args), keywords, (outputs, wrt)),
        )
        if outputs is None:
            return cls(f, parameters, Selection((), True), Selection((), True), parsed, derive)
        is_guess = outputs is Default.OUTPUTS
        if isinstance(outputs, Default):
            outputs = RETURN if not args or (len(args) == 1 and wrt is None) else 0
        selected = parameters.outputs(outputs)
        if wrt is None:
            wrt = 0 if selected.roots == [RETURN] else 1
        implied = [fetch(route, f) for route in parameters.implied_routes(f)]
        inputs = parameters.wrt(wrt, unwrapped((*args, *implied)))
        return cls(
            f, parameters, selected, inputs, parsed, derive, guesses_outputs=is_guess and bool(args)
        )

    def one_shot(self) -> "PrepSpec":
        options = replace(self.options, strict=False)
        return replace(
            self, options=options, takes_function=True, takes_implied=True, is_one_shot=True
        )

    def explicit(self, args: tuple[Any, ...]) -> tuple["PrepSpec", tuple[Any, ...]]:
        """The spec and the arguments, for an operator that keeps those and varies them."""
        return replace(self, takes_implied=True), args + self.implied_arguments(self.f)

    @functools.cached_property
    def implied_routes(self) -> list[Route]:
        return self.parameters.implied_routes(self.f)

    def implied_arguments(self, f: object, follow: Follow = directly) -> tuple[Any, ...]:
        """The defaults and the `self` that are selected, as `f` has them now."""
        return tuple([fetch(route, f, follow) for route in self.implied_routes])

    def require_same_defaults(self, held: tuple[Any, ...]) -> None:
        """Refuse an `f` that no longer has the implied arguments which an engine holds."""
        is_same = self.parameters.implied_routes(self.f) == self.implied_routes
        if not (is_same and all(map(operator.is_, held, self.implied_arguments(self.f)))):
            raise PreparationMismatchError(
                f"The defaults of `{self.parameters.function}` have been replaced since it was "
                "prepared, and `wrt` or `outputs` names one.\nPrepare again, or pass it."
            )

    def completed(self, f: object, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """What a one-shot engine takes, for a call of `f` with `args`."""
        return (*args, *self.implied_arguments(f), f) if self.implied_routes else (*args, f)

    def run(self, args: Sequence[Any], follow: Follow = directly) -> Any:
        """Call `f` on all its arguments, the implied ones included."""
        return self.parameters.convention.call(self.f, args, follow)

    def arguments(self, args: Sequence[Any]) -> tuple[Any, ...]:
        """What `f` receives, from what an engine does."""
        return unwrapped(args[:-1] if self.takes_function else args)

    @property
    def order(self) -> int:
        return 2 if self.derive in SECOND_ORDER else 1

    @property
    def selected(self) -> tuple[Path, ...]:
        """The parts whose structure decides that of the derivatives."""
        return self.outputs.paths + (() if isinstance(self.wrt, Params) else self.wrt.paths)

    def wrt_tree(self, args: Sequence[Any]) -> Tree:
        if isinstance(self.wrt, Params):
            return ParamsBranch(self.wrt)
        if not self.wrt.paths:
            return Nothing()
        values = unwrapped(args)
        try:
            tree = tree_of_selection(self.wrt, values, skipped=held_tables(values, self.wrt.paths))
        except (LookupError, AttributeError, TypeError):
            names = ", ".join(f"`{self.parameters.spell(path)}`" for path in self.wrt.paths)
            message = f"`wrt` names {names}, but these arguments hold no such member."
            raise PreparationMismatchError(message) from None
        parts = tree.children if self.wrt.several else [tree]
        for path, part in zip(self.wrt.paths, parts, strict=True):
            if part is None or not part.count:
                raise NotDifferentiableError(
                    f"`wrt` names `{self.parameters.spell(path)}`, which is "
                    f"{describe(follow(values, path))} and holds no floating-point data.\n"
                    "Pass it as floats, or choose another input with `wrt`."
                )
        return tree

    def request(self, wrt: Tree) -> Request:
        f, limit = None if self.takes_function else self.f, self.options.size_limit
        compiles, convention = self.options.backend == "compiled", self.parameters.convention
        rest = limit, self.order, compiles, convention, self.options.check_finite
        if isinstance(self.wrt, Params):
            return Request(f, (), self.outputs.roots, tuple(self.wrt), *rest)
        leaves = [(leaf.path[0].key, leaf.path[1:]) for leaf in wrt.leaves]
        return Request(f, leaves, self.outputs.roots, (), *rest)


def unwrapped(args: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(map(unwrap, args))
