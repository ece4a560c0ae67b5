"""The hooks that rewritten code calls. Each settles the common cases, and passes on the rest."""

import builtins
import inspect
import operator
import sys
import types
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

import numpy as np

from pyad.library.base.fallback import as_constants
from pyad.record.control_flow import appends, branches, dynamic_index, tail_calls
from pyad.record.control_flow.carry import Lost, Maybe, OneOf, modes_of
from pyad.record.control_flow.generators import Consumer
from pyad.record.control_flow.iterables import TracedRange, steps_of
from pyad.record.control_flow.loops import Loop
from pyad.record.control_flow.variables import cells_of
from pyad.record.effects import effect_calls
from pyad.record.foreign.text import Text, converted, joined, text
from pyad.record.foreign.untraced_frames import Escape, Proxy, unproxied, watching
from pyad.record.python import (
    attributes,
    calls,
    frame_readers,
    items,
    mixed_numbers,
    operators,
    progress,
)
from pyad.record.python.contexts import Context, Handling
from pyad.record.python.handlers.strings import shown_through_hooks
from pyad.record.python.operators import FUNCTIONS, NUMERIC
from pyad.record.python.patterns import Matcher
from pyad.record.state.context import RecordingContext
from pyad.record.state.signals import SIGNALS, UNCATCHABLE, DeadArm
from pyad.record.state.undo_log import Slot
from pyad.record.syntax import ORIGINS, Site
from pyad.recording.reconstruct import Target
from pyad.recording.sources import ABSENT
from pyad.support import plugins
from pyad.support.pytree import map_leaves
from pyad.tracing import Array, Scalar, concrete
from pyad.tracing.elements import real
from pyad.tracing.mixed import is_mixed

_Block = Callable[[], Any]
_COMPARED_WITH_MODES = (int, tuple, list, set, frozenset, dict)


class Subscripted:
    """A store target: rewritten code assigns to its items, for any attribute, item or name."""

    __slots__ = ("_get", "_owner", "_put", "_context")

    def __init__(self, context: RecordingContext, owner: Any, get: Any, put: Any) -> None:
        self._context, self._owner, self._get, self._put = context, owner, get, put

    def __getitem__(self, key: Any) -> Any:
        return self._get(self._context, self._owner, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._put(self._context, self._owner, key, value)

    def __delitem__(self, key: Any) -> None:
        self._put(self._context, self._owner, key, ABSENT)


class Hooks:
    """The object that rewritten code calls for each of Python's operations, in one run."""

    def __init__(self, context: RecordingContext) -> None:
        self.context = context
        self._numeric = NUMERIC if context.is_traced else NUMERIC | {np.ndarray}
        self._stopped_at: Any = None
        self._resolve = context.observer.resolve if context.observer else calls.resolve

    # Variables

    def use(self, value: object) -> Any:
        """A read of a variable that a staged site may have bound."""
        if type(value) is Lost:
            reason = f"{value.name} can't be given one type and shape after it"
            self.context.restart_with(value.site, reason, final=True, also=value.inner)
        if type(value) is Maybe:
            self.context.locate()
            trace, is_bound = self.context.trace, real(value.is_bound.expr)
            if value.otherwise is None:
                return value.value if trace.assume(is_bound, f"{value.name} is not None") else None
            message = f"cannot access local variable {value.name}, which has no value"
            trace.require(is_bound, UnboundLocalError, message)
            return value.value
        if type(value) is OneOf:
            self.context.locate()
            return value.options[concrete(value.selector, f"Python needs to know {value.name}")]
        return value

    def compare_variable(self, name: str, value: object, other: object) -> Any:
        """As `compare`, with no assumption about which of its few values a variable holds."""
        if type(value) is Maybe and value.otherwise is None is other and name.startswith("is"):
            return operators.negate(value.is_bound) if name == "is" else value.is_bound
        if type(value) is OneOf and (modes_of(other) or type(other) in _COMPARED_WITH_MODES):
            answers = [self.compare(name, option, other) for option in value.options]
            if all(type(answer) is bool for answer in answers):
                cases = (value.selector == k for k, answer in enumerate(answers) if answer)
                return all(answers) or reduce(operator.or_, cases, False)
        return self.compare(name, self.use(value), other)

    def compare_item(self, name: str, container: Any, index: object, other: object) -> Any:
        """As `compare_variable`, for `container[index]`."""
        if type(index) is int and appends.has_modes(self.context, container):
            if (found := appends.item(self.context, container, index)) is not ABSENT:
                return self.compare_variable(name, found, other)
        return self.compare(name, self.item(container, index), other)

    def load_global(self, namespace: dict[str, Any], name: str) -> Any:
        if self.context.library_source.is_fixed_global(namespace, name):
            return namespace[name]
        value = self.context.external.read(Slot(Target.DICT_ITEM, namespace, name))
        if value is ABSENT:
            value = vars(builtins).get(name, ABSENT)
            if value is ABSENT:
                raise NameError(f"name {name!r} is not defined")
            self.context.external.library_member(vars(builtins), name)
        return unproxied(value) if type(value) is Proxy else value

    def globals(self, namespace: dict[str, Any]) -> Subscripted:
        return Subscripted(
            self.context, namespace, lambda _, g, n: self.load_global(g, n), _put_global
        )

    def cells(self, reader: types.FunctionType) -> Subscripted:
        assert reader.__closure__
        return Subscripted(self.context, reader.__closure__[0], None, _put_cell)

    def new_cells(self, reader: types.FunctionType) -> None:
        for cell in reader.__closure__ or ():
            self.context.undo_log.born(cell)

    def imported(self, namespace: dict[str, Any], name: str, names: Any, level: int) -> Any:
        try:
            with self.context.untraced():
                module = __import__(name, namespace, None, names, level)
                name = getattr(module, "__name__", name)
            if isinstance(module, types.ModuleType):
                return module
            return self.context.external.root(module, name)  # A package has put it in its place.
        finally:
            self.context.external.library_member(sys.modules, name, "sys.modules")

    # Attributes and items

    def attribute(self, value: object, name: str) -> Any:
        return attributes.get(self.context, value, name)

    def attributes(self, value: object) -> Subscripted:
        return Subscripted(self.context, value, attributes.get, attributes.put)

    def item(self, container: object, index: object) -> Any:
        return items.get(self.context, container, index)

    def items(self, container: object) -> Subscripted:
        return Subscripted(self.context, container, items.get, items.put)

    def augmenting(self, target: Subscripted, key: Any, name: str) -> Callable[[Any], None]:
        """`target[key] op= value`, which reads the old value before it evaluates the new."""
        old = target[key]

        def finish(value: Any) -> None:
            new = self.augmented(name, old, value)
            # `a[1:] += b` has written through the view already.
            is_view = new is old and isinstance(target._owner, Array) and isinstance(new, Array)
            if not (is_view and new.storage is target._owner.storage):
                target[key] = new

        return finish

    def key(self, value: object) -> Any:
        return items.key(self.context, value)

    def has_key(self, container: dict[Any, Any], key: object) -> bool:
        slot = Slot(Target.DICT_ITEM, container, self.key(key))
        return self.context.external.read(slot) is not ABSENT

    # Operators

    def binary(self, name: str, a: object, b: object) -> Any:
        if type(a) in self._numeric and type(b) in self._numeric:
            self.context.locate()
            if is_mixed(a) or is_mixed(b):
                return mixed_numbers.operate(self.context, FUNCTIONS[name], a, b)
            return FUNCTIONS[name](a, b)
        return operators.binary(self.context, name, a, b)

    def augmented(self, name: str, a: object, b: object) -> Any:
        if type(a) in self._numeric and type(b) in self._numeric:
            self.context.locate()
            if is_mixed(a) or is_mixed(b):
                return mixed_numbers.operate(self.context, FUNCTIONS["i" + name], a, b)
            return FUNCTIONS["i" + name](a, b)
        return operators.augmented(self.context, name, a, b)

    def unary(self, name: str, a: object) -> Any:
        if type(a) in self._numeric:
            self.context.locate()
            return mixed_numbers.operate(self.context, FUNCTIONS[name], a)
        return operators.unary(self.context, name, a)

    def compare(self, name: str, a: object, b: object) -> Any:
        if name in FUNCTIONS:
            return self.binary(name, a, b)
        if name.startswith("is"):
            truth = operators.identical(self.context, a, b)
        else:
            truth = operators.contains(self.context, b, a)
        return operators.negate(truth) if "not" in name else truth

    def chain(
        self, sites: tuple[Site, ...], names: tuple[str, ...], left: object, *rest: _Block
    ) -> Any:
        right = rest[0]()
        result = self.compare(names[0], left, right)
        if not sites:
            return result
        return self.short_circuit(
            sites[0], False, result, lambda: self.chain(sites[1:], names[1:], right, *rest[1:])
        )

    # Truth and branches

    def condition(self, value: object) -> Any:
        return value if type(value) is bool else operators.condition(self.context, value)

    def decide(self, condition: object) -> bool:
        """For a branch that can't be staged where it stands."""
        if type(condition) is bool:
            return condition
        return bool(concrete(condition, "a generator or a comprehension branches on data"))

    def negate(self, condition: object) -> Any:
        return operators.negate(condition)

    def stops_at(self, value: object, is_or: bool) -> bool:
        stops = self.decide(self.condition(value)) == is_or
        self._stopped_at = value
        return stops

    def stopped_at(self) -> Any:
        return self._stopped_at

    def short_circuit(self, site: Site, is_or: bool, left: object, right: _Block) -> Any:
        arms = (lambda: left, right) if is_or else (right, lambda: left)
        return self.choose(site, self.condition(left), *arms)

    def choose(self, site: Site, condition: object, then: _Block, otherwise: _Block) -> Any:
        if type(condition) is not Scalar:
            return then() if condition else otherwise()
        return branches.branch(self.context, site, condition, cells_of(site), then, otherwise)

    def branch(
        self, site: Site, condition: object, then: _Block, otherwise: _Block = lambda: None
    ) -> None:
        if type(condition) is Scalar:
            cells = cells_of(site, then, otherwise)
            branches.branch(self.context, site, condition, cells, then, otherwise)
        elif condition:
            then()
        else:
            otherwise()

    def unless_jumped(self, site: Site, block: _Block) -> None:
        branches.unless_jumped(self.context, site, cells_of(site, block), block)

    def match(
        self, subject: object, pattern: object, captures: tuple[str, ...], *values: _Block
    ) -> tuple[Any, tuple[Any, ...]]:
        """Whether `subject` matches, and the values that it then gives to those names."""
        matcher = Matcher(self.context, values)
        return matcher.matches(pattern, subject), tuple(map(matcher.captured.get, captures))

    # Loops

    def source(self, iterable: Any) -> Any:
        """What a loop over `iterable` runs over."""
        if type(iterable) is effect_calls.Handle:
            return progress.iterator(self.context, iterable)
        if type(iterable) in (list, tuple):
            return dynamic_index.iterator(
                self.context, iterable, partial(items.iterate, self.context)
            )
        if self.context.is_users_class(type(iterable)):
            if inspect.isgeneratorfunction(inspect.getattr_static(type(iterable), "__iter__", 0)):
                method = attributes.special(self.context, iterable, "__iter__")
                return method() if method else iterable
        return iterable

    def for_loop(self, site: Site, iterable: object, body: Callable[[Any], None]) -> Any:
        return Loop(self.context, site, body).over(self.source(iterable), body)

    def while_loop(self, site: Site, test: _Block, body: _Block) -> Any:
        return Loop(self.context, site, test, body).while_(test, body)

    def goes_round(self, truth: bool) -> bool:
        """The test of a `while` that stays Python's own."""
        self.context.budget.trips()
        return truth

    def summed(self, function: object, loops: Callable[[Any], None], *start: object) -> Any:
        """`function(terms, *start)`, where `loops(add)` calls `add` on each of the terms."""
        if function is not sum:
            terms = self.new([])
            loops(partial(appends.append, self.context, terms))
            return self.call(function)(terms, *start)
        total = Slot(Target.CELL, self.new(types.CellType(start[0] if start else 0)))
        loops(lambda term: self.context.store(total, self.binary("add", total.get(), term)))
        return total.get()

    def each(self, site: Site, iterable: object, shape: Any, body: Callable[..., None]) -> None:
        """One `for` of a sum. A few terms are better written out."""

        def trip(item: object) -> None:
            values = (*self.unpack(item, shape),) if shape else (item,)
            if shape and len(values) != len(shape):
                raise ValueError(f"expected {len(shape)} values to unpack, got {len(values)}")
            body(*values)

        iterable = self.source(iterable)
        steps = steps_of(iterable)
        if steps is None or (type(steps.count) is int and steps.count <= dynamic_index.SHORT):
            for item in self.iterate(iterable):
                trip(item)
        else:
            self.for_loop(site, iterable, trip)

    def iterate(self, iterable: object, shape: Any = None) -> Iterable[Any]:
        is_bar = type(iterable) is effect_calls.Handle
        found = items.iterate(self.context, self.source(iterable) if is_bar else iterable)
        return self.new(self.unpack(item, shape) for item in found) if shape else found

    def unpack(self, value: object, shape: tuple[Any, ...]) -> Any:
        return items.unpack(self.context, value, shape)

    # Generators and tail calls

    def consumer(self) -> Consumer | None:
        """The loop whose body the generator that is starting should run, if any."""
        consumer, self.context.staging.starting = self.context.staging.starting, None
        return consumer

    def feeding(self, site: Site, consumer: Consumer) -> Site:
        return site.feeding(consumer.site)

    def emit(self, consumer: Consumer, item: object) -> Any:
        return consumer.take(item)

    def resumed(self, consumer: Consumer) -> None:
        consumer.refuse("its generator is used again afterwards")

    def itself(self, reader: types.FunctionType) -> tail_calls.Running:
        return tail_calls.running_function(sys._getframe(1).f_code, reader)

    def is_itself(self, running: tail_calls.Running, callee: object, *receiver: object) -> bool:
        return tail_calls.is_itself(self.context, running, callee, *receiver)

    def deeper(self, level: Scalar | int) -> Any:
        return tail_calls.deeper(self.context, level)

    # Calls and new objects

    def call(self, function: object) -> Callable[..., Any]:
        return self._resolve(self.context, function, is_dropped=False)

    def perform(self, function: object) -> Callable[..., Any]:
        """As `call`, where the result is dropped."""
        return self._resolve(self.context, function, is_dropped=True)

    def with_frame(
        self,
        how: str,
        function: object,
        names: tuple[str, ...],
        reader: types.FunctionType,
        namespace: dict[str, Any],
    ) -> Callable[..., Any]:
        """As the hook `how`, for a call that may read the variables that `reader` closes over."""
        cells = dict(zip(reader.__code__.co_freevars, reader.__closure__ or (), strict=True))
        frame = frame_readers.Frame({name: cells[name] for name in names}, namespace)
        if not calls.is_replaced(function):
            if found := frame_readers.resolve(self.context, function, frame):
                return found
        return getattr(self, how)(function)

    def mapping(self, value: object) -> Any:
        if isinstance(value, dict):
            self.context.external.open(value)
            return value
        keys = self.iterate(self.call(self.attribute(value, "keys"))())
        return {key: self.item(value, key) for key in keys}

    def new(self, value: object) -> Any:
        return self.context.undo_log.born(value)

    def new_set(self, members: list[Any]) -> Any:
        return self.new(set(map(self.key, members)))

    def defining(self, origin: types.CodeType | None) -> Callable[[Any], Any]:
        """The innermost decorator of a function whose untouched code is `origin`, or of a class."""

        def define(definition: Any) -> Any:
            self.context.definitions.inner.add(definition)
            if origin is not None:
                ORIGINS[definition] = origin
            return self.new(definition)

        return define

    def plain(self, value: object) -> Any:
        """A real string or range, for code that needs one."""
        if type(value) is Text:
            return str(value)
        return value.real() if type(value) is TracedRange else value

    def result(self, value: object) -> Any:
        """What a library has computed from constants."""
        if self.context.is_traced and isinstance(value, np.ndarray | tuple | list | dict):
            return as_constants(value)
        wrapper = plugins.value_wrapper(type(value))
        return wrapper(self.context, value, False) if wrapper else value

    # Text

    def text(self, function: Callable[..., str], *parts: object) -> Any:
        """`function(*parts)`, which gives a string."""
        escape = Escape(self.context)
        escape.expose(parts)
        self.context.locate()
        self.context.foreign_objects.before_reading(escape.unguarded, "makes text from")
        if not escape.has_code:
            return text(function, *parts)
        parts = map_leaves(parts, partial(shown_through_hooks, self.context))
        with watching(self.context):
            return str(text(function, *parts))

    def join(self, *pieces: object) -> Any:
        return text(joined, "", *pieces)

    def formatted(self, value: object, conversion: str, spec: object) -> Any:
        if conversion in ("s", "r"):
            value, conversion = self.call(str if conversion == "s" else repr)(value), ""
        return (
            self.text(converted, value, conversion, spec)
            if conversion
            else self.call(format)(value, spec)
        )

    # Exceptions and contexts

    def raising(self) -> None:
        """A `raise` in a staged arm becomes a check, and its message is never built."""
        regions = self.context.regions
        if regions and not regions[-1].is_loop and not regions[-1].handlers:
            self.context.interrupt(DeadArm())

    def trying(self) -> Handling:
        return Handling(self.context)

    def entering(self, manager: object, is_dropped: bool = False) -> Context:
        return Context(self.context, manager, is_dropped)

    def caught(self) -> None:
        """No handler may run for what pyad raised, or for what befell the recording."""
        error = sys.exception()
        if isinstance(error, UNCATCHABLE):
            raise error

    def finishing(self) -> None:
        """Nor may a `finally`, while the recorder unwinds code that it has given up."""
        error = sys.exception()
        if isinstance(error, SIGNALS) or (error and self.context.undo_log.is_unwinding):
            raise error


def _put_global(
    context: RecordingContext, namespace: dict[str, Any], name: str, value: object
) -> None:
    context.store(Slot(Target.DICT_ITEM, namespace, name), value)


def _put_cell(context: RecordingContext, cell: types.CellType, _: object, value: object) -> None:
    context.store(Slot(Target.CELL, cell), value)
