"""Let code with no hooks run on tracers: Python's own, a library's, and the user's with no source.

Whatever escapes to such code is first guarded as a whole and made to hold tracers. A profile
function sees the user's frames start, and gives them globals that lead back to the hooks.
"""

from __future__ import annotations

import dis
import enum
import functools
import gc
import itertools
import sys
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pyad.record.control_flow import appends
from pyad.record.foreign.bytecode_loops import loop_lines
from pyad.record.foreign.describe import Deferred
from pyad.record.foreign.foreign_objects import is_array_like
from pyad.record.foreign.reachability import require_current
from pyad.record.foreign.text import Text
from pyad.record.state.context import RecordingContext, profiling
from pyad.record.state.undo_log import Slot
from pyad.record.state.wrapping import Refused
from pyad.record.syntax import is_rewritten
from pyad.recording.reconstruct import Target
from pyad.recording.sources import ABSENT, SourceLine
from pyad.support import trace_rules
from pyad.support.ownership import is_glue, is_users_class, is_users_code
from pyad.support.pytree import slots_of, stored_attributes
from pyad.tracing.registry import Traced
from pyad.tracing.tracer import with_real_bool

_INSPECT_FRAMES = (super, locals, vars, globals, eval, exec)
_MACHINERY = ("abc", "importlib._bootstrap", "linecache")
"""These call the subclass hooks, finders and loaders of any package, and cache the answers."""


class Escape:
    """An escape analysis: the values that code with no hooks can see, each prepared for it."""

    def __init__(self, context: RecordingContext) -> None:
        self.context = context
        self.has_state = False
        """Whether that code could change Python's state."""
        self.has_code = False
        """Whether it could run the user's code."""
        self.unguarded: list[Any] = []
        """The external objects that it could read behind the guards."""
        self.array_likes: list[Any] = []
        """The objects other than arrays whose memory it could give a view of."""
        self.containers: list[Any] = []
        """The lists, dicts, sets and deques that it could change."""
        self.records: list[Any] = []
        """The user's objects that it could store to."""
        self._seen: set[int] = set()

    def expose(self, value: Any) -> None:
        """Make `value`, and all that it holds, what `f` sees."""
        kind = type(value)
        if kind is np.ndarray:
            self.context.inputs.met_unhooked(value)
        if kind in trace_rules.ATOMS or isinstance(value, Traced) or id(value) in self._seen:
            return
        self.context.shared_memory.before_holder_use(value)
        if isinstance(value, np.ndarray):
            self._seen.add(id(value))
            for element in value.flat if kind is np.ndarray and value.dtype.kind == "O" else ():
                self.expose(element)
            return
        if kind is Refused:
            value.refuse()
        self._seen.add(id(value))
        context = self.context
        if isinstance(value, enum.Enum):
            for name in [name for name in vars(value) if not name.startswith("_")]:
                slot = Slot(Target.DICT_ITEM, context.external.namespace(value), name)
                context.external.install(slot)
                self.expose(slot.get())
        if isinstance(value, trace_rules.FIXED + trace_rules.VALUES) or kind in (
            slice,
            Text,
            Proxy,
        ):
            self.has_code |= isinstance(value, type) and is_users_class(value)
            return
        if isinstance(value, (tuple, *trace_rules.CONTAINERS)):
            if not isinstance(value, tuple):
                self.has_state = True
                self.containers.append(value)
            self.has_code |= kind not in (tuple, list, dict) and is_users_class(kind)
            if isinstance(value, list):
                appends.open_list(context, value)
            elif not isinstance(value, tuple):
                context.external.open(value)
            for member in list(dict.values(value) if isinstance(value, dict) else value):
                self.expose(member)
        elif isinstance(value, types.FunctionType | types.MethodType | functools.partial):
            self.has_code = True
            context.external.pin(value)
        elif trace_rules.is_record(value):
            self.has_state = self.has_code = True
            self._expose_record(value)
        elif value in context.external and trace_rules.is_science_object(value):
            require_current(context, value)
            self.has_state = True
            self.unguarded.append(value)
        elif not callable(value) or value not in context.external:
            self.has_state |= not callable(value)
            if is_array_like(value):
                self.array_likes.append(value)
            if value in context.external:
                self.unguarded.append(value)
            elif isinstance(value, Iterator):
                self.has_code = True  # It may yield anything.
                context.abort_staging(
                    "it takes items from an iterator that was made before it", value
                )

    def exposing(self, function: Callable[..., Any], *args: object) -> Any:
        """`function(*args)`, whose result code behind the hooks is going to look at."""
        result = function(*args)
        self.expose(result)
        return result

    def _expose_record(self, record: object) -> None:
        external = self.context.external
        self.records.append(record)
        if (namespace := external.namespace(record)) is not None:
            external.open(namespace)
            self.containers.append(namespace)
        for slot in declared_slots(record):
            external.install(slot)
        for _, member in stored_attributes(record) or ():
            self.expose(member)


def declared_slots(record: object) -> list[Slot]:
    """Those that the `__slots__` of its classes name, whether or not they are set."""
    kind: type = type(record)
    return [Slot(Target.ATTRIBUTE, record, name) for name in slots_of(kind) or ()]


class Proxy:
    """A wrapper of a module, a function or a library's object, whose uses go through the hooks."""

    __slots__ = ("_context", "_target")

    def __init__(self, context: RecordingContext, target: object) -> None:
        object.__setattr__(self, "_context", context)
        object.__setattr__(self, "_target", target)

    def _give(self, value: object) -> Any:
        escape = Escape(self._context)
        escape.expose(value)
        if self._context.trace.wants_real_bools:
            value = with_real_bool(value)
        return str(value) if type(value) is Text else proxied(self._context, value)

    def __call__(self, *args: object, **kwargs: object) -> Any:
        self._context.budget.step()
        function = self._context.hooks.call(self._target)
        return self._give(
            function(*map(unproxied, args), **{k: unproxied(v) for k, v in kwargs.items()})
        )

    def __getattr__(self, name: str) -> Any:
        if name == "dtype" and isinstance(self._target, type):
            return np.dtype(self._target)  # so that it serves as one
        return self._give(self._context.hooks.attribute(self._target, name))

    def __setattr__(self, name: str, value: object) -> None:
        self._context.hooks.attributes(self._target)[name] = unproxied(value)

    def __getitem__(self, key: object) -> Any:
        return self._give(self._context.hooks.item(self._target, key))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._context.hooks.iterate(self._target))

    def __enter__(self) -> Any:
        return self._give(self._context.hooks.context(self._target).__enter__())

    def __exit__(self, *exception: object) -> Any:
        return self._context.hooks.context(self._target).__exit__(*exception)

    def __eq__(self, other: object) -> Any:
        return self._target == unproxied(other)

    def __hash__(self) -> int:
        return hash(self._target)

    def __mro_entries__(self, bases: object) -> tuple[Any, ...]:
        return (self._target,)


def proxied(context: RecordingContext, value: object) -> Any:
    """`value`, behind a proxy if using it directly would go round the hooks."""
    if isinstance(value, type):
        is_plain = issubclass(value, BaseException) or value is super
    elif isinstance(value, Traced | Proxy | Refused) or trace_rules.is_record(value):
        is_plain = True
    elif callable(value):
        is_plain = any(value is function for function in _INSPECT_FRAMES)
    else:
        is_library = value in context.external and not isinstance(value, trace_rules.CONTAINERS)
        is_plain = not (is_library or isinstance(value, types.ModuleType | Deferred))
    if is_plain:
        return value
    return context.external.proxies.setdefault(id(value), Proxy(context, value))


def unproxied(value: object) -> Any:
    """What a proxy stands for."""
    if type(value) is tuple:
        return tuple(map(unproxied, value)) if Proxy in map(type, value) else value
    return value._target if type(value) is Proxy else value


@contextmanager
def watching(context: RecordingContext) -> Iterator[None]:
    """See any of the user's functions that is entered with no hooks."""
    origin = sys._getframe(2)  # the caller of `__enter__`

    def on_event(frame: types.FrameType, event: str, _: object) -> None:
        code = frame.f_code
        if event == "call" and not is_rewritten(code) and code.co_name != "<module>":
            is_plumbing = trace_rules.is_generated(code) or is_glue(code, frame.f_globals)
            if not is_plumbing and is_users_code(code, frame.f_globals):
                if not _serves_python(frame, origin):
                    _enter(context, frame)

    # A collection would run the finalizers of unrelated objects, which would be seen as well.
    collects = gc.isenabled()
    gc.disable()
    try:
        with profiling(on_event):
            yield
    finally:
        if collects:
            gc.enable()
    context.resume_interruption()


def _serves_python(frame: types.FrameType | None, origin: types.FrameType) -> bool:
    """Whether one of Python's `_MACHINERY` has led to `frame`, since `origin`."""
    while frame is not None and frame is not origin:
        if frame.f_globals.get("__name__") in _MACHINERY:
            return True
        frame = frame.f_back
    return False


def without_source(context: RecordingContext, function: types.FunctionType) -> Callable[..., Any]:
    """Call a function that has no hooks, and whose cells and defaults are wrapped already."""
    context.definitions.unhooked.add(function.__code__)

    def argument(value: object) -> Any:
        return proxied(context, with_real_bool(value) if _uses_is(function.__code__) else value)

    def call(*args: object, **kwargs: object) -> Any:
        cells = [Slot(Target.CELL, cell) for cell in function.__closure__ or ()]
        closure = tuple(
            slot.owner
            if (seen := proxied(context, slot.get())) is slot.get()
            else types.CellType(seen)
            for slot in cells
        )
        copy = types.FunctionType(function.__code__, function.__globals__, None, None, closure)
        copy.__defaults__, copy.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        given = {name: argument(value) for name, value in kwargs.items()}
        with watching(context):
            return unproxied(copy(*map(argument, args), **given))

    return call


def _enter(context: RecordingContext, frame: types.FrameType) -> None:
    """Make all that a frame with no hooks can name be what `f` sees."""
    code, external = frame.f_code, context.external
    is_inner = any(code in outer.co_consts for outer in context.definitions.unhooked)
    if code not in context.definitions.unhooked and not is_inner:
        _refuse_closure(context, frame)
    elif is_inner:
        context.definitions.unhooked.add(code)
    if _uses_is(code):
        context.trace.wants_real_bools.add(code)
    escape = Escape(context)
    for value in list(frame.f_locals.values()):
        escape.expose(value)
    names, stores = _globals_of(code)
    namespace = external.globals(frame.f_globals)
    for name in names:
        slot = Slot(Target.DICT_ITEM, namespace, name)
        value = unproxied(external.read(slot))
        escape.expose(value)
        found = frame.f_builtins.get(name, ABSENT) if value is ABSENT else value
        seen = proxied(context, found)
        external.lend(slot, value if seen is found else seen)
    cause = f"`{code.co_name}` runs with no hooks, for its source can't be had or C code calls it"
    if not code.co_name.startswith("<"):  # A comprehension is never a loop in the IR.
        for line in loop_lines(code):
            context.staging.unrolled.setdefault(SourceLine(code.co_filename, line), cause)
    if stores or escape.has_state:
        context.abort_staging(cause)
    if escape.unguarded or (escape.has_code and escape.has_state):
        context.mark_uncacheable(cause)
        context.foreign_objects.before_reading(escape.unguarded, "computes with")
        _install_class_arrays(context, frame)


def _refuse_closure(context: RecordingContext, frame: types.FrameType) -> None:
    """The cells of a function that untraced code has called are the real ones."""
    for name in frame.f_code.co_freevars:
        value = frame.f_locals.get(name)
        if not (type(value) in trace_rules.ATOMS or isinstance(value, type | types.FunctionType)):
            raise context.refusal(
                f"pyad can't follow `{frame.f_code.co_name}`, which is called from code that it "
                f"doesn't see, and uses the variable `{name}` of an enclosing function.",
                "Call it directly, or pass that value as an argument.",
            )
        if name != "__class__":
            context.mark_uncacheable(f"`{frame.f_code.co_name}` reads `{name}` behind the hooks")


def _install_class_arrays(context: RecordingContext, frame: types.FrameType) -> None:
    for thing in list(context.external.objects.values()):
        for base in type(thing).__mro__ if trace_rules.is_record(thing) else ():
            for name, value in list(vars(base).items()):
                if isinstance(value, np.ndarray):
                    context.external.source_of(base)
                    context.external.install(Slot(Target.ATTRIBUTE, base, name))


@functools.lru_cache(maxsize=256)
def _globals_of(code: types.CodeType) -> tuple[frozenset[str], bool]:
    """The globals that `code` names, and whether it stores to any outer variable."""
    instructions = list(dis.get_instructions(code))
    names = frozenset(i.argval for i in instructions if i.opname.endswith("_GLOBAL"))
    stores = any(
        i.opname in ("STORE_GLOBAL", "DELETE_GLOBAL")
        or (i.opname == "STORE_DEREF" and i.argval in code.co_freevars)
        for i in instructions
    )
    return names, stores


@functools.lru_cache(maxsize=256)
def _uses_is(code: types.CodeType) -> bool:
    """Whether `code` compares identities, as `case True` does, other than with None."""
    return any(
        this.opname == "IS_OP" and (last.opname, last.argval) != ("LOAD_CONST", None)
        for last, this in itertools.pairwise(dis.get_instructions(code))
    )
