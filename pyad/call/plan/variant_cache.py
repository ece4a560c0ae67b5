"""All that has been recorded of one spec: its variants, and their arguments' signatures."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

from pyad.call.arguments.containers import with_replaced
from pyad.call.arguments.selection import place_of
from pyad.call.arguments.signature import ArgumentSpec, differences, ints_as_floats, signature_of
from pyad.call.plan.default_outputs import settled, writes_first_argument
from pyad.call.plan.outcome import example_values
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.plan.trees import Tree
from pyad.call.plan.variant import Variant
from pyad.errors import PreparationMismatchError
from pyad.record import record, resolve
from pyad.record.lock import RECORDING
from pyad.recording.journal import Journal
from pyad.recording.recording import SpeculationLog
from pyad.recording.sources import SourceLine
from pyad.support.pytree import Path
from pyad.tracing.routine_memory import RoutineMemory

_T = TypeVar("_T")
MAX_VARIANTS = 8

Failure: TypeAlias = int | Exception
"""What stopped a forward sweep: the code of a check, or what a routine raised."""


class Miss(NamedTuple):
    """A cache miss: why a call could use no earlier recording."""

    file: str
    line: int
    cause: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.cause}"


class VariantCache:
    """The cache of a spec's variants. It holds no arrays, so engines may share one.

    Checking and recording need `RECORDING`.

    Attributes
    ----------
    variants
        Those that can be used again, the most recently used first. The list is only ever replaced.
    signatures
        The prepared one, and then the latest others that a prep which is not strict has met.
    restructured
        The parts of the arguments whose structure `f` itself changes, in any variant.
    wrt
        The structure of the latest derivative.
    must_reach
        The positions of the `Params` that `f` reached before it was pickled, until it has again.
    """

    def __init__(self, spec: PrepSpec) -> None:
        self.spec = spec
        self.variants: list[Variant] = []
        self.signatures: list[ArgumentSpec] = []
        self.restructured: set[Path] = set()
        self.wrt: Tree | None = None
        self.must_reach: list[int] = []
        self.recordings = 0
        self.last_miss: Miss | None = None
        self._speculation = SpeculationLog()

    def copy(self) -> "VariantCache":
        with RECORDING:
            twin = copy.copy(self)
            twin.signatures, twin.restructured = list(self.signatures), set(self.restructured)
            twin._speculation = SpeculationLog(
                **{k: copy.copy(v) for k, v in vars(self._speculation).items()}
            )
        return twin

    @property
    def postponed_at(self) -> SourceLine | None:
        """The line at which preparing left the recording to the first call, if it did."""
        return self._speculation.postponed_at

    def promote(self, variant: Variant) -> bool:
        """Make `variant` the first to be tried. Gives whether it is one of those kept."""
        self.wrt, variants = variant.wrt, self.variants
        if variant in variants[1:]:
            self.variants = [variant, *(other for other in variants if other is not variant)]
        return variant in variants

    def locked(self, args: tuple[Any, ...], job: Callable[[tuple[Any, ...]], _T]) -> _T:
        """`job(args)` under `RECORDING`, with a float for each int where a float was prepared."""
        with RECORDING:
            floats = {}
            if self.signatures and not self.spec.is_one_shot:
                floats = dict(ints_as_floats(self.signatures[0], self.spec.arguments(args)))
            return with_replaced(args, floats, job)

    def check_signature(self, args: tuple[Any, ...]) -> tuple[ArgumentSpec, bool]:
        """The signature of `args`, and whether it is new. A strict prep refuses a second."""
        parameters, arguments = self.spec.parameters, self.spec.arguments(args)
        parameters.require_count(len(arguments))
        signature = signature_of(arguments, self.spec.selected)
        for known in self.signatures:
            found = [d for d in differences(known, signature) if d.path not in self.restructured]
            if not found:
                return signature, False
            if self.spec.options.strict:
                lines = [
                    f"  `{parameters.spell(path)}` was {was.text}, and is now {now.text}"
                    for path, was, now in found[:10]
                ]
                raise PreparationMismatchError(
                    f"The arguments of `{parameters.function}` differ from the prepared ones:\n"
                    + "\n".join(lines)
                    + "\nPrepare again for these arguments, or prepare with strict=False."
                )
        self.signatures[1:] = self.signatures[1:][-MAX_VARIANTS:]
        self.signatures.append(signature)
        return signature, True

    def record(
        self, args: tuple[Any, ...], signature: ArgumentSpec, journal: Journal | None
    ) -> Variant | None:
        """A new variant; or None if there is no `journal`, and `f` needs an effect's result."""
        wrt = self.spec.wrt_tree(args)
        self.wrt = self.wrt or wrt
        variant = self._variant(self.spec, args, signature, wrt, journal)
        if variant is None:
            return None
        self._require_params(variant)
        if self.spec.guesses_outputs and not self.spec.is_one_shot:
            self.spec = variant.spec
            self.signatures[-1] = signature_of(self.spec.arguments(args), self.spec.selected)
        self.recordings += 1
        self.restructured |= variant.restructured
        if self.spec.options.backend != "dynamic" and variant.recording.uncacheable is None:
            self.variants = [variant, *self.variants[: MAX_VARIANTS - 1]]
        return variant

    def _variant(
        self,
        spec: PrepSpec,
        args: tuple[Any, ...],
        signature: ArgumentSpec,
        wrt: Tree,
        journal: Journal | None,
    ) -> Variant | None:
        routine_memory = RoutineMemory()
        with routine_memory.counting():
            recording = record(spec.request(wrt), args, self._speculation, journal)
        if recording is None:
            return None
        if spec.guesses_outputs:
            guess, returned = spec.outputs, example_values(recording, args)[1]
            spec = settled(spec, writes_first_argument(recording), returned)
            if spec.outputs != guess:
                signature = signature_of(spec.arguments(args), spec.selected)
                return self._variant(spec, args, signature, wrt, journal)
        return Variant(spec, recording, args, signature, wrt, routine_memory)

    def resolve(
        self, args: tuple[Any, ...], journal: Journal, failures: dict[Variant, Failure]
    ) -> Miss:
        """Let `f` raise, if that is what a failed sweep stands for. Otherwise it is a miss."""

        def is_error(variant: Variant) -> bool:
            failure = failures[variant]
            return isinstance(failure, Exception) or variant.recording.checks[failure].is_error

        variant = max(failures, key=is_error)
        failure, request = failures[variant], variant.spec.request(variant.wrt)
        resolve(request, args, self._speculation, journal, variant.recording, failure)
        if isinstance(failure, Exception):
            return Miss(*place_of(self.spec.f), f"a call raised {type(failure).__name__}")
        check = variant.recording.checks[failure]
        return Miss(*check.place, check.cause)

    def guard_miss(self, variant: Variant, row: int | None, problem: str) -> Miss:
        """What `Binding.missed` means."""
        if row is None:
            return Miss(*place_of(self.spec.f), problem)
        source = variant.recording.sources.entries[row]
        return Miss(*source.place, f"`{source.label or 'globals()'}` {problem}")

    def _require_params(self, variant: Variant) -> None:
        """Unpickling may have parted one from the array that `f` uses, which would give zeros."""
        params: Any = self.spec.wrt
        if lost := [k for k in self.must_reach if not variant.reaches(params[k])]:
            raise PreparationMismatchError(
                f"Since it was unpickled, `{self.spec.parameters.function}` doesn't reach entry "
                f"{lost[0]} of its Params.\nPickle the prep in one call with the objects that hold "
                "that array, and let the function use the array itself and not a stored view."
            )
        self.must_reach = []
