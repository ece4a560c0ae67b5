"""What a tail recursion asks at run time, once `syntax.as_loops` has made it a loop."""

from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple, cast

from pyad.record.control_flow.iterables import combination
from pyad.record.state.context import RecordingContext
from pyad.tracing import Scalar
from pyad.tracing.elements import op, real


class Running(NamedTuple):
    """What identifies a running function."""

    code: CodeType
    namespace: dict[str, Any]
    cells: set[tuple[str, int]]


def running_function(code: CodeType, reader: FunctionType) -> Running:
    """The function with this code, of which `reader` shares the globals and the outer cells."""
    return Running(code, reader.__globals__, _cells(reader))


def is_itself(context: RecordingContext, running: Running, callee: Any, *receiver: object) -> bool:
    """Whether `callee` is the running function, bound to the `receiver` if there is one."""
    if receiver:
        if type(callee) is not MethodType or callee.__self__ is not receiver[0]:
            return False
        return is_itself(context, running, callee.__func__)
    if type(callee) is not FunctionType:
        return False
    function = cast(FunctionType, context.hooks.call(callee))
    if getattr(function, "__code__", None) is not running.code:
        return False
    return function.__globals__ is running.namespace and running.cells <= _cells(function)


def deeper(context: RecordingContext, level: Scalar | int) -> Any:
    """The next level. A runaway recursion must still raise, rather than loop for ever."""
    limit, message = context.budget.recursion_limit, "maximum recursion depth exceeded"
    if isinstance(level, Scalar):
        context.locate()
        context.trace.require(op("less", real(level.expr), limit), RecursionError, message)
    elif level >= limit:
        raise RecursionError(message)
    return combination(1, (1, level))


def _cells(function: FunctionType) -> set[tuple[str, int]]:
    cells = map(id, function.__closure__ or ())
    return set(zip(function.__code__.co_freevars, cells, strict=True))
