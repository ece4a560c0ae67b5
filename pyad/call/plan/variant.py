"""A variant: one recording of `f`, with its derivatives' structures and its guards."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from pyad.call.arguments.selection import place_of
from pyad.call.arguments.signature import ArgumentSpec, differences, signature_of, touches
from pyad.call.plan.outcome import example_values
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.plan.trees import Tree, tree_of_selection
from pyad.errors import UnsupportedError
from pyad.recording.recording import Recording
from pyad.recording.sources import ABSENT, NO_PARENT, Accessor, GuardKind
from pyad.support.convention import Route, fetch
from pyad.support.pytree import Path
from pyad.support.rule_table import EDITION
from pyad.tracing.routine_memory import RoutineMemory
from pyad.wrappers import Wrapper

if TYPE_CHECKING:
    from pyad.call.plan.plans import Mode, Plan

_MEMBER_ACCESS = {
    "tuple": Accessor.ITEM,
    "list": Accessor.ITEM,
    "dict": Accessor.DICT_ITEM,
    "object": Accessor.ATTRIBUTE,
    "labelled": Accessor.CALL,
}


class Variant:
    """One recording of `f`, valid while its guards hold: a cache entry, in TorchDynamo's terms.

    Copies of a prep share their variants, so nothing here belongs to a call.

    Attributes
    ----------
    returned
        An example of the returned value.
    output_results
        The recording's result for each leaf of `outputs`.
    restructured
        The parts of the arguments whose structure `f` itself changes, such as a list that it
        appends to. A strict prep can't hold those fixed.
    is_hot
        Whether its programs are worth compiling at once.
    """

    def __init__(
        self,
        spec: PrepSpec,
        recording: Recording,
        args: Sequence[Any],
        signature: ArgumentSpec,
        wrt: Tree,
        routine_memory: RoutineMemory,
    ) -> None:
        self.spec = spec
        self.recording = recording
        self.wrt = wrt
        self.routine_memory = routine_memory
        self.wrappers = [type(arg) if isinstance(arg, Wrapper) else None for arg in args]
        self.unread_arrays: dict[int, Any] = {}
        self.plans: dict[Mode, Plan] = {}
        self.is_hot = False

        after, self.returned = example_values(recording, args)
        self.outputs = tree_of_selection(spec.outputs, after, self.returned)
        self.output_results = self._output_results()
        self.restructured: set[Path] = set()
        if recording.stores:
            changes = differences(signature, signature_of(spec.arguments(after), spec.selected))
            self.restructured = {change.path for change in changes}
        self._add_guards(args, signature)

    def label(self, row: int) -> str:
        return self.recording.sources.entries[row].label

    def reaches(self, param: object) -> bool:
        """Whether `f` comes to one of the `Params`, or to a view of it."""
        sources, arrays = self.recording.sources, self.recording.arrays
        groups = [a.group for a in arrays if a.is_param and sources.entries[a.source].key is param]
        return any(guard.expected is param for guard in sources.guards) or any(
            array.group in groups and not array.is_param for array in arrays
        )

    def input_strides(self) -> dict[int, list[int]]:
        """The strides of the array inputs, in elements."""
        strides = {}
        for array in self.recording.arrays:
            pairs = array.dtype.kind == "c"
            unit = array.dtype.itemsize // (1 + pairs)
            strides[array.input] = [stride // unit for stride in array.byte_strides] + [1] * pairs
        return strides

    def _output_results(self) -> list[int]:
        leaves = [(leaf.path[0].key, leaf.path[1:]) for leaf in self.outputs.leaves]
        if set(leaves) != self.recording.outputs.keys():
            raise UnsupportedError(
                f"The structure of the outputs of `{self.spec.parameters.function}` depends on its "
                "data.\nReturn or fill arrays of a fixed shape."
            )
        return [self.recording.outputs[leaf] for leaf in leaves]

    def _add_guards(self, args: Sequence[Any], signature: ArgumentSpec) -> None:
        """Guard what `f` may never look at: all of the arguments' structure, and the rules."""
        sources, place = self.recording.sources, place_of(self.spec.f)
        read = {array.source for array in self.recording.arrays}
        for row in read:
            sources.guard(row, GuardKind.TYPE, type(sources.fetch(row, args)))
        rules = sources.add(Accessor.OBJECT, NO_PARENT, EDITION, "the rules", place)
        sources.guard(
            sources.add(Accessor.ITEM, rules, 0, "the rules", place), GuardKind.IS, EDITION[0]
        )

        def hold(signature: ArgumentSpec, parent: int, access: Accessor, path: Path) -> None:
            is_free = path in self.restructured and not touches(path, self.spec.selected)
            if is_free and len(path) > 1:
                return
            label = self.spec.parameters.spell(path)
            row = sources.add(access, parent, path[-1].key, label, place)
            sources.guard(row, GuardKind.TYPE, signature.type)
            if is_free:
                return
            if signature.kind == "array" and row not in read:
                self.unread_arrays[row] = signature.layout
            elif signature.kind in ("tuple", "list", "dict"):
                sources.guard(row, GuardKind.LENGTH, len(signature.members))
            fields, stored = NO_PARENT, {}
            if signature.kind == "object" and signature.type.__dictoffset__:
                fields = sources.add(Accessor.ATTRIBUTE, row, "__dict__", label, place)
                stored = sources.fetch(fields, args)
                sources.guard(fields, GuardKind.LENGTH, len(stored))
            for step, member in signature.members.items():  # by the same rows as the recorder's
                if step.key in stored:
                    hold(member, fields, Accessor.DICT_ITEM, (*path, step))
                else:
                    hold(member, row, _MEMBER_ACCESS[signature.kind], (*path, step))

        for step, argument in signature.members.items():
            hold(argument, NO_PARENT, Accessor.ARGUMENT, (step,))
        if self.spec.parameters.implied and not self.spec.takes_implied:
            self._guard_defaults(len(args))

    def _guard_defaults(self, count: int) -> None:
        """The defaults that the engine adds to each call must still be those of `f`."""
        spec, sources, place = self.spec, self.recording.sources, place_of(self.spec.f)
        root = (Accessor.ARGUMENT, count - 1) if spec.takes_function else (Accessor.OBJECT, spec.f)
        function = sources.add(root[0], NO_PARENT, root[1], spec.parameters.function, place)
        for k, route in enumerate(spec.implied_routes, len(spec.parameters.given)):
            if (name := spec.parameters.names[k]) != spec.parameters.convention.receiver:
                argument = sources.add(Accessor.ARGUMENT, NO_PARENT, k, name, place)
                default = sources.add(Accessor.CALL, function, partial(_at, route), name, place)
                sources.guard(default, GuardKind.SAME, argument)


def _at(route: Route, f: object) -> object:
    try:
        return fetch(route, f)
    except (AttributeError, LookupError, TypeError):
        return ABSENT
