"""The base class of what `grad` and `vmap` give: a function that prepares as it is called."""

import abc
import copy
import functools
import types
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.run.engine import Engine
from pyad.call.run.engine_cache import recent_engine, withdrawn
from pyad.operators.prep import Prep, Stats
from pyad.options import OptionKeywords


class Settings(Protocol):
    """What was passed to the operator, besides the function."""

    @property
    def options(self) -> OptionKeywords: ...

    @property
    def key(self) -> Hashable:
        """Equal for settings that may share an engine."""

    def spec(self, f: Any, args: tuple[Any, ...], keywords: tuple[str, ...]) -> PrepSpec: ...


_S = TypeVar("_S", bound=Settings)


class TransformedFunction(abc.ABC, Generic[_S]):
    """A function with the signature of `f`.

    It has an engine for each form of call: the count of positional arguments, and the keywords.
    The first call borrows one from the process's cache, so that `grad(f)(x)` in a loop prepares
    once. The second call takes that engine for good.
    """

    __wrapped__: Callable[..., Any]
    _prep_class: ClassVar[type[Prep]]

    def __init__(self, f: Callable[..., Any], settings: _S) -> None:
        functools.update_wrapper(self, f, updated=())
        self._settings = settings
        self._owned: dict[Hashable, Engine] = {}
        self._borrowed: dict[Hashable, Engine] = {}
        self._latest: Engine | None = None

    @abc.abstractmethod
    def __call__(self, /, *args: object, **keywords: object) -> Any: ...

    def _run(
        self, mode: int, function: object, args: tuple[Any, ...], keywords: dict[str, object]
    ) -> tuple[Any, Any]:
        """The value and the derivative, from the engine that records `function`."""
        engine, args = self._engine_and_arguments(function, args, keywords)
        return engine.call(mode, args, None, None, None)

    def _engine_and_arguments(
        self, function: object, args: tuple[Any, ...], keywords: dict[str, object]
    ) -> tuple[Engine, tuple[Any, ...]]:
        form: Hashable = len(args)
        if keywords:
            form, args = (form, *keywords), (*args, *keywords.values())
        engine = self._latest = self._owned.get(form) or self._engine(form, args, tuple(keywords))
        return engine, engine.variant_cache.spec.completed(function, args)

    def _engine(self, form: Hashable, args: tuple[Any, ...], keywords: tuple[str, ...]) -> Engine:
        f, settings = self.__wrapped__, self._settings
        if borrowed := self._borrowed.pop(form, None):
            return self._owned.setdefault(form, withdrawn(borrowed))
        if settings.options.get("strict"):
            spec = settings.spec(f, args, keywords)
            engine = Engine(replace(spec.one_shot(), options=spec.options))
            return self._owned.setdefault(form, engine)
        key = type(self), form, settings.key
        engine = recent_engine(f, key, lambda: settings.spec(f, args, keywords))
        return self._borrowed.setdefault(form, engine)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        is_bound = instance is not None and hasattr(type(self.__wrapped__), "__get__")
        return types.MethodType(self, instance) if is_bound else self

    def explain(self) -> str:
        """Describe the program of the latest call, as a prep's `explain` does."""
        return self._prep().explain()

    @property
    def stats(self) -> Stats:
        """The figures of the prep that served the latest call."""
        return self._prep().stats

    def _prep(self) -> Prep:
        if self._latest is None:
            raise ValueError(f"{self!r} is prepared by its first call. Call it first.")
        return self._prep_class(self._latest)

    def __copy__(self) -> Self:
        return type(self)(self.__wrapped__, self._settings)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return type(self)(copy.deepcopy(self.__wrapped__, memo), self._settings)

    def __reduce__(self) -> str | tuple[Any, ...]:
        from pyad import pickling

        return pickling.reduce_transformed_function(self)
