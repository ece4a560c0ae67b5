"""A prep's specification: the function, the selections, the operator and the options."""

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
    is_one_shot: bool = False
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
    ) -> "PrepSpec":
        """Validate an operator's arguments. With no `outputs`, nothing is differentiated."""
        if not callable(f):
            raise TypeError(f"The first argument must be a function, not {describe(f)}.")
        parsed, parameters = parse_options(options), Parameters.of(f, len(args))
        if outputs is None:
            return cls(f, parameters, Selection((), True), Selection((), True), parsed, derive)
        is_guess = outputs is Default.OUTPUTS
        if isinstance(outputs, Default):
            outputs = RETURN if not args or (len(args) == 1 and wrt is None) else 0
        selected = parameters.outputs(outputs)
        if wrt is None:
            wrt = 0 if selected.roots == [RETURN] else 1
        inputs = parameters.wrt(wrt, unwrapped(args))
        return cls(
            f, parameters, selected, inputs, parsed, derive, guesses_outputs=is_guess and bool(args)
        )

    def one_shot(self) -> "PrepSpec":
        options = replace(self.options, strict=False)
        return replace(self, options=options, takes_function=True, is_one_shot=True)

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
        rest = limit, self.order, self.options.backend == "compiled"
        if isinstance(self.wrt, Params):
            return Request(f, (), self.outputs.roots, tuple(self.wrt), *rest)
        leaves = [(leaf.path[0].key, leaf.path[1:]) for leaf in wrt.leaves]
        return Request(f, leaves, self.outputs.roots, (), *rest)


def unwrapped(args: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(map(unwrap, args))
