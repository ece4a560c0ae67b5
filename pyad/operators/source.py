"""A derived rule as NumPy source: the core's two sweeps, and the `rrule` around them."""

import keyword
from collections.abc import Callable, Iterator, Sequence
from typing import Any, assert_never

import numpy as np

from pyad import _core
from pyad.call.arguments.selection import RETURN
from pyad.call.arguments.signature import describe, signature_of
from pyad.call.plan.trees import Leaf, Tree
from pyad.call.plan.variant import Variant
from pyad.call.plan.variant_cache import VariantCache
from pyad.call.run.peers import OpenCall, Peers
from pyad.errors import UnsupportedError
from pyad.operators.rules import protected, rule_spec
from pyad.record.lock import RECORDING
from pyad.recording.sources import ABSENT, Accessor, GuardKind
from pyad.support.pytree import Path, Step, is_float, members

_HELPERS = '''
def _take(value, shape, dtype):
    """A copy of an array or a number, with complex values as pairs of reals."""
    if np.shape(value) != shape or (shape and value.dtype != dtype):
        raise ValueError(f"this rule takes {dtype} of shape {shape} here, not {value!r}")
    array = np.asarray(value).astype(dtype, casting="same_kind")
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def _seed(value, shape, dtype):
    return _take(np.zeros(shape, dtype) if value is None else value, shape, dtype)


def _give(array, dtype):
    array = np.array(array, order="C")
    return array.view(dtype)[..., 0] if np.dtype(dtype).kind == "c" else array
'''


def to_rrule_source(f: Callable[..., Any], /, *args: object) -> str:
    """Return NumPy source that defines `rrule(config, *args) -> (value, pullback)` for `f`.

    It runs without pyad, for arguments of these shapes and dtypes, and `config` may be None. What
    `f` reads from globals and closures is written into it. Where an argument or a decision differs
    from what the source assumes, `rrule` raises `ValueError`.

    Raises
    ------
    UnsupportedError
        If `f` calls back into Python: a rule, an effect, or a library routine such as a solve.

    Examples
    --------
    >>> namespace = {}
    >>> exec(pyad.to_rrule_source(lambda x: x * x, np.ones(2)), namespace)
    >>> value, pullback = namespace["rrule"](None, np.array([1.0, 2.0]))
    >>> pullback(np.ones(2))
    (array([2., 4.]),)
    """
    spec = rule_spec(f, args, (), {})
    with OpenCall(Peers(spec), args, is_preparing=True), RECORDING:
        variant = VariantCache(spec).record(
            protected(args, ()), signature_of(args, spec.selected), None
        )
    if variant is None or variant.recording.uncacheable or variant.recording.has_effects:
        raise _refusal(
            f"`{spec.parameters.function}` has effects, or reads what no guard can watch"
        )
    recording = variant.recording
    function = recording.function.keeping(variant.output_results)
    try:
        sweeps = function.pullback_source(recording.wrt, range(variant.outputs.count))
    except _core.NoDerivativeError as error:
        name, file, line = error.args
        raise _refusal(f'`{name}` calls back into Python\n  File "{file}", line {line}') from None
    rrule = "\n".join(_Writer(variant, args).lines())
    return f"from types import SimpleNamespace\n\n{sweeps.rstrip()}\n\n{_HELPERS}\n\n{rrule}\n"


class _Writer:
    """The code generator for the `rrule` that wraps the core's two sweeps."""

    def __init__(self, variant: Variant, args: tuple[Any, ...]) -> None:
        self.variant, self.recording, self.args = variant, variant.recording, args
        if any(map(callable, args)):
            raise _refusal("source can't hold a callable argument; bind it with functools.partial")
        results = self.recording.function.results
        if any(results[k].dtype[0] != "f" for k in self.recording.returned.results()):
            raise _refusal("the returned value holds computed ints or bools")

    def lines(self) -> Iterator[str]:
        yield "def rrule(config, *args):"
        for condition in dict.fromkeys(self._conditions()):
            yield f"    if not ({condition}):"
            yield f"        raise ValueError({'this rule needs ' + condition!r})"
        yield "    results, reverse = sweep("
        ports: list[Any] = [*self.recording.scalars, *self.recording.arrays]
        for port in sorted(ports, key=lambda port: port.input):
            layout = f"{getattr(port, 'shape', ())}, {port.dtype.name!r}"
            value = self._expression(port.source)
            if value is None:
                value = _literal(self.recording.sources.fetch(port.source, self.args))
            yield f"        _take({value}, {layout}),"
        yield "    )"
        yield ""
        yield "    def pullback(dvalue):"
        yield "        cotangents = reverse("
        for leaf in self.variant.outputs.leaves:
            seed = _spell("dvalue", leaf.path[1:])
            # None stands for zeros at any depth.
            parents = [_spell("dvalue", leaf.path[1:k]) for k in range(1, len(leaf.path))]
            if parents:
                seed = f"None if {' or '.join(f'{p} is None' for p in parents)} else {seed}"
            yield f"            _seed({seed}, {leaf.layout.shape}, {leaf.layout.dtype.name!r}),"
        yield "        )"
        wrt = self.variant.wrt
        parts = {child.leaves[0].argument: child for child in wrt.children}
        cotangents = (self._cotangent(parts.get(k)) for k in range(len(self.args)))
        yield f"        return {_container(tuple, [], list(cotangents))}"
        yield ""
        yield f"    return {self._value(self.variant.returned, (Step('item', RETURN),))}, pullback"

    def _conditions(self) -> Iterator[str]:
        yield f"len(args) == {len(self.args)}"
        for row, test, expected in self.recording.sources.guards:
            if (value := self._expression(row)) is None:
                continue
            match test:
                case GuardKind.LENGTH:
                    yield f"len({value}) == {expected}"
                case GuardKind.IS if expected is ABSENT:
                    source = self.recording.sources.entries[row]
                    if source.access is Accessor.DICT_ITEM:
                        yield f"{_literal(source.key)} not in {self._expression(source.parent)}"
                case GuardKind.IS | GuardKind.EQUAL:
                    yield f"{value} {'is' if expected is None else '=='} {_literal(expected)}"
                case GuardKind.SAME | GuardKind.DISTINCT:
                    if (other := self._expression(expected)) is not None:
                        yield f"{value} {'is' if test is GuardKind.SAME else 'is not'} {other}"
                case GuardKind.TYPE:
                    pass  # The source can't name the user's classes, and takes their likes.
                case _:
                    assert_never(test)

    def _expression(self, row: int) -> str | None:
        """How to reach a row from `args`, or None if it comes from elsewhere."""
        access, parent, key = self.recording.sources.entries[row][:3]
        if access is Accessor.ARGUMENT:
            return f"args[{key}]"
        if access not in (Accessor.ITEM, Accessor.DICT_ITEM, Accessor.ATTRIBUTE):
            return None
        owner = self._expression(parent)
        step = Step("attribute" if access is Accessor.ATTRIBUTE else "item", key)
        return owner and _spell(owner, (step,))

    def _cotangent(self, tree: Tree | None) -> str:
        if tree is None:
            return "None"
        if isinstance(tree, Leaf):
            return _given("cotangents", self.variant.wrt, tree)
        return _container(tree.kind, tree.keys, [self._cotangent(c) for c in tree.children])

    def _value(self, value: object, path: Path) -> str:
        if is_float(value):
            outputs = self.variant.outputs
            return _given("results", outputs, next(x for x in outputs.leaves if x.path == path))
        if (inside := members(value)) is None:
            return _literal(value)
        parts = [self._value(member, (*path, step)) for step, member in inside]
        return _container(type(value), [step.key for step, _ in inside], parts)


def _given(name: str, tree: Tree, leaf: Leaf) -> str:
    array = f"_give({name}[{tree.leaves.index(leaf)}], {leaf.layout.dtype.name!r})"
    if leaf.scalar is None:
        return array
    return f"{array}.item()" if leaf.scalar in (float, complex) else f"{array}[()]"


def _container(kind: type, keys: Sequence[object], parts: list[str]) -> str:
    if issubclass(kind, tuple):
        return f"({', '.join(parts)}{',' * (len(parts) == 1)})"
    if issubclass(kind, list):
        return f"[{', '.join(parts)}]"
    items = ", ".join(f"{_literal(key)}: {part}" for key, part in zip(keys, parts, strict=True))
    return f"{{{items}}}" if issubclass(kind, dict) else f"SimpleNamespace(**{{{items}}})"


def _spell(root: str, path: Path) -> str:
    for kind, key in path:
        if kind == "item":
            root = f"{root}[{_literal(key)}]"
        elif key.isidentifier() and not keyword.iskeyword(key):
            root = f"{root}.{key}"
        else:
            root = f"getattr({root}, {_literal(key)})"
    return root


def _literal(value: Any) -> str:
    kind = type(value)
    if kind is float and not np.isfinite(value):
        return f"float({str(value)!r})"
    if kind is complex:
        return f"complex({_literal(value.real)}, {_literal(value.imag)})"
    if value is None or kind in (bool, int, float, str, bytes):
        return repr(value)
    if kind is tuple or kind is list:
        return _container(kind, (), [_literal(member) for member in value])
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
        array = f"np.array({_literal(value.tolist())}, {value.dtype.name!r})"
        return array if value.size else f"{array}.reshape({value.shape})"
    raise _refusal(f"source can't hold {describe(value)}")


def _refusal(cause: str) -> UnsupportedError:
    return UnsupportedError(
        f"pyad can't write this rule as source: {cause}.\nUse pyad.make_rrule instead."
    )
