"""How a flat tuple of arguments reaches a function: by position, by keyword, or as its `self`.

Everything here takes a `follow`, which gives what to call in place of a callable. While recording
that is the hook for calls, so that what is read from the function is guarded.
"""

import dis
import functools
import inspect
import itertools
import operator
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

Follow: TypeAlias = Callable[[Any], Any]
Route: TypeAlias = tuple[tuple[Callable[[Any, Any], Any], object], ...]
"""The steps from a callable to something that it holds: `getattr` or `getitem`, and the key."""

signature_of: Callable[..., inspect.Signature] = inspect.signature
"""`inspect.signature`, for a function whose annotations may name what was never imported."""

if sys.version_info >= (3, 14):
    from annotationlib import Format

    signature_of = functools.partial(inspect.signature, annotation_format=Format.FORWARDREF)


def directly(function: Any) -> Any:
    """The `follow` of a plain run."""
    return function


class Convention(NamedTuple):
    """A calling convention. The positional arguments come first, then these in order."""

    keywords: tuple[str, ...] = ()
    receiver: str | None = None
    """The name of a last argument that stands for the object which the function is bound to."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.keywords if self.receiver is None else (*self.keywords, self.receiver)

    def call(self, f: Any, args: Sequence[Any], follow: Follow = directly) -> Any:
        count = len(args) - len(self.names)
        positional, keywords = args[:count], dict(zip(self.keywords, args[count:], strict=False))
        if self.receiver is not None:
            read = follow(getattr)
            while type(f) is functools.partial:
                # Not a plain join, for the bound arguments may have placeholders among them.
                join = functools.partial(lambda *joined: joined, *read(f, "args"))
                positional = join(*positional)
                keywords = follow(dict)(read(f, "keywords")) | keywords
                f = read(f, "func")
            f = types.MethodType(f.__func__, args[-1]) if type(f) is types.MethodType else args[-1]
        return follow(f)(*positional, **keywords)


def fetch(route: Route, f: object, follow: Follow = directly) -> Any:
    """What is at the end of `route`."""
    for take, key in route:
        f = follow(take)(f, key)
    return f


def route_to_receiver(f: Any) -> tuple[str, Route] | None:
    """For a bound method or a callable object, what it calls that object, and the way there."""
    route: Route = ()
    while type(f) is functools.partial:
        f, route = f.func, (*route, (getattr, "func"))
    if type(f) is types.MethodType:
        function, route = f.__func__, (*route, (getattr, "__self__"))
    else:
        function = type(f).__call__
    code = getattr(inspect.unwrap(function), "__code__", None)
    return (code.co_varnames[0], route) if code and code.co_argcount else None


def route_to_default(f: Any, name: str) -> Route | None:
    """The way to the default of a parameter that may be passed by keyword, if it has one."""
    if type(f) is functools.partial and name in f.keywords:
        return (getattr, "keywords"), (operator.getitem, name)
    if step := _step_inwards(f):
        rest = route_to_default(getattr(f, step), name)
        return rest and ((getattr, step), *rest)
    if type(f) is not types.FunctionType:
        return None
    if name in (f.__kwdefaults__ or ()):
        return (getattr, "__kwdefaults__"), (operator.getitem, name)
    names = f.__code__.co_varnames[f.__code__.co_posonlyargcount : f.__code__.co_argcount]
    if name in names and (back := len(names) - names.index(name)) <= len(f.__defaults__ or ()):
        return (getattr, "__defaults__"), (operator.getitem, -back)
    return None


def decorator_that_may_set(f: Any, name: str) -> types.FunctionType | None:
    """A wrapper in `f` that could give the parameter another value than its default."""
    while step := _step_inwards(f):
        if type(f) is functools.partial and name in f.keywords:
            break
        if type(f) is types.FunctionType and not _passes_on(f.__code__, name):
            return f
        f = getattr(f, step)
    return None


def _passes_on(code: types.CodeType, name: str) -> bool:
    """Whether a wrapper takes the keyword only in its `**kwargs`, and only unpacks those."""
    named, _, rest = inspect.getargs(code)
    return name not in named and all(
        following.opname == "DICT_MERGE"
        for this, following in itertools.pairwise(dis.get_instructions(code))
        if rest and this.opcode in dis.haslocal + dis.hasfree
        if rest in (this.argval if type(this.argval) is tuple else (this.argval,))
    )


def _step_inwards(f: object) -> str | None:
    """The attribute with the callable that `f` takes its signature from."""
    if type(f) is functools.partial:
        return "func"
    if type(f) is types.MethodType:
        return "__func__"
    if hasattr(f, "__wrapped__"):
        return "__wrapped__"
    return "__call__" if type(type(f).__call__) is types.FunctionType else None
