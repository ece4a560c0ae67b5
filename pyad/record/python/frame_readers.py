"""Calls that read their caller's variables by name: `locals()`, `eval` and `numexpr.evaluate`.

`pyad.record.syntax.frames` marks them. An expression in text becomes a function of its names,
which is followed like any other.
"""

from __future__ import annotations

import ast
import functools
import linecache
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import CellType, FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pyad.record.control_flow.carry import Maybe
from pyad.record.state.undo_log import Slot
from pyad.recording.reconstruct import Target
from pyad.recording.sources import ABSENT
from pyad.support import trace_rules
from pyad.tracing.elements import real

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_Namespace = Mapping[str, Any]


class Frame(NamedTuple):
    """The variables that a call can see."""

    cells: dict[str, CellType]
    globals: dict[str, Any]


def resolve(context: RecordingContext, function: Any, frame: Frame) -> Callable[..., Any] | None:
    """What to call for `function`, if it does read its caller's frame."""
    if callable(function) and (reader := _READERS.get(trace_rules.full_name(function))):
        return functools.partial(reader, context, function, frame)
    return None


def call(context: RecordingContext, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A call that the source doesn't spell as one of these, and that therefore has no frame."""
    if reader := _READERS.get(trace_rules.full_name(function)):
        return reader(context, function, None, *args, **kwargs)
    raise refusal(context, function)


def refusal(context: RecordingContext, function: object) -> Exception:
    return context.refusal(
        f"pyad can't follow this use of `{trace_rules.real_name(function)}`, which looks into the "
        "function's own frame.",
        "Write the code out. pyad follows reads of `locals()`, and `eval` of text.",
    )


def _locals(context: RecordingContext, function: object, frame: Frame | None) -> dict[str, Any]:
    if frame is None:
        raise refusal(context, function)
    values = {name: _variable(context, cell) for name, cell in frame.cells.items()}
    return context.undo_log.born({k: value for k, value in values.items() if value is not ABSENT})


def _dir(context: RecordingContext, function: object, frame: Frame | None) -> list[str]:
    return context.undo_log.born(sorted(_locals(context, function, frame)))


def _variable(context: RecordingContext, cell: CellType) -> Any:
    value = Slot(Target.CELL, cell).get()
    if type(value) is Maybe and value.otherwise is ABSENT:
        context.locate()
        is_bound = context.trace.assume(real(value.is_bound.expr), f"{value.name} has a value")
        return value.value if is_bound else ABSENT
    return context.hooks.use(value)


def _look_up(
    context: RecordingContext,
    name: str,
    frame: Frame | None,
    local: _Namespace | None,
    namespace: dict[str, Any],
) -> Any:
    """The value of `name` in `local` or else in the frame, then in `namespace`. Or ABSENT."""
    hooks = context.hooks
    if local is not None:
        with suppress(KeyError), hooks.trying():
            return hooks.item(local, name)
    elif frame and name in frame.cells:
        if (value := _variable(context, frame.cells[name])) is not ABSENT:
            return value
    with suppress(NameError):
        return hooks.load_global(namespace, name)
    return ABSENT


def _eval(
    context: RecordingContext,
    function: object,
    frame: Frame | None,
    source: object,
    /,
    globals: dict[str, Any] | None = None,
    locals: _Namespace | None = None,
) -> Any:
    text = context.hooks.plain(source)
    if not isinstance(text, str) or (globals is None and frame is None):
        raise refusal(context, function)
    if globals is None and frame:
        globals = frame.globals
    else:
        frame = None
    assert globals is not None
    expression, names = _parsed(text)
    found = {name: _look_up(context, name, frame, locals, globals) for name in names}
    result = _evaluate(context, expression, {k: v for k, v in found.items() if v is not ABSENT})
    return context.text_taint.parsed(result, text)


@functools.lru_cache(maxsize=1024)
def _parsed(text: str) -> tuple[str, tuple[str, ...]]:
    """An expression on one line, and the names that it reads."""
    tree = ast.parse(text.strip(), "<string>", "eval")
    names = (node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
    return ast.unparse(tree), tuple(dict.fromkeys(names))


def _evaluate(context: RecordingContext, expression: str, values: dict[str, Any]) -> Any:
    return context.hooks.call(_function_of(expression, tuple(values)))(*values.values())


@functools.lru_cache(maxsize=1024)
def _function_of(expression: str, names: tuple[str, ...]) -> FunctionType:
    """A function whose source the recorder can find."""
    source = f"lambda {', '.join(names)}: ({expression})\n"
    filename = f"<{source.strip()}>"
    linecache.cache[filename] = len(source), None, [source], filename
    function: FunctionType = eval(compile(source, filename, "eval"), {"__name__": filename})
    return function


# numexpr

_SAME_IN_NUMPY = """
    abs arccos arccosh arcsin arcsinh arctan arctan2 arctanh ceil conj copy copysign cos cosh exp
    expm1 floor fmod hypot imag isfinite isinf isnan log log10 log1p log2 max maximum min minimum
    nextafter ones_like prod real round sign signbit sin sinh sqrt sum tan tanh trunc where
""".split()


def _numexpr(
    context: RecordingContext,
    function: Callable[..., Any],
    frame: Frame | None,
    ex: str,
    local_dict: _Namespace | None = None,
    global_dict: dict[str, Any] | None = None,
    out: Any = None,
    order: str = "K",
    casting: str = "same_kind",
    **options: Any,
) -> Any:
    """NumPy computes it, and numexpr itself tells whether it is valid and what type it has."""
    hooks, text = context.hooks, context.hooks.plain(ex)
    expression, names = _parsed(text)
    functions = {name: getattr(np, name) for name in names if name in _SAME_IN_NUMPY}
    namespace = global_dict if global_dict is not None else frame.globals if frame else {}
    operands = {}
    for name in (name for name in names if name not in functions):
        value = _look_up(context, name, frame, local_dict, namespace)
        if callable(value) or (frame is None and (value is ABSENT or local_dict is None)):
            raise context.refusal(
                f"pyad can't follow `{name}` in this call of `numexpr.evaluate`.",
                "Pass the operands as `local_dict`, or write the expression in NumPy.",
            )
        if value is ABSENT:
            raise KeyError(name)
        operands[name] = hooks.call(np.asarray)(value)
    samples = {name: np.ones((1,) * x.ndim, x.dtype) for name, x in operands.items()}
    with context.untraced():
        dtype = function(text, samples, {}, casting=casting, **options).dtype
    widened = {name: _widened(context, value) for name, value in operands.items()}
    result = hooks.call(np.asarray)(_evaluate(context, expression, functions | widened))
    result = hooks.call(np.array)(result, dtype, order=order)
    if out is None:
        return result
    hooks.call(np.copyto)(out, result, casting)
    return out


def _widened(context: RecordingContext, operand: Any) -> Any:
    """numexpr has no integers of under 32 bits, and none without a sign."""
    if operand.dtype.kind not in "iu":
        return operand
    return context.hooks.call(np.asarray)(operand, np.promote_types(operand.dtype, np.int32))


_READERS: dict[str, Callable[..., Any]] = {
    "builtins.dir": _dir,
    "builtins.eval": _eval,
    "builtins.locals": _locals,
    "builtins.vars": _locals,
    "numexpr.evaluate": _numexpr,
}
